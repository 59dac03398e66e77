"""Runs the routing scenarios on seeds 1 to 5, and prints the table of docs/results.md.

With --check it runs seed 1, and fails if `scoped` misses one of its floors.
"""

import itertools
import sys
from typing import Any

import binary

CHECKING = "--check" in sys.argv
SEEDS = 1 if CHECKING else 5
SETTINGS = ["clinc-hwu", "clinc-hwu --mute", "clinc", "clinc --mute"]

Strategies = dict[str, dict[str, Any]]


def simulate(setting: str, strategies: list[str]) -> Strategies:
    chosen = [word for name in strategies for word in ("--strategy", name)]
    results: Strategies = binary.simulate(*setting.split(), "--seed", 1, "--seeds", SEEDS, *chosen)
    return results


def check() -> None:
    for setting in SETTINGS[:2]:
        results = simulate(setting, ["local-only", "select-best", "union", "scoped"])
        score = {name: result["held_out"] for name, result in results.items()}
        floors = [0.53, score["local-only"] + 0.10, score["select-best"] + 0.10]
        if "--mute" in setting:
            floors.append(score["union"] + 0.05)
        print(setting, score)
        if score["scoped"] < max(floors):
            sys.exit(f"{setting}: scoped is below {max(floors):.3f}")


def cell(result: dict[str, Any]) -> str:
    margin = (result["high"] - result["low"]) * 50
    return f"{result['held_out'] * 100:.1f} ± {margin:.1f} ({result['rollouts'] / 1000:.0f}k)"


def worst_step(scoped: dict[str, Any]) -> float:
    rounds = [entry["teams"] for entry in scoped["rounds"]]
    steps = itertools.pairwise(rounds)
    return float(min(new[team] - old[team] for old, new in steps for team in old))


def worst_team(results: Strategies) -> float:
    shared, alone = results["scoped"]["teams"], results["local-only"]["teams"]
    return float(min(shared[team] - alone[team] for team in shared))


def table() -> None:
    columns = [simulate(setting, []) for setting in SETTINGS]
    rows = [["Strategy", *(f"`{setting}`" for setting in SETTINGS)], ["---"] * 5]
    rows += [[f"`{name}`", *(cell(column[name]) for column in columns)] for name in columns[0]]
    rows.append(
        ["`scoped`: worst team against its `local-only`"]
        + [f"{worst_team(column) * 100:+.1f}" for column in columns]
    )
    rows.append(
        ["`scoped`: worst change of a team in one round"]
        + [f"{worst_step(column['scoped']) * 100:+.1f}" for column in columns]
    )
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


if __name__ == "__main__":
    if CHECKING:
        check()
    else:
        table()
