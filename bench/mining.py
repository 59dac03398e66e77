"""The yield and the time of `tasks mine`.

python3 bench/mining.py git REPOSITORY...    it runs their code
python3 bench/mining.py transcripts FILE...  real ones, which are repeated up to a gigabyte
"""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

from binary import run

TASKS = 30
GIGABYTE = 1 << 30


def project_in(folder: Path) -> Path:
    (folder / "harness").mkdir()
    (folder / "harness/CLAUDE.md").write_text("Work.\n")
    (folder / "evolvenet.toml").write_text('[agent]\ncommand = "true"\njobs = 2\n')
    return folder


def git(repository: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        project = project_in(Path(scratch))
        mined = run("-C", project, "tasks", "mine", "--git", repository, "--limit", TASKS)
        rows = [json.loads(line) for line in (project / "tasks.jsonl").read_text().splitlines()]
        checked = run("-C", project, "tasks", "check")
        warnings = {warning["kind"]: len(warning["tasks"]) for warning in checked["warnings"]}
        print(repository.name, mined, f"{len({row['family'] for row in rows})} families", sep="\n  ")
        print(f"  {rows[0].get('setup', 'no setup')}; {rows[0]['test']}")
        print(f"  of {checked['tried']} checked again: {warnings}", flush=True)


def transcripts(files: list[Path]) -> None:
    """Half is one session that never ends, and half is many. Each copy has its own time, and so is new."""
    texts = [file.read_text() for file in files]
    lines = (json.loads(line) for line in texts[0].splitlines())
    folder = next(place for line in lines if (place := line.get("cwd") or line.get("payload", {}).get("cwd")))
    with tempfile.TemporaryDirectory() as scratch:
        project, written, copies = project_in(Path(scratch)), 0, 0
        (project / "logs").mkdir()
        while written < GIGABYTE:
            name = "long" if written < GIGABYTE / 2 else copies
            with (project / f"logs/{name}.jsonl").open("a") as log:
                text = texts[copies % len(texts)].replace('"timestamp":"', f'"timestamp":"{copies} ')
                written, copies = written + log.write(text), copies + 1
        started = time.monotonic()
        mined = run("-C", project, "tasks", "mine", "--transcripts", "logs", "--for", folder)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        print(mined, f"{time.monotonic() - started:.0f} s, and {peak:.0f} MiB at the most")


if __name__ == "__main__":
    paths = [Path(name).resolve() for name in sys.argv[2:]]
    if sys.argv[1] == "git":
        for path in paths:
            git(path)
    else:
        transcripts(paths)
