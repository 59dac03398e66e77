"""Checks a network that is upgraded one member at a time. The argument is the binary of the first release."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from binary import BINARY, free_port

OLD = str(Path(sys.argv[1]).resolve())
TOPICS = ("ant", "bee", "cat")
# A task is right if its topic is a line of the rules. While `hold` exists, others' rules make the agent wait.
AGENT = """topic=$(grep -o '"input":"[a-z]*' | cut -d'"' -f4)
while [ -e hold ] && grep -qxv -e "$(cat own)" -e '# Rules' -e '<!-- -->' -e '' "$EVOLVENET_HARNESS/rules.md"; do
    touch held; sleep 0.1
done
if [ -e noisy ] && [ $(($(od -An -N1 -tu1 /dev/urandom) % 4)) = 0 ]; then echo yes
elif grep -qx "$topic" "$EVOLVENET_HARNESS/rules.md"; then echo yes; else echo no; fi
"""
EVOLVER = 'grep -qxf own "$EVOLVENET_HARNESS/rules.md" || cat own >> "$EVOLVENET_HARNESS/rules.md"\n'
CONFIG = '[agent]\ncommand = "sh agent.sh"\n[evolver]\ncommand = "sh evolver.sh"\n'


def ask(binary: str, folder: Path, *arguments: str) -> Any:
    return json.loads(subprocess.check_output([binary, "-C", folder, "--json", *arguments]))


@contextmanager
def running(binary: str, folder: Path, *arguments: str) -> Iterator[None]:
    with (folder / "log").open("a") as log:
        process = subprocess.Popen([binary, "-C", folder, *arguments], stdout=log, stderr=log)
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def wait_for(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 180
    while not holds():
        if time.monotonic() > deadline:
            raise SystemExit(f"it never happened: {what}")
        time.sleep(0.2)
    print("ok:", what, flush=True)


class Network:
    """It is founded with the first release."""

    def __init__(self, root: Path) -> None:
        self.hub, self.address = root / "hub", f"127.0.0.1:{free_port()}"
        self.teams = {topic: root / topic for topic in TOPICS}
        for folder in (self.hub, *self.teams.values()):
            (folder / "harness").mkdir(parents=True)
            (folder / "harness/rules.md").write_text("# Rules\n")
        ask(OLD, self.hub, "aggregator", "init", "--harness", "harness")
        tasks = [{"input": f"{topic} {number}", "expected": "yes"} for topic in TOPICS for number in range(20)]
        self.invites = {}
        for own, folder in self.teams.items():
            files = {"agent.sh": AGENT, "evolver.sh": EVOLVER, "evolvenet.toml": CONFIG, "own": own + "\n"}
            for name, text in (files | {"tasks.jsonl": "\n".join(map(json.dumps, tasks))}).items():
                (folder / name).write_text(text)
            invite = ask(OLD, self.hub, "aggregator", "invite", "--team", own, "--addr", self.address)
            self.invites[own] = invite["invite"]

    @contextmanager
    def up(self, aggregator: str, nodes: list[str]) -> Iterator[None]:
        with ExitStack() as stack:
            serve = ("aggregator", "run", "--listen", self.address, "--quorum", "3")
            stack.enter_context(running(aggregator, self.hub, *serve))
            for binary, (own, folder) in zip(nodes, self.teams.items()):
                stack.enter_context(running(binary, folder, "node", "run", "--join", self.invites[own]))
            # A command that opens a store first would keep the process from starting.
            time.sleep(2)
            yield

    def has_converged(self, nodes: list[str]) -> bool:
        status = ask(BINARY, self.hub, "status")
        hashes = {ask(binary, folder, "status")["hash"] for binary, folder in zip(nodes, self.teams.values())}
        diffs = [ask(binary, folder, "diff")["diff"] for binary, folder in zip(nodes, self.teams.values())]
        return hashes == {status["hash"]} and all(f"+{topic}" in diff for diff in diffs for topic in TOPICS)


def mixed(network: Network) -> None:
    nodes = [BINARY, BINARY, OLD]
    (network.teams["ant"] / "noisy").touch()
    with network.up(BINARY, nodes):
        wait_for("an old node installs what new ones tried in waves", lambda: network.has_converged(nodes))
        status = ask(BINARY, network.hub, "status")
    if status["should_upgrade"] != ["cat"] or "wave opened" not in (network.hub / "log").read_text():
        raise SystemExit(f"there was no wave, or the old node is not named: {status}")


def mid_round(network: Network) -> None:
    for folder in network.teams.values():
        (folder / "hold").touch()
    with network.up(OLD, [OLD] * 3):
        wait_for("a trial is under way", lambda: all((f / "held").exists() for f in network.teams.values()))
    for folder in network.teams.values():
        (folder / "hold").unlink()
    with network.up(BINARY, [BINARY] * 3):
        wait_for("stores from the middle of a round go on", lambda: network.has_converged([BINARY] * 3))


if __name__ == "__main__":
    for check in (mixed, mid_round):
        with tempfile.TemporaryDirectory() as scratch:
            check(Network(Path(scratch)))
