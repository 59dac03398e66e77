"""From a repository to an edit, to another team, and into an engineer's host."""

import json
import re

from model import Call, Plain, Reply, Request
from rig import HOSTS, Machine, load, shell, skill

BUILD = 'test "$1" = --cold && touch built || echo "stale cache; try --cold"\n'
LESSON = "Always build with"
# Longer than one hook may give.
RULES = (
    "First rule.\n"
    + "".join(f"Rule {n} is about the {n}th thing that can go wrong.\n" for n in range(350))
    + "Last rule.\n"
)


def program_of(request: Request) -> str:
    return "codex" if request.path.endswith("responses") else "claude"


def evolver(request: Request) -> Reply:
    """Adds to the skill that fired the flag that a tool's result named. It knows neither beforehand."""
    program, results = program_of(request), request.results
    if not results:
        return shell(
            program,
            "grep -m 9 -e '\"trace\"' -e '\"path\"' brief.json | cut -c 1-1500 | sort -u; grep '\"path\"' brief.json",
        )
    flag, path = re.search(r"try (--\w+)", results[0]), re.search(r"path\W+\.([\w/]+\.md)", results[0])
    if not flag or not path or len(results) > 2:
        return "The build needs a flag."
    file, line = f"harness/dot-{path[1]}", f"{LESSON} {flag[1]}."
    if program == "codex":
        return shell(program, f"echo '{line}' >> {file}" if len(results) == 1 else "true")
    edit = {"file_path": file, "old_string": "Run build.sh.", "new_string": f"Run build.sh.\n{line}"}
    return Call("Read", {"file_path": file}) if len(results) == 1 else Call("Edit", edit)


def brain(request: Request) -> Reply:
    """Loads the skill, and does what it says."""
    if "brief.json" in request.text:
        return evolver(request)
    program, flag = program_of(request), re.search(rf"{LESSON} (--\w+)", request.text)
    return [load(program, "build"), shell(program, f"sh build.sh {flag[1] if flag else ''}"), "Done."][
        len(request.results)
    ]


