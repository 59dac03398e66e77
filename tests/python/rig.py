"""A folder to work in, and a small problem that has a gain. See `.ci/python`."""

import contextlib
import json
import socket
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these through .ci/python, with no network"

ROOT = Path(__file__).parents[2]
HARNESS = {"rules.md": "# Rules\n"}
TASKS = [{"input": f"{word} {n}", "expected": "yes"} for word in ("ant", "bee") for n in range(20)]


def agent(task: Any, harness: Any) -> str:
    return "yes" if task["input"].split()[0] in harness["rules.md"].split() else "no"


def evolver(brief: Any, harness: Any) -> dict[str, str]:
    words = sorted({miss["input"].split()[0] + "\n" for miss in brief["failures"]})
    return {"rules.md": harness["rules.md"] + "".join(words)}


def wait_for(holds: Callable[[], object]) -> None:
    """The limit is only there so that a failure ends."""
    started = time.monotonic()
    while not holds():
        assert time.monotonic() - started < 90, "it never happened"
        time.sleep(0.02)


class InFolder(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.enterContext(contextlib.chdir(self.root))

    def write(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def project(self, agent: str, files: dict[str, str], tasks: Any = TASKS) -> None:
        lines = "".join(json.dumps(task) + "\n" for task in tasks)
        self.write(
            {"evolvenet.toml": f"[agent]\n{agent}\n", "harness/rules.md": "ant\n", "tasks.jsonl": lines}
            | files
        )

    def command(self, arguments: str, code: int = 0) -> Any:
        done = subprocess.run(
            ["evolvenet", "--json", *arguments.split()], capture_output=True, text=True, check=False
        )
        self.assertEqual(done.returncode, code, done.stderr)
        return json.loads(done.stdout)
