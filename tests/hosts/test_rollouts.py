"""What a host is given in a rollout, and what comes back."""

import json
import time
from pathlib import Path

from model import Call, Plain, Reply, Request, refusal
from rig import CODEX_CONFIG, HOSTS, Machine, load, shell, skill

SERVER = Path(__file__).with_name("server.py").read_text()
HARNESS = {"instructions.md": "Team rule.\n", "skills/pack/SKILL.md": skill("pack", "Use two boxes.")}
SANDBOX = "[sandbox]\nnetwork = true\n"


class Rollouts(Machine):
    def play(self, *steps: Reply) -> None:
        self.mock.seen.clear()
        self.mock.brain = lambda request: steps[len(request.results)]

    def test_the_harness_arrives_and_nothing_personal_but_the_model(self) -> None:
        mine = skill("mine-alone", "Personal.")
        config = (
            'model = "gpt-6.3-astra"\nmodel_reasoning_effort = "low"\ndeveloper_instructions = "Personal."\n'
        )
        gateway = {
            "apiKeyHelper": "echo helped",
            "env": {"ANTHROPIC_BASE_URL": self.mock.url},
            "model": "claude-mine",
        }
        self.write(
            "home",
            {name: "Personal.\n" for name in (".claude/CLAUDE.md", ".codex/AGENTS.md", ".pi/agent/AGENTS.md")}
            | {
                f"{top}/skills/mine-alone/SKILL.md": mine
                for top in (".claude", ".codex", ".agents", ".pi/agent")
            }
            | {
                ".claude/settings.json": json.dumps(gateway),
                ".codex/config.toml": config + self.read("home/.codex/config.toml"),
            }
            | {".pi/agent/auth.json": '{"anthropic": {"type": "api_key", "key": "stored"}}'}
            | {
                ".pi/agent/settings.json": '{"defaultProvider": "anthropic", "defaultModel": "claude-haiku-4-5"}'
            },
        )
        del self.env["ANTHROPIC_API_KEY"], self.env["ANTHROPIC_BASE_URL"]
        for program, sign in {"claude": "claude-mine", "codex": "low", "pi": "claude-haiku-4-5"}.items():
            with self.subTest(program):
                self.play(load(program, "pack"), "ready")
                loaded = self.evolvenet(self.project(program, HARNESS), "check")["loaded"]
                first = self.mock.seen[0]
                self.assertIn(sign, (first.body["model"], first.body.get("reasoning", {}).get("effort")))
                self.assertIn("Team rule.", first.text)
                self.assertRegex(first.text, r"- pack: |<name>pack<")
                self.assertNotRegex(first.text, r"Personal\.|mine-alone")
                reported = (
                    {"instructions": True, "skills": ["pack"]}
                    if program != "pi"
                    else {"instructions": None, "skills": None}
                )
                self.assertEqual(loaded, reported | {"skills_not_loaded": []})
                [trace] = self.traces(program)
                self.assertEqual([step["step"] for step in trace], ["loaded", "call", "skill", "said"])
                self.assertIn("Use two boxes.", self.mock.seen[-1].text)
                self.play("ready")
                self.assertEqual(self.evolvenet(program, "backends check")["agent"]["reply"], "ready")

    def test_a_checkout_keeps_its_own_files_and_starts_clean(self) -> None:
        own = {
            "AGENTS.md": "Repository rule.\n",
            ".claude/settings.json": '{"env": {"THEIRS": "kept"}}',
            ".gitignore": ".agents\n",
        }
        task = self.repository("shop", own, "ln -s AGENTS.md CLAUDE.md") | {
            "input": "Look",
            "test": "test -L CLAUDE.md",
        }
        allowed = {".claude/settings.json": '{"permissions": {"allow": ["Bash(printenv:*)"]}}'}
        for program in HOSTS:
            with self.subTest(program):
                self.write(self.project(program, HARNESS | allowed), {"tasks.jsonl": json.dumps(task)})
                self.play(shell(program, "git status"), shell(program, "printenv THEIRS"), "done")
                self.assertEqual(self.evolvenet(program, "eval")["score"], 1)
                last = self.mock.seen[-1]
                self.assertRegex(last.text, r"(?s)Repository rule\..*Team rule\.")
                self.assertIn("working tree clean", last.results[0])
                self.assertEqual("kept" in last.results[1], program == "claude")

    def test_an_older_copy_of_the_instructions_gives_only_its_own_lines(self) -> None:
        base = "# Rules\nBe brief.\nUse tabs.\n"
        task = self.repository("shop", {"AGENTS.md": base + "Own rule.\n"})
        task |= {"input": "Look", "test": "true"}
        self.write(self.project("codex", {"AGENTS.md": base}), {"tasks.jsonl": json.dumps(task)})
        self.play(shell("codex", "git status"), "done")
        self.evolvenet("codex", "eval")
        last = self.mock.seen[-1]
        self.assertEqual((last.text.count("Own rule."), last.text.count("Use tabs.")), (1, 1))
        self.assertIn("working tree clean", last.results[0])

    def test_codexs_failed_and_blocked_commands_are_marked(self) -> None:
        confined = "[sandbox_workspace_write]\nexclude_slash_tmp = true\n"
        self.write("home", {".codex/config.toml": self.read("home/.codex/config.toml") + confined})
        lines = ("echo hi", "exit 3", f"touch {self.root}/home/outside")
        self.play(*(shell("codex", line) for line in lines), "ready")
        self.evolvenet(self.project("codex", HARNESS), "eval")
        [[_, fine, failed, blocked, _]] = self.traces("codex")
        self.assertEqual(
            (fine["result"], fine["failed"], failed["failed"], blocked["step"]),
            ("hi\n", False, True, "denied"),
            blocked,
        )

    def test_the_harnesss_servers_and_permissions_work(self) -> None:
        files = {
            ".mcp.json": '{"mcpServers": {"stock": {"command": "python3", "args": ["server.py"]}}}',
            "server.py": SERVER,
            ".claude/skills/add/SKILL.md": skill("add", "Use Python.", "allowed-tools: Bash(python3:*)\n"),
        }
        calls = {
            "claude": Call("mcp__stock__count", {}),
            "codex": Call("exec", "text(await tools.mcp__stock__count({}))"),
        }
        for program, call in calls.items():
            with self.subTest(program):
                self.play(call, load(program, "add"), shell(program, "python3 -c 'print(40 + 2)'"), "ready")
                self.assertEqual(self.evolvenet(self.project(program, files), "eval")["score"], 1)
                results = [step["result"] for step in self.traces(program)[0] if step["step"] == "call"]
                self.assertIn("17 in stock", results[0])
                self.assertIn("42", results[2])
                (self.root / program / "harness/server.py").unlink()
                self.play("ready")
                self.assertIn(
                    "stock", self.evolvenet(program, "check", 2 if program == "claude" else 1)["error"]
                )

    def test_a_wrong_answer_after_a_denial_is_an_error_and_is_paid_for_once(self) -> None:
        beyond = "text(await tools.exec_command({cmd: 'make', sandbox_permissions: 'require_escalated', justification: 'x'}))"
        for program, call in {"claude": shell("claude", "make"), "codex": Call("exec", beyond)}.items():
            with self.subTest(program):
                self.mock.seen.clear()
                self.mock.brain = lambda asked, call=call: (
                    "ready" if "Question 0" in asked.text else [call, "no"][len(asked.results)]
                )
                scored = self.evolvenet(self.project(program, HARNESS, tasks=2), "eval")
                self.assertEqual((scored["score"], scored["errors"], len(self.mock.seen)), (1, 1, 3))
                self.assertRegex(scored["stderr"], "denied a call .*make")

    def test_what_the_harness_itself_forbids_is_a_wrong_answer(self) -> None:
        self.play(shell("claude", "make"), "no")
        project = self.project(
            "claude", {".claude/settings.json": '{"permissions": {"deny": ["Bash(make:*)"]}}'}
        )
        scored = self.evolvenet(project, "eval")
        self.assertEqual((scored["score"], scored["errors"]), (0, 0))

    def test_check_fails_if_the_skills_are_not_loaded(self) -> None:
        project = self.project("codex", {".agents/skills/pack/SKILL.md": "No front matter.\n"})
        self.assertIn(
            "loaded none of the harness's skills: pack", self.evolvenet(project, "check", 2)["error"]
        )

    def test_a_bad_login_ends_the_run_at_its_first_session(self) -> None:
        self.mock.brain = lambda _: refusal(401, "authentication_error")
        for program, most in {"claude": 3, "codex": 6, "pi": 1}.items():
            with self.subTest(program):
                self.mock.seen.clear()
                self.assertIn(
                    "log in", self.evolvenet(self.project(program, HARNESS, tasks=5), "check", 1)["error"]
                )
                self.assertLessEqual(len(self.mock.seen), most)

    def subscribe(self) -> None:
        """Logins as the hosts store them. Codex's has expired, and its renewal token works once."""
        del self.env["ANTHROPIC_API_KEY"], self.env["GATEWAY_KEY"]
        self.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{self.mock.url}/token"
        claude = {
            "accessToken": "subscribed",
            "refreshToken": "r",
            "expiresAt": 4102444800000,
            "scopes": ["user:inference"],
        }
        # The claims are {"exp": 1} and {"exp": 4102444800}.
        old, new = "e30.eyJleHAiOjF9.x", "e30.eyJleHAiOjQxMDI0NDQ4MDB9.x"
        tokens = {"id_token": old, "access_token": old, "refresh_token": "first", "account_id": "a"}
        config = CODEX_CONFIG.replace("URL", self.mock.url).replace(
            'env_key = "GATEWAY_KEY"', "requires_openai_auth = true"
        )
        self.write(
            "home",
            {
                ".claude/.credentials.json": json.dumps({"claudeAiOauth": claude}),
                ".codex/auth.json": json.dumps({"tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}),
                ".codex/config.toml": f'chatgpt_base_url = "{self.mock.url}"\n{config}',
            },
        )
        unspent = ["first"]

        def renew(request: Request) -> Plain:
            if request.body.get("refresh_token") not in unspent:
                return Plain(
                    401 if request.path == "/token" else 404, {"error": {"code": "refresh_token_reused"}}
                )
            unspent.clear()
            return Plain(200, {"id_token": new, "access_token": new, "refresh_token": "second"})

        self.mock.other = renew
        is_valid = lambda request: (
            request.headers.get("authorization") in ("Bearer subscribed", f"Bearer {new}")
        )
        self.mock.brain = lambda request: (
            "ready" if is_valid(request) else refusal(401, "authentication_error")
        )

    def subscription_works(self, more: str) -> None:
        self.subscribe()
        for program in ("claude", "codex"):
            with self.subTest(program):
                scored = self.evolvenet(self.project(program, HARNESS, f"jobs = 3\n{more}", tasks=3), "eval")
                self.assertEqual((scored["score"], scored["errors"]), (1, 0))
                self.ask(program, "Am I still logged in?")
        self.assertIn("second", self.read("home/.codex/auth.json"))

    def test_a_subscription_works_and_the_user_stays_logged_in(self) -> None:
        self.subscription_works("")

    def test_a_subscription_works_in_the_sandbox(self) -> None:
        self.subscription_works(SANDBOX)

    def test_tools_run_in_the_sandbox_and_cannot_read_the_tasks(self) -> None:
        for program in HOSTS:
            with self.subTest(program):
                self.play(shell(program, f"sh -c 'echo ran; cat {self.root}/{program}/tasks.jsonl'"), "ready")
                self.evolvenet(self.project(program, HARNESS, f'tools = ["Bash"]\n{SANDBOX}'), "eval")
                self.assertIn("ran", self.mock.seen[-1].results[0])
                self.assertNotIn("expected", self.mock.seen[-1].results[0])

    def test_a_usage_limit_pauses_and_the_session_starts_afresh(self) -> None:
        self.subscribe()
        for program in ("claude", "codex"):
            with self.subTest(program):
                limits = [1]

                def brain(request: Request, program: str = program, limits: list[int] = limits) -> Reply:
                    if not request.results:
                        return shell(program, "mkdir once")
                    if limits and limits.pop():
                        start = "anthropic-ratelimit-unified"
                        headers = {f"{start}-status": "rejected", f"{start}-reset": str(int(time.time()) + 3)}
                        return refusal(
                            429,
                            "usage_limit_reached",
                            headers | {f"{start}-representative-claim": "five_hour"},
                        )
                    return "no" if "exists" in request.results[0] else "ready"

                self.mock.brain = brain
                scored = self.evolvenet(self.project(program, HARNESS), "eval")
                self.assertEqual((scored["score"], scored["errors"]), (1, 0))
                self.assertIn("paused for 5s", scored["stderr"])
