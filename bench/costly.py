"""The costly worlds of docs/results.md: 300 rollouts a team, beside GEPA.

    costly.py [--check] [PART...]     the parts are gains, placebo, private, slow and rival

With --check it fails if a figure misses its target.
"""

import math
import os
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev

from binary import ROOT, simulate

WORLDS = int(os.environ.get("EVOLVENET_SEEDS", "200"))
FIRST_SEED = int(os.environ.get("EVOLVENET_FIRST_SEED", "1"))
BUDGET = 300
# GEPA's minibatch and validation tasks, for one team and for five.
SETTINGS = {
    1: [(2, 10), (3, 5), (3, 10), (3, 20), (5, 10), (10, 20)],
    5: [(3, 15), (3, 30), (3, 60), (5, 30), (10, 30), (10, 60)],
}
missed: list[str] = []


@dataclass
class Measured:
    gains: list[float]
    proposals: float
    waves: int
    changed: float
    said_gain: float


def points(gains: list[float]) -> str:
    return f"{mean(gains):.1f} ± {1.96 * stdev(gains) / math.sqrt(len(gains)):.1f}"


def expect(holds: bool, target: str) -> None:
    if not holds:
        missed.append(target)


def measure(edits: str, teams: int, strategy: str, adopt: str = "confirmed") -> Measured:
    text = (ROOT / "scenarios/costly.toml").read_text().replace('"blind"', f'"{edits}"')
    text = f'adopt = "{adopt}"\n' + re.sub(r"teams = \d+", f"teams = {teams}", text)
    with tempfile.TemporaryDirectory() as folder:
        scenario = Path(folder) / "world.toml"
        scenario.write_text(text)
        worlds = WORLDS if teams == 1 else WORLDS // 2
        result = simulate(scenario, "--seed", FIRST_SEED, "--seeds", worlds, "--strategy", strategy)[strategy]
    return Measured(
        [gain["mean"] * 100 for gain in result["gains"]],
        result["proposals"] * teams,
        result["waves"],
        mean(count > 0 for count in result["teams_changed"]),
        result["said_gain"] if strategy == "local-only" else mean(g["low"] > 0 for g in result["gains"]),
    )


def gains() -> None:
    print("| World | Teams | `adopt` | True gain | Proposals | Most waves |\n|---|---|---|---|---|---|")
    for edits in ("blind", "lifelike"):
        for teams, adopt, floor in ((1, "confirmed", 16), (1, "likely", 21), (5, "confirmed", 40)):
            run = measure(edits, teams, "scoped" if teams > 1 else "local-only", adopt)
            print(f"| {edits} | {teams} | {adopt} | {points(run.gains)} | {run.proposals:.0f} | {run.waves} |")
            if edits == "blind":
                expect(mean(run.gains) >= floor, f"{floor} points for {teams} with {adopt}")
                expect(teams > 1 or run.waves <= 10, f"10 waves with {adopt}")


def placebo() -> None:
    print("| Edits | Teams | Harness changed | Verdict `gain` |\n|---|---|---|---|")
    for edits in ("placebo", "shuffling"):
        for teams in (1, 5):
            run = measure(edits, teams, "scoped" if teams > 1 else "local-only")
            said = f"{run.said_gain:.1%}" if teams == 1 else ""
            print(f"| {edits} | {teams} | {run.changed:.1%} | {said} |")
            expect(run.changed <= 0.12, f"12% changed by {edits} edits for {teams}")
            expect(teams > 1 or run.said_gain <= 0.05, f"5% said gain with {edits} edits")


def private() -> None:
    alone, together = (measure("private", 5, strategy).gains for strategy in ("local-only", "scoped"))
    change = [joined - apart for joined, apart in zip(together, alone)]
    print(f"Nothing to share: {points(alone)} alone, {points(together)} in a network: {points(change)}")
    expect(mean(change) >= -0.5, "half a point with nothing to share")


def slow() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scenario = Path(folder) / "slow.toml"
        scenario.write_text('rollout_time = "2m"\n' + (ROOT / "scenarios/costly.toml").read_text())
        results = [
            simulate(file, "--seeds", 2, "--strategy", "scoped")["scoped"] for file in (scenario, "costly")
        ]
    scores = [f"{result['held_out'] * 100:.1f}" for result in results]
    print(f"Five teams score {scores[0]} with rollouts of two minutes, and {scores[1]} with instant ones")
    expect(scores[0] == scores[1], "the same round with rollouts of two minutes")


def rival() -> None:
    from worlds import World, optimise

    print("| World | Teams | Minibatch, validation | GEPA's true gain | Proposals |\n|---|---|---|---|---|")
    for edits in ("blind", "lifelike"):
        worlds = [World(FIRST_SEED + at, edits == "lifelike") for at in range(WORLDS)]
        for teams, settings in SETTINGS.items():
            for setting in settings:
                runs = [optimise(world, teams, BUDGET * teams, *setting) for world in worlds]
                gain, proposals = points([run[0] * 100 for run in runs]), mean(run[1] for run in runs)
                print(f"| {edits} | {teams} | {setting[0]}, {setting[1]} | {gain} | {proposals:.0f} |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gains, placebo, private, slow, rival)}
    for chosen in [word for word in sys.argv[1:] if word != "--check"] or parts:
        parts[chosen]()
        print(flush=True)
    if missed and "--check" in sys.argv:
        sys.exit("missed: " + "; ".join(missed))
