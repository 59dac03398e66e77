"""Runs each of the five settings, and each model-driven evolver, with a real model.

    python3 bench/models.py URL NAME

The runs are tiny, so that two cores finish them: they show that the parts work together.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from binary import BINARY, ROOT

SETTINGS = ["tool-calling", "programming", "repair", "sql", "data-science"]
EVOLVERS = ["reflect", "prompt-only", "gepa", "skillopt", "world-model"]


def run(folder: Path, *arguments: str) -> Any:
    done = subprocess.run(
        [BINARY, "-C", str(folder), "--json", *arguments], capture_output=True, text=True, check=False
    )
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def settings(folder: Path, url: str, name: str) -> None:
    print(
        "| Setting | Teams | Held-out tasks | Right before | Right after | Rollouts | Adaptations adopted |"
    )
    for setting in SETTINGS:
        text = (ROOT / "scenarios" / f"{setting}.toml").read_text()
        text = text.replace('"harnesses/', f'"{ROOT}/scenarios/harnesses/')
        small = {"proposals": 1, "visible": 1, "hidden": 2, "held_out": 2, "context": 1024, "max_tokens": 160}
        small["teams"] = 1 if text.count("[[source]]") > 1 else 2
        for key, value in small.items():
            text = re.sub(rf"(?m)^{key} = .*", f"{key} = {value}", text)
        (folder / "small.toml").write_text(text)
        result = run(
            folder, "sim", "small.toml", "--strategy", "scoped", "--model-url", url, "--model-name", name
        )
        scoped = result["strategies"]["scoped"]
        tasks = len(scoped["teams"]) * small["held_out"]
        before, after = (round(scoped["rounds"][at]["held_out"] * tasks) for at in (0, -1))
        adopted = sum(count for fate, count in scoped["outcomes"].items() if fate != "dropped")
        print(
            f"| {setting} | {len(scoped['teams'])} | {tasks} | {before} | {after} | {scoped['rollouts']} | {adopted} |",
            flush=True,
        )


def evolvers(folder: Path, url: str, name: str) -> None:
    print("| Evolver | What became of its one proposal |")
    run(folder, "init", "--template", "prompt")
    tasks = folder / "tasks.jsonl"
    tasks.write_text("".join(tasks.read_text().splitlines(keepends=True)[::13]))
    for kind in EVOLVERS:
        (folder / "evolvenet.toml").write_text(
            f'[agent]\nkind = "llm"\n[model]\nurl = "{url}"\nname = "{name}"\ncontext = 2048\nmax_tokens = 12\n'
            f'temperature = 0\n[evolver]\nkind = "{kind}"\nbatch = 3\n[evolver.model]\nmax_tokens = 200\n[budget]\nproposals = 1\n'
        )
        before = len(run(folder, "log")["journal"])
        run(folder, "evolve")
        record = run(folder, "log")["journal"][before]
        print(f"| {kind} | {record['action']}: {record['text'][:100]!r} |", flush=True)


if __name__ == "__main__":
    for part in (settings, evolvers):
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch), *sys.argv[1:3])