class Delivery(Machine):
    def learnt_on_one_host_reaches_the_other(self, first: str, second: str) -> None:
        instructions, skills = ("CLAUDE.md", ".claude") if first == "claude" else ("AGENTS.md", ".agents")
        files = {
            instructions: "Team rule.\n",
            f"{skills}/skills/build/SKILL.md": skill("build", "Run build.sh."),
            "build.sh": BUILD,
        }
        shop = self.repository("shop", files | {"package.json": "{}"})
        tasks = "".join(
            json.dumps(shop | {"input": f"Make release {n}", "test": "test -e built"}) + "\n"
            for n in range(24)
        )
        for team, program in {"red": first, "blue": second}.items():
            self.assertEqual(self.evolvenet(team, "init --from ../shop")["agent"], first)
            self.assertEqual(self.read(f"{team}/tasks.jsonl"), "")
            config = self.read(f"{team}/evolvenet.toml").replace(f'"{first}"', f'"{program}"')
            config = re.sub(
                r"(# )?tools = \[", 'deterministic = true\ntools = ["Bash(sh build.sh:*)", ', config
            )
            if team == "blue":
                config = config.replace(f'[evolver]\nkind = "{program}"', "")
            self.write(
                team,
                {
                    "evolvenet.toml": config + ("proposals = 1\n" if team == "red" else ""),
                    "tasks.jsonl": tasks,
                },
            )
        self.mock.brain = brain
        evolved = self.evolvenet("red", "evolve")
        self.assertEqual(evolved["verdict"], "gain", evolved["stderr"])
        self.assertEqual(self.evolvenet(".", "network run red blue")["teams"]["blue"]["adaptations"], 1)

        self.run_in(
            "work", self.evolvenet("blue", f"convert --target {HOSTS[second]} --name shop")["install"]
        )
        self.mock.brain = lambda request: (
            "ok" if second == "codex" or request.results else Call("Skill", {"skill": "shop:build"})
        )
        self.assertIn(f"{LESSON} --cold.", self.ask(second, "Use $shop:build"))

    def test_from_claude_to_codex(self) -> None:
        self.learnt_on_one_host_reaches_the_other("claude", "codex")

    def test_from_codex_to_claude(self) -> None:
        self.learnt_on_one_host_reaches_the_other("codex", "claude")

    def set_up_hermes(self, more: str = "") -> None:
        model = f"model:\n  provider: custom\n  default: mock\n  base_url: {self.mock.url}/v1\n  api_key: dummy\n  context_length: 200000\n"
        self.write("home", {".hermes/config.yaml": model + more})

    def test_an_installed_plugin_gives_its_instructions_with_the_first_request(self) -> None:
        files = {
            "CLAUDE.md": RULES,
            ".claude/skills/pack/SKILL.md": skill("pack", "Use two boxes."),
            ".claude/skills/wipe/SKILL.md": skill(
                "wipe", "Delete it all.", "disable-model-invocation: true\n"
            ),
        }
        project = self.project("claude", files)
        self.set_up_hermes()
        for program, host in (HOSTS | {"hermes": "hermes"}).items():
            with self.subTest(program):
                self.run_in(
                    "work", self.evolvenet(project, f"convert --target {host} --name shop")["install"]
                )
                # This stands for the engineer's trusting the plugin's hook, which takes Codex's own screen.
                sent = self.ask(
                    program, "Hello there", options="--dangerously-bypass-hook-trust" * (program == "codex")
                )
                self.assertEqual([line for line in RULES.splitlines() if line not in sent], [])
                self.assertRegex(sent, "shop:pack|<name>pack<")
                self.assertNotRegex(sent, "shop:wipe|<name>wipe<")

    def test_hermes_reads_a_deployed_harness(self) -> None:
        project = self.project(
            "claude", {"CLAUDE.md": "Team rule.\n", ".claude/skills/pack/SKILL.md": skill("pack", "x")}
        )
        self.assertIn(
            "skills.external_dirs", str(self.evolvenet(project, "deploy --host hermes --to ../work")["notes"])
        )
        self.set_up_hermes(f"skills:\n  external_dirs: [{self.root}/work/.hermes/skills]\n")
        self.assertRegex(self.ask("hermes", "Hello there"), r"(?s)How to pack here.*Team rule\.")

    def test_both_hosts_get_a_large_harness_over_mcp(self) -> None:
        files = {f"skills/s{n}/SKILL.md": skill(f"s{n}", f"Body {n}. " * 400) for n in range(100)}
        project = self.root / self.project("claude", files | {"CLAUDE.md": "Team rule.\n"})
        asks = [{"task": "x"}, {"task": "x", "path": "skills/s7/SKILL.md"}]
        calls = {
            "claude": [Call("mcp__team__get_harness", ask) for ask in asks],
            "codex": [
                Call("exec", f"text(await tools.mcp__team__get_harness({json.dumps(ask)}))") for ask in asks
            ],
        }
        for program, steps in calls.items():
            with self.subTest(program):
                self.run_in("work", f"{program} mcp add team -- evolvenet -C {project} mcp")
                self.mock.brain = lambda request, steps=steps: [*steps, "ok"][len(request.results)]
                self.ask(program, "Hello there", options="--allowedTools=mcp__team" * (program == "claude"))
                index, file = self.mock.seen[-1].results
                self.assertRegex(index, r"(?s)Team rule.*How to s99 here")
                self.assertNotIn("truncated", index)
                self.assertEqual(file.count("Body 7."), 400)

    def test_sync_pushes_and_opens_one_pull_request_with_gh(self) -> None:
        self.repository("prompts", {"AGENTS.md": "Team rule.\n"}, "ln -s AGENTS.md CLAUDE.md")
        remotes = "git remote add origin http://github.localhost/acme/prompts"
        remotes += " && git config url.../origin.git.insteadOf http://github.localhost/acme/prompts"
        self.run_in("prompts", f"git init -q --bare ../origin.git && {remotes}")
        self.evolvenet("red", "init --from ../prompts --template starter")
        self.evolvenet("red", "sync ../prompts")
        self.run_in("red", "echo 'New rule.' >> harness/CLAUDE.md && evolvenet propose --force")
        opened: list[dict[str, str]] = []
        address = "http://github.localhost/acme/prompts/pull/1"

        def github(request: Request) -> Plain:
            if "createPullRequest" in request.body["query"]:
                opened.append(request.body["variables"]["input"])
                return Plain(
                    200, {"data": {"createPullRequest": {"pullRequest": {"id": "1", "url": address}}}}
                )
            found = {"pullRequests": {"nodes": [{"url": address}] * len(opened)}}
            about = {
                "id": "1",
                "name": "prompts",
                "owner": {"login": "acme"},
                "defaultBranchRef": {"name": "main"},
            }
            return Plain(
                200, {"data": {"repository": found if "pullRequests(" in request.body["query"] else about}}
            )

        self.mock.other = github
        self.env |= {"GH_HOST": "github.localhost", "GH_TOKEN": "dummy", "HTTP_PROXY": self.mock.url}
        for _ in range(2):
            synced = self.evolvenet("red", "sync ../prompts --pull-request")
            self.assertEqual((synced["pull_request"], len(opened)), (address, 1))
        self.assertEqual((opened[0]["headRefName"], opened[0]["baseRefName"]), (synced["branch"], "main"))
        self.assertIn("What each adaptation adds", opened[0]["body"])
        self.run_in(".", f"git clone -q -b {synced['branch']} origin.git review && test -L review/CLAUDE.md")
        self.assertEqual(self.read("review/AGENTS.md"), "Team rule.\nNew rule.\n")
