"""Replays what a capable evolver made of a small agent, and prints that table of docs/results.md.

    python3 bench/capable.py
    python3 bench/capable.py --record EVOLVER AGENT_URL EVOLVER_URL

The replay needs the `bfcl` set and no model. It fails unless each run ends in the harness that was
recorded, with the figures that are published. A change to the requests of the `llm` agent or of these
evolvers needs a new recording, which `--record` makes from two servers with OpenAI's API.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import binary

RECORDINGS = binary.ROOT / "bench/recordings"
# Each proposal of `skillopt` is a request, and one request of `reflect` gives five. `toolbox` asks no model.
PROPOSALS = {"reflect": 10, "skillopt": 4, "toolbox": 10}
NOWHERE = "http://127.0.0.1:1/v1"
SETTINGS = """
agent = {{ kind = "llm", deterministic = true, jobs = 8, timeout = "20m" }}
judge.kind = "call"
budget = {{ rollouts = 900, proposals = {proposals} }}

[model]
url = "{agent_url}"
name = "smollm2:360m"
context = 2048
max_tokens = 200
temperature = 0
{use} = {recording}

[evolver]
kind = "{evolver}"
batch = 12
timeout = "30m"
model = {{ url = "{evolver_url}", name = "capable", context = 16000, max_tokens = 4000 }}
"""


def write_tasks(file: Path) -> None:
    """The tasks of the `tool-calling` setting, with every second hidden one, to halve the cost of a proposal."""
    binary.run("sim", "tool-calling", "--tasks", file)
    lines = file.read_text().splitlines(keepends=True)
    spare = [line for line in lines if json.loads(line)["split"] == "val"][1::2]
    file.write_text("".join(line for line in lines if line not in spare))


def evolve(evolver: str, use: str, agent_url: str, evolver_url: str) -> tuple[Any, str]:
    """The result of a run from the start, and the hash of its harness."""
    recording = json.dumps(str(RECORDINGS / f"{evolver}.jsonl"))
    settings = SETTINGS.format(
        proposals=PROPOSALS[evolver],
        agent_url=agent_url,
        use=use,
        recording=recording,
        evolver=evolver,
        evolver_url=evolver_url,
    )
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        shutil.copytree(binary.ROOT / "scenarios/harnesses/tool-calling", folder / "harness")
        (folder / "evolvenet.toml").write_text(settings)
        write_tasks(folder / "tasks.jsonl")
        return binary.run("-C", folder, "evolve"), binary.run("-C", folder, "status")["hash"]


def record(evolver: str, agent_url: str, evolver_url: str) -> None:
    """Adds to the evolver's recording, so that a run which was cut off goes on."""
    _, made = evolve(evolver, "record", agent_url, evolver_url)
    (RECORDINGS / f"{evolver}.hash").write_text(f"{made}\n")


def replay(evolver: str) -> None:
    again = f"After a change to the requests, run `bench/capable.py --record {evolver} AGENT_URL EVOLVER_URL`."
    try:
        result, made = evolve(evolver, "replay", NOWHERE, NOWHERE)
    except SystemExit as failure:
        sys.exit(f"{failure}{again if '`replay`' in str(failure) else ''}")
    recorded = (RECORDINGS / f"{evolver}.hash").read_text().strip()
    if made != recorded:
        sys.exit(f"the replay of `{evolver}` ends in the harness {made}, and not in {recorded}.\n{again}")
    before, after, low, high = (100 * result["held_out"][key] for key in ("before", "after", "low", "high"))
    gain = f"{after - before:+.1f} ({low:.1f} to {high:.1f})"
    row = f"| `{evolver}` | {before:.1f} | {after:.1f} | {gain} | {result['proposals']} | {result['rollouts']} |"
    print(row)
    if row not in (binary.ROOT / "docs/results.md").read_text():
        sys.exit("docs/results.md has other figures; put this row there")


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            for name in PROPOSALS:
                replay(name)
        case ["--record", name, agent, capable] if name in PROPOSALS:
            record(name, agent, capable)
        case _:
            sys.exit(__doc__)
