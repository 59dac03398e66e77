"""Measures `eval`: its overhead beside xargs, and its growth from 10,000 to 100,000 tasks."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

BINARY = Path(__file__).parent.parent.resolve() / "target/release/evolvenet"
AGENT = "sleep 0.05; echo a"


def measure(command: str, folder: Path) -> tuple[float, float]:
    """Seconds, and peak memory in MiB."""
    started = time.monotonic()
    process = subprocess.Popen(command, shell=True, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{command} failed")
    return time.monotonic() - started, usage.ru_maxrss / 1024


def evaluate(tasks: int, agent: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "harness/tools").mkdir(parents=True)
        (folder / "harness/tools/a.md").write_text("# task\n")
        (folder / "evolvenet.toml").write_text(f"[agent]\n{agent}\n")
        with (folder / "tasks.jsonl").open("w") as file:
            for number in range(tasks):
                print(json.dumps({"input": f"task {number}", "expected": "a"}), file=file)
        return measure(f"exec '{BINARY}' eval", folder)


if __name__ == "__main__":
    plain, _ = measure(f"seq 1600 | xargs -P16 -n1 sh -c '{AGENT}'", Path.cwd())
    ours, _ = evaluate(1600, f'command = "{AGENT}"\njobs = 16')
    print(f"1,600 tasks of 50 ms: xargs {plain:.2f} s, eval {ours:.2f} s, {ours / plain:.2f} times")
    for size in (10_000, 100_000):
        seconds, memory = evaluate(size, 'kind = "router"')
        print(f"{size:,} tasks with the router: {seconds:.2f} s, {memory:.0f} MiB")
