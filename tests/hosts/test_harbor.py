"""The real Harbor runs task folders with the harness."""

from pathlib import Path

from rig import Machine, skill

CONFIG = """tasks = "tasks"
[agent]
kind = "harbor"
jobs = 2
[agent.harbor]
agent = "on_this_machine:Copier"
env = "on_this_machine:Bubblewrap"
"""


def task(name: str, word: str, solution: str) -> dict[str, str]:
    test = f"if grep {word} /app/out.txt; then echo 1; else echo 0; fi > /tmp/all; tail -1 /tmp/all > /logs/verifier/reward.txt"
    files = {
        "instruction.md": f"Do the {name} task.\n",
        "task.toml": 'version = "1.0"\n[metadata]\ncategory = "files"\n',
        "environment/Dockerfile": "FROM debian\n",
        "tests/test.sh": f"#!/bin/bash\n{test}\n",
        "solution/solve.sh": f"#!/bin/bash\necho {solution} > /app/out.txt\n",
    }
    return {f"tasks/{name}/{path}": text for path, text in files.items()}


class Harbor(Machine):
    def test_instructions_and_skills_arrive_and_an_exception_is_no_wrong_answer(self) -> None:
        own = Path(__file__).with_name("on_this_machine.py")
        harness = {
            "harness/CLAUDE.md": "Mind the rule.\n",
            "harness/skills/pack/SKILL.md": skill("pack", "boxes"),
        }
        tasks = (
            task("first", "rule", "rule")
            | task("second", "boxes", "boxes")
            | task("third", "absent", "wrong")
        )
        self.write("project", {"evolvenet.toml": CONFIG, own.name: own.read_text()} | harness | tasks)
        [warning] = self.evolvenet("project", "tasks check")["warnings"]
        self.assertEqual((warning["kind"], warning["tasks"]), ("reference-fails", ["third"]))

        self.write("project", task("outage", "x", "x"))
        result = self.evolvenet("project", "eval")
        self.assertEqual(
            (result["wrong"], result["tokens"], round(result["score"], 2)), (["third"], 2100, 0.67)
        )
        self.assertIn("ConnectionError: the model is away", result["failed"][0]["error"])
