"""A verdict with no model. Put your own agent and evolver in their place."""

from typing import Any

import evolvenet

TEAMS = {"refund": "billing", "password": "accounts", "parcel": "shipping"}
tasks = [{"input": f"{word} {n}", "expected": team} for word, team in TEAMS.items() for n in range(20)]


def agent(task: dict[str, Any], harness: dict[str, str]) -> str:
    rules = dict(line.split(": ") for line in harness["rules.md"].splitlines())
    return rules.get(task["input"].split()[0], "unknown")


def evolver(brief: dict[str, Any], harness: dict[str, str]) -> dict[str, str]:
    lessons = {f"{miss['input'].split()[0]}: {miss['expected']}\n" for miss in brief["failures"]}
    return {"rules.md": harness["rules.md"] + "".join(sorted(lessons))}


print(
    evolvenet.optimize({"rules.md": "refund: billing\n"}, tasks, agent=agent, evolver=evolver, rollouts=300)
)
