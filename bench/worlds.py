"""The `costly` and `lifelike` worlds of sim/src/workload/costly.rs, and GEPA in them."""

import hashlib
import itertools
import math
import random
from dataclasses import dataclass
from statistics import mean
from typing import Any

import gepa

PITFALLS = (0.35, 0.22, 0.15, 0.12, 0.09, 0.07)
Candidate = dict[str, str]


@dataclass
class World:
    """A harness is a list of rules, or in the lifelike world one piece of advice for each pitfall."""

    seed: int
    lifelike: bool

    def draw(self, *words: str) -> float:
        digest = hashlib.sha256("|".join((str(self.seed), *words)).encode()).digest()
        return (int.from_bytes(digest[:6], "big") + 0.5) / 2**48

    def pitfall(self, name: str) -> int:
        lot = self.draw("pitfall", name)
        return next((at for at, end in enumerate(itertools.accumulate(PITFALLS)) if lot < end), 0)

    def blind_effect(self, rule: str, task: str) -> float:
        lot = self.draw("sign", rule)
        sign = 1 if lot < 0.2 else -1 if lot < 0.4 else 0
        return 1.6 * sign if sign and self.draw("reach", rule, task) < 0.4 else 0.0

    def lifelike_effect(self, lines: list[str], task: str) -> float:
        advice = {about: text for about, text in enumerate(lines) if text != "none"}
        pitfall, team, effect = self.pitfall(task), task.split()[0], -0.2
        for about, text in advice.items():
            quality = self.draw("quality", text)
            effect -= 0.03 + 1.2 * (quality > 0.8 and self.draw("reach", text, task) < 0.4)
            effect -= self.draw("suits", text, team) <= 0.05 and not text.startswith(f"{team}/")
            if about == pitfall:
                others = (other for at, other in advice.items() if at != about)
                effect += 2.5 * (quality < 0.4)
                effect -= sum(self.draw("clash", *sorted((text, other))) < 0.1 for other in others)
        return effect

    def start(self) -> Candidate:
        return {"rules": " ".join(["none"] * len(PITFALLS)) if self.lifelike else ""}

    def chance(self, candidate: Candidate, task: str) -> float:
        lines = candidate["rules"].split()
        if self.lifelike:
            effect = self.lifelike_effect(lines, task)
        else:
            effect = sum(self.blind_effect(rule, task) for rule in lines)
        normal = math.sqrt(-2 * math.log(self.draw("a", task))) * math.cos(math.tau * self.draw("b", task))
        return 1 / (1 + math.exp(0.4 - 1.2 * normal - effect))

    def truth(self, candidate: Candidate, teams: int) -> float:
        future = (f"team-{team + 1} future {at}" for team in range(teams) for at in range(1000))
        return mean(self.chance(candidate, task) for task in future)


class Adapter:
    def __init__(self, world: World) -> None:
        self.world, self.luck = world, random.Random(world.seed)
        self.proposals = self.rollouts = 0

    def evaluate(self, batch: list[str], candidate: Candidate, capture_traces: bool = False) -> Any:
        self.rollouts += len(batch)
        scores = [float(self.luck.random() < self.world.chance(candidate, task)) for task in batch]
        traces = list(zip(batch, scores)) if capture_traces else None
        return gepa.EvaluationBatch(outputs=scores, scores=scores, trajectories=traces)

    def make_reflective_dataset(self, candidate: Candidate, eval_batch: Any, components_to_update: list[str]) -> Any:
        return {"rules": [{"task": task} for task, score in eval_batch.trajectories if score < 1]}

    def propose_new_texts(self, candidate: Candidate, reflective_dataset: Any, components_to_update: list[str]) -> Any:
        task, lines = self.luck.choice(reflective_dataset["rules"])["task"], candidate["rules"].split()
        name = f"{task.split()[0]}/{self.proposals}"
        self.proposals += 1
        if self.world.lifelike:
            # A trace points to the real pitfall seven times in ten.
            lines[self.world.pitfall(task if self.luck.random() < 0.7 else str(self.luck.random()))] = name
        else:
            lines.append(name)
        return {"rules": " ".join(lines)}


class Quiet:
    def log(self, message: str) -> None:
        pass


def optimise(world: World, teams: int, budget: int, minibatch: int, validation: int) -> tuple[float, int, int]:
    """GEPA's true gain, proposals and rollouts. It has every task, and keeps none for a verdict."""
    tasks = [f"team-{team + 1} task {at}" for at in range(60) for team in range(teams)]
    adapter = Adapter(world)
    result = gepa.optimize(
        world.start(),
        tasks[validation:],
        tasks[:validation],
        adapter=adapter,
        reflection_minibatch_size=minibatch,
        max_metric_calls=budget,
        track_best_outputs=False,
        logger=Quiet(),
        seed=world.seed,
    )
    if adapter.proposals == 0:
        raise SystemExit("GEPA made no proposal, so the adapter is broken")
    gain = world.truth(result.best_candidate, teams) - world.truth(world.start(), teams)
    return gain, adapter.proposals, adapter.rollouts
