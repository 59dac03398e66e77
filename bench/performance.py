"""The benchmarks of docs/performance.md. Arguments pick some of them by name."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import against_flower
import against_gepa
from binary import BINARY, ROOT, free_port, run, simulate


def waiting(folder: Path) -> None:
    (folder / "slow.toml").write_text('rollout_time = "1s"\n' + (ROOT / "scenarios/clinc.toml").read_text())
    results = simulate(
        folder / "slow.toml", "--seeds", 3, "--strategy", "centralized", "--strategy", "scoped"
    )
    bar = results["centralized"]["held_out"] - 0.02
    for name, result in results.items():
        reached = next((at for at in result["rounds"] if at["held_out"] >= bar), None)
        print(
            name,
            f"reaches {bar:.3f} in round {reached['round']}, after {reached['virtual_seconds']:.0f} s"
            if reached
            else "falls short",
        )


def scale(folder: Path) -> None:
    print(
        "| Nodes | Transport | Seconds | Peak MiB | Converged | Held-out | Rollouts a node | KB a node | KB at the aggregator |"
    )
    for teams, transport in ((100, "libp2p"), (100, "memory"), (1000, "memory")):
        (folder / "large.toml").write_text(
            'workload = "routing"\n[draw]\nvisible = 10\nhidden = 20\nheld_out = 20\n'
            f'[[source]]\nname = "clinc"\ntasks = "clinc150/tasks.jsonl"\nteams = {teams}\n'
        )
        started, command = (
            time.monotonic(),
            [
                BINARY,
                "--json",
                "sim",
                str(folder / "large.toml"),
                "--strategy",
                "scoped",
                "--transport",
                transport,
            ],
        )
        with (
            (folder / "large.json").open("w") as out,
            subprocess.Popen(command, stdout=out, stderr=subprocess.DEVNULL) as process,
        ):
            usage = os.wait4(process.pid, 0)[2]
        result = json.loads((folder / "large.json").read_text())["strategies"]["scoped"]
        traffic = [
            result["traffic"][key] // 1000 if result["traffic"] else "" for key in ("node", "aggregator")
        ]
        cells = [
            teams,
            transport,
            round(time.monotonic() - started),
            usage.ru_maxrss >> 10,
            result["converged"],
            f"{result['held_out']:.3f}",
            result["rollouts"] // teams,
            *traffic,
        ]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def growth(folder: Path) -> None:
    subprocess.run([ROOT / "target/release/examples/growth"], check=True)


def timed(*arguments: object) -> float:
    started = time.monotonic()
    run(*arguments)
    return (time.monotonic() - started) * 1000


def start(folder: Path, *arguments: object) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [BINARY, "-C", str(folder), *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def usage(process: subprocess.Popen[bytes]) -> tuple[float, float]:
    """Resident MiB, and seconds of processor time."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().split()
    return int(fields[23]) * os.sysconf("SC_PAGE_SIZE") / 2**20, (
        int(fields[13]) + int(fields[14])
    ) / os.sysconf("SC_CLK_TCK")


def age(folder: Path) -> None:
    """Two teams of the starter template, as real processes, after 100 rounds and after 1,000."""
    hub, address = folder / "hub", f"127.0.0.1:{free_port()}"

    def member(name: str, seed: int) -> str:
        run("-C", folder / name, "init")
        config = folder / name / "evolvenet.toml"
        config.write_text(config.read_text().replace("seed = 1", f"seed = {seed}"))
        return str(run("-C", hub, "aggregator", "invite", "--team", name, "--addr", address)["invite"])

    shutil.copytree(ROOT / "templates/starter/harness", hub / "harness")
    run("-C", hub, "aggregator", "init", "--harness", "harness")
    invites = {name: member(name, seed) for seed, name in enumerate(["a", "b"])}
    print(
        "| Rounds | Adaptations | Start-up, ms | `status` while running, ms | Catch-up, ms | Node, MiB | Aggregator, MiB | Idle node, % of a core |"
    )
    for rounds in (100, 1000):
        working = [start(hub, "aggregator", "run", "--listen", address, "--rounds", rounds)]
        working += [
            start(folder / name, "node", "run", "--join", invite, "--rounds", rounds)
            for name, invite in invites.items()
        ]
        if any(process.wait() for process in working):
            raise SystemExit("a member failed")
        cold = median(timed("-C", folder / "a", "status") for _ in range(9))
        resting = [
            start(hub, "aggregator", "run", "--listen", address, "--on-demand"),
            start(folder / "a", "node", "run"),
        ]
        try:
            time.sleep(3)
            before = usage(resting[1])[1]
            time.sleep(20)
            (hub_memory, _), (memory, after) = map(usage, resting)
            warm = median(timed("-C", folder / "a", "status") for _ in range(9))
            late = f"late-{rounds}"
            catch_up = timed(
                "-C", folder / late, "node", "run", "--join", member(late, 9), "--rounds", rounds
            )
            run("-C", hub, "aggregator", "revoke", "--team", late)
        finally:
            for process in resting:
                process.terminate()
                process.wait()
        held = run("-C", hub, "status")["adaptations"]
        print(
            f"| {rounds} | {held} | {cold:.0f} | {warm:.0f} | {catch_up:.0f} | {memory:.0f} | {hub_memory:.0f} | {(after - before) * 5:.2f} |",
            flush=True,
        )


PARTS = {
    "gepa": against_gepa.report,
    "waiting": waiting,
    "flower": against_flower.report,
    "scale": scale,
    "growth": growth,
    "age": age,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        print(f"\n## {part}\n", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch))
