"""The tables of docs/results.md on small, dishonest, drifting and late teams, and the ablation."""

import sys
from statistics import mean
from typing import Any

from binary import simulate


def scoped(*arguments: object) -> Any:
    return simulate(*arguments, "--seeds", 5, "--strategy", "scoped")["scoped"]


def cell(result: Any) -> str:
    return f"{result['held_out'] * 100:.1f} ({result['rollouts'] / 1000:.0f}k)"


def small() -> None:
    for name in ("small-teams", "placebo"):
        for strategy, result in simulate(
            name, "--seeds", 200, "--strategy", "local-only", "--strategy", "scoped"
        ).items():
            print(
                f"{name}, {strategy}: {cell(result)}; says gain in {mean(gain['low'] > 0 for gain in result['gains']):.1%}"
            )
            for edit, teams in result["adopted"].items():
                print(f"  {edit}: " + ", ".join(f"{share:.1%}" for share in teams.values()), flush=True)


def dishonest() -> None:
    print("the eight alone:", cell(scoped("liars", "--without", "misbehaving")))
    for name in ("liars", "wrong-labels"):
        print(f"{name}:", cell(scoped(name)), flush=True)


def change() -> None:
    print(
        "drift, earlier tasks lose:",
        {team: round(lost * 100, 1) for team, lost in scoped("drift")["forgetting"].items()},
    )
    late = scoped("late-joiner")
    gains = {team: score - late["rounds"][0]["teams"][team] for team, score in late["teams"].items()}
    print(
        f"the late joiner gains {gains.pop('clinc-10') * 100:.1f}, and the others {mean(gains.values()) * 100:.1f}",
        flush=True,
    )


def crowded() -> None:
    for without in ([], ["--without", "retirement"]):
        result = scoped("crowded", *without)
        course = [(at["round"], round(at["held_out"] * 100, 1)) for at in result["rounds"][::5]]
        print(
            "crowded",
            *without,
            cell(result),
            course,
            "largest:",
            max(at["bytes"] for at in result["rounds"]),
            flush=True,
        )


def ablation() -> None:
    for name, part in (
        ("clinc --mute", "narrowing"),
        ("interacting-pair", "narrowing"),
        ("clinc", "pooling"),
        ("capabilities", "capabilities"),
    ):
        print(
            f"{name}: {cell(scoped(*name.split()))}; without {part}: {cell(scoped(*name.split(), '--without', part))}",
            flush=True,
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, dishonest, change, crowded, ablation)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
