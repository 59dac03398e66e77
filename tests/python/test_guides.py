"""The guides' own code blocks, run as a reader would run them, and the links between the pages."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import unittest
from pathlib import Path

from rig import ROOT, TASKS, InFolder

FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page: str, language: str, section: str | None = None) -> list[str]:
    text = (ROOT / "docs" / page).read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return [code for kind, code in FENCE.findall(text) if kind == language]


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


class Guides(InFolder):
    def shell(self, script: str) -> None:
        """Ends whatever the script leaves in the background. The limit is only there so that a failure ends."""
        log = self.root / "shell.log"
        with (
            log.open("w") as output,
            subprocess.Popen(
                ["sh", "-ec", script], stdout=output, stderr=output, start_new_session=True
            ) as process,
        ):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(600)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        self.assertEqual(process.returncode, 0, log.read_text())

    def test_a_coding_team_deploys_only_what_was_learnt(self) -> None:
        """Commands stand in for the host here. `tests/hosts` runs the first block with the real one."""
        improve, deploy = blocks("coding-agents.md", "sh")
        self.write({"shop/CLAUDE.md": "# Shop\n", "shop/src/main.py": ""})
        commit = (
            "git init -q && git add -A && git -c user.name=A -c user.email=a@example.org commit -qm Start"
        )
        self.shell(f"cd shop && {commit} && {improve.splitlines()[0]}")
        self.write(
            {
                "tuning/tasks.jsonl": "".join(json.dumps(task) + "\n" for task in TASKS),
                "tuning/evolvenet.toml": """
                    agent.command = 'grep -o yes "$EVOLVENET_HARNESS/CLAUDE.md" || echo no'
                    evolver.command = 'echo "Say yes." >> "$EVOLVENET_HARNESS/CLAUDE.md"'
                """,
            }
        )
        self.assertEqual(self.command("-C tuning evolve")["verdict"], "gain")
        self.shell(f"cd shop\n{deploy}")
        self.assertEqual(Path("shop/CLAUDE.md").read_text(), "# Shop\nSay yes.\n")
        changed = subprocess.check_output(["git", "-C", "shop", "status", "--short"], text=True)
        self.assertEqual(changed, " M CLAUDE.md\n")

    def test_a_python_agent_gets_a_better_prompt(self) -> None:
        script = "".join(blocks("python-agent.md", "python"))
        script += "assert (result.verdict, result.held_out.before, result.held_out.after) == ('gain', 0, 1)"
        printed = subprocess.check_output([sys.executable, "-c", script], text=True)
        self.assertEqual(printed.splitlines()[-1], "shipping")
        self.assertIn("parcel -> shipping", Path("prompt.md").read_text())
        self.shell("".join(blocks("python-agent.md", "sh")))
        self.assertTrue(Path("triage/report.html").exists())

    def test_a_team_that_learns_nothing_gains_from_two_others(self) -> None:
        projects, tasks, *network = blocks("several-teams.md", "sh")
        self.shell(projects + tasks)
        self.assertAlmostEqual(self.command("-C helpdesk eval")["score"], 0.2)

        self.shell("".join(network).replace("127.0.0.1:7400", free_address()))
        statuses = [self.command(f"-C {folder} status") for folder in ("hub", "shop", "app", "helpdesk")]
        self.assertEqual({(one["version"], one["hash"]) for one in statuses}, {(1, statuses[0]["hash"])})
        self.assertGreater(self.command("-C helpdesk eval")["score"], 0.5)
        cards = "".join(card.read_text() for card in Path("helpdesk/harness/cards").iterdir())
        self.assertRegex(cards, "answer: (billing|shipping)")
        self.assertRegex(cards, "answer: (accounts|bugs)")
        self.assertTrue(Path("hub/report.html").exists())

    def test_the_custom_scenario_shows_who_gains_from_sharing(self) -> None:
        section = "Your own agent and tasks"
        prepare, run = blocks("scenarios.md", "sh", section)
        (scenario,) = blocks("scenarios.md", "toml", section)
        self.shell(f"{prepare}cat > desks.toml <<'END'\n{scenario}END\n{run}")
        strategies = json.loads(Path("desks/results/results.json").read_text())["strategies"]
        start, alone, shared = (strategies[name]["teams"] for name in ("static", "local-only", "scoped"))
        for team in ("shop-1", "app-1"):
            self.assertGreater(min(alone[team], shared[team]), start[team])
        self.assertEqual(alone["helpdesk-1"], start["helpdesk-1"])
        self.assertGreater(shared["helpdesk-1"], start["helpdesk-1"])


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Links(unittest.TestCase):
    def test_every_link_leads_to_a_file_and_a_heading(self) -> None:
        for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
            for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
                path, _, anchor = link.partition("#")
                target = page.parent / path if path else page
                with self.subTest(page=page.name, link=link):
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))
