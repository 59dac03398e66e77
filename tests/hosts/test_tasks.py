"""A team with no tasks, from its repository and from the transcripts that the real hosts write."""

import json
import re
from pathlib import Path

from model import Call, Reply, Request
from rig import Machine, load, shell, skill

COMMITS = 24
TUTORIAL = Path(__file__).parents[2] / "docs/coding-agents.md"
RULE = "Every function returns its own number."


class Tasks(Machine):
    def test_transcripts_of_both_hosts_give_tasks_that_can_be_run(self) -> None:
        release = skill("release", "Tag it.")
        files = {
            "CLAUDE.md": "Rule.\n",
            ".claude/skills/release/SKILL.md": release,
            "Makefile": "test:\n\tfalse\n",
        }
        start = self.repository("shop", files | {".agents/skills/release/SKILL.md": release})["commit"]
        for program, allow, again in (
            ("claude", "--allowedTools=Bash", "claude -p --continue"),
            ("codex", "", "codex exec resume --last"),
        ):
            self.mock.brain = lambda _: "Done."
            self.ask(program, f"Rename the ledger, {program}", "shop")
            self.run_in("shop", f"{again} 'No, keep the old name as an alias'")
            self.ask(program, f"Ship it with the release skill, {program}", "shop")
            self.ask(program, "Explain the layout", "shop")
            self.ask(program, "Not ours", "elsewhere")
            for prompt, steps in (
                ("Use the release skill", [load(program, "release"), "Done."]),
                (f"Mend the build, {program}", [shell(program, "make test")] * 3 + ["I give up."]),
            ):
                self.mock.brain = lambda request, steps=steps: steps[len(request.results)]
                self.ask(program, prompt, "shop", allow)
        self.evolvenet("project", "init --from ../shop")
        mined = self.evolvenet("project", "tasks mine --transcripts")
        self.assertEqual(mined["causes"], {"correction": 2, "failing-command": 2, "missed-skill": 2})
        self.assertEqual(
            (mined["sessions"], mined["other_sessions"], sum(mined["skipped"].values())), (10, 2, 0)
        )

        self.evolvenet("project", "tasks accept --all")
        rows = [json.loads(line) for line in self.read("project/tasks.jsonl").splitlines()]
        self.assertEqual([row["commit"] for row in rows], [start] * 6)

        def brain(request: Request) -> Reply:
            if "Grade an AI agent" in request.text:
                return json.dumps(
                    {"grades": [{"met": "+alias" in request.text and "+Rule" not in request.text}]}
                )
            if "Ship it" in request.text:
                return "Done." if request.results else load("claude", "release")
            is_due = "Rename" in request.text and not request.results
            return shell("claude", "echo alias > ledger") if is_due else "Done."

        self.mock.brain = brain
        self.run_in("project", 'sed -i \'s/^kind = "codex"/kind = "claude"/\' evolvenet.toml')
        result = self.evolvenet("project", "eval")
        mended = [row["id"] for row in rows if "Mend" in row["input"]]
        self.assertEqual((result["failed"], result["wrong"]), ([], mended))

    def test_the_tutorial_leads_from_a_repository_to_a_verdict(self) -> None:
        self.repository("shop", {"CLAUDE.md": "# Shop\n", "setup.cfg": "", "shop/__init__.py": ""})
        for n in range(COMMITS):
            test = f"import unittest\nfrom shop.m{n} import f{n}\nclass T{n}(unittest.TestCase):\n"
            test += f"    def test(self): self.assertEqual(f{n}(), {n})\n"
            self.write(
                "shop", {f"shop/m{n}.py": f"def f{n}():\n    return {n}\n", f"tests/test_{n}.py": test}
            )
            self.run_in("shop", f"git add -A && git commit -qm 'Add f{n}()'")

        def brain(request: Request) -> Reply:
            if commit := re.search(r'"message":"Add f(\d+)', request.text):
                return json.dumps({"request": f"Write f{commit[1]} in shop/m{commit[1]}.py"})
            number = re.search(r"Write f(\d+)", request.text)
            if request.results:
                return "Done."
            if number is None:
                return Call("Bash", {"command": f"echo '{RULE}' > harness/CLAUDE.md"})
            value = number[1] if RULE in request.text else "None"
            return shell("claude", f"echo 'f{number[1]} = lambda: {value}' > shop/m{number[1]}.py")

        self.mock.brain = brain
        block = re.search(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)
        assert block
        commands = [line for line in block[1].splitlines() if line.startswith("evolvenet")]
        self.assertLessEqual(len(commands), 4)
        done = self.run_in("shop", "set -e\n" + block[1])
        self.assertIn("verdict   gain", done.stdout, done.stderr)
