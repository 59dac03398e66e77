"""One round of 20 members with a 100 KB payload and no work, on loopback."""

import contextlib
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from binary import ROOT, free_port, simulate

APP = ROOT / "bench/flower"
PROGRAMS = Path(sys.executable).parent
CLIENTS = 20
ROUNDS = 4


@contextlib.contextmanager
def processes(folder: Path) -> Iterator[Callable[..., None]]:
    started: list[subprocess.Popen[bytes]] = []
    environment = {
        **os.environ,
        "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
        "FLWR_HOME": str(folder),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    }
    with (folder / "flower.log").open("ab") as log:

        def start(*words: object) -> None:
            started.append(
                subprocess.Popen(
                    list(map(str, words)), env=environment, stdout=log, stderr=log, start_new_session=True
                )
            )

        try:
            yield start
        finally:
            for process in started:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def wait_for(holds: Callable[[], bool], folder: Path) -> None:
    deadline = time.monotonic() + 900
    while not holds():
        if time.monotonic() > deadline:
            raise SystemExit((folder / "flower.log").read_text()[-3000:])
        time.sleep(0.5)


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def flower(folder: Path, is_legacy: bool) -> float:
    port, times = free_port(), folder / f"times-{is_legacy}.json"
    address = f"127.0.0.1:{port}"
    (folder / "config.toml").write_text(
        f'[superlink]\ndefault = "bench"\n[superlink.bench]\naddress = "{address}"\ninsecure = true\n'
    )
    with processes(folder) as start:
        if is_legacy:
            start(sys.executable, APP / "echo.py", "server", address, times)
        else:
            start("flower-superlink", "--insecure", "--host", "127.0.0.1", "--port", port)
        wait_for(lambda: is_open(port), folder)
        for _ in range(CLIENTS):
            if is_legacy:
                start(sys.executable, APP / "echo.py", "client", address, times)
            else:
                start(
                    "flower-supernode",
                    "--insecure",
                    "--superlink",
                    address,
                    "--host",
                    "127.0.0.1",
                    "--port",
                    free_port(),
                )
        if not is_legacy:
            start("flwr", "run", APP, "bench", "--stream", "--run-config", f'times="{times}"')
        wait_for(lambda: times.exists() and times.stat().st_size > 0, folder)
    return float(median(json.loads(times.read_text())))


def ours(folder: Path) -> float:
    edits = "".join(
        f'[[coins.edit]]\nname = "edit-{at}"\nworth = 0.24\nkilobytes = 100\n' for at in range(ROUNDS)
    )
    (folder / "round.toml").write_text(
        f'workload = "coins"\nrounds = {ROUNDS}\ntransport = "libp2p"\n[draw]\nvisible = 30\nhidden = 30\nheld_out = 1\n'
        f'[coins]\nright = 0\nnoisy = false\n{edits}[[source]]\nname = "team"\nteams = {CLIENTS}\n'
    )
    rounds = simulate(folder / "round.toml", "--strategy", "scoped")["scoped"]["rounds"]
    if rounds[-1]["bytes"] < ROUNDS * 100_000:
        raise SystemExit("a round carried no payload")
    return float(
        median(after["seconds"] - before["seconds"] for before, after in itertools.pairwise(rounds[1:]))
    )


def report(folder: Path) -> None:
    print("| | Seconds a round |\n|---|---|")
    print(f"| evolvenet | {ours(folder):.2f} |", flush=True)
    print(f"| Flower, `start_server` | {flower(folder, True):.2f} |", flush=True)
    print(f"| Flower, SuperLink and SuperNodes | {flower(folder, False):.2f} |")
