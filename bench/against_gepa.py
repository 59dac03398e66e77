"""GEPA on the pooled tasks of `clinc`, with the `router` agent and the `keywords` rule in Python."""

import itertools
import json
import math
import re
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean
from typing import Any

import gepa
from binary import ROOT, run, simulate
from matplotlib.figure import Figure

SEEDS = (1, 2, 3)
BUDGET = 60_000
ROUNDS = 10
# The size of a minibatch, and of the validation set.
SETTINGS = [(100, 200), (500, 200), (500, 1000), (1000, 200), (2000, 200), (2000, 1000), (5000, 200)]

Task = dict[str, Any]
Candidate = dict[str, str]
Curve = list[tuple[int, float]]


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def answers(candidate: Candidate, tasks: list[Task]) -> list[str]:
    cards: dict[str, list[str]] = json.loads(candidate["cards"])
    average = mean(map(len, cards.values()))
    postings = defaultdict(list)
    for tool, card in cards.items():
        for word, count in Counter(card).items():
            postings[word].append((tool, count * 2.2 / (count + 1.2 * (0.25 + 0.75 * len(card) / average))))
    picked = []
    for task in tasks:
        scores: dict[str, float] = defaultdict(float)
        for word in words(task["input"]):
            having = postings.get(word, [])
            rarity = math.log(1 + (len(cards) - len(having) + 0.5) / (len(having) + 0.5))
            for tool, weight in having:
                scores[tool] += rarity * weight
        picked.append(min(scores, key=lambda tool: (-scores[tool], tool + ".md"), default=""))
    return picked


class Adapter:
    def __init__(self) -> None:
        self.seen: dict[str, Counter[str]] = defaultdict(Counter)

    def evaluate(self, batch: list[Task], candidate: Candidate, capture_traces: bool = False) -> Any:
        outputs = answers(candidate, batch)
        scores = [float(output == task["expected"]) for output, task in zip(outputs, batch)]
        traces = [{**task, "score": score} for task, score in zip(batch, scores)] if capture_traces else None
        return gepa.EvaluationBatch(outputs=outputs, scores=scores, trajectories=traces)

    def make_reflective_dataset(
        self, candidate: Candidate, eval_batch: Any, components_to_update: list[str]
    ) -> Any:
        return {"cards": eval_batch.trajectories}

    def propose_new_texts(
        self, candidate: Candidate, reflective_dataset: Any, components_to_update: list[str]
    ) -> Candidate:
        cards, episodes = json.loads(candidate["cards"]), reflective_dataset["cards"]
        for episode in episodes:
            for word in set(words(episode["input"])):
                self.seen[word][episode["expected"]] += 1
        for miss in (episode for episode in episodes if episode["score"] < 1):
            tool = miss["expected"]
            new = set(words(miss["input"])) - set(cards[tool])
            ranked = sorted(
                (-self.seen[word][tool] / self.seen[word].total(), -self.seen[word][tool], word)
                for word in new
            )
            cards[tool] += [word for _, _, word in ranked[:3]]
        return {"cards": json.dumps(cards)}


class Quiet:
    def log(self, message: str) -> None:
        pass


def optimise(tasks: list[Task], minibatch: int, validation: int, seed: int) -> Curve:
    """The held-out score of the candidate that GEPA would return, after each number of rollouts."""
    train, hidden, held_out = (
        [task for task in tasks if task["split"] == split] for split in ("train", "val", "test")
    )
    start = {
        "cards": json.dumps({tool: words(tool) for tool in sorted({task["expected"] for task in tasks})})
    }
    result = gepa.optimize(
        start,
        train,
        hidden[:: len(hidden) // validation],
        adapter=Adapter(),
        reflection_minibatch_size=minibatch,
        max_metric_calls=BUDGET,
        cache_evaluation=True,
        track_best_outputs=False,
        logger=Quiet(),
        seed=seed,
    )
    curve, best = [], -1.0
    for candidate, score, spent in zip(
        result.candidates, result.val_aggregate_scores, result.discovery_eval_counts
    ):
        if score > best:
            best = score
            teams = defaultdict(list)
            for output, task in zip(answers(candidate, held_out), held_out):
                teams[task["tags"]["team"]].append(output == task["expected"])
            curve.append((spent + validation if spent else 0, mean(map(mean, teams.values()))))
    return curve


def averaged(curves: list[Curve]) -> Curve:
    steps = sorted({spent for spent, _ in itertools.chain(*curves) if spent <= BUDGET})
    return [
        (step, mean([score for spent, score in curve if spent <= step][-1] for curve in curves))
        for step in steps
    ]


def report(folder: Path) -> None:
    pools = []
    for seed in SEEDS:
        run("sim", "clinc", "--seed", seed, "--tasks", folder / "tasks.jsonl")
        pools.append([json.loads(line) for line in (folder / "tasks.jsonl").read_text().splitlines()])
    ours = simulate(
        "clinc", "--seeds", len(SEEDS), "--rounds", ROUNDS, "--strategy", "scoped", "--strategy", "union"
    )
    # The same 500 visible tasks for each team, in two batches and not five.
    larger = (ROOT / "scenarios/clinc.toml").read_text().replace(
        "rounds = 5", "rounds = 2"
    ) + "[draw]\nvisible = 250\n"
    (folder / "larger.toml").write_text(larger)
    ours |= {
        "scoped, batches of 250": simulate(
            folder / "larger.toml", "--seeds", len(SEEDS), "--rounds", 7, "--strategy", "scoped"
        )["scoped"]
    }
    figure = Figure(figsize=(8, 4.6), layout="tight")
    plot = figure.subplots()
    print("| GEPA's minibatch | Validation tasks | Best held-out score | Rollouts to it |\n|---|---|---|---|")
    for minibatch, validation in SETTINGS:
        curve = averaged([optimise(pool, minibatch, validation, seed) for seed, pool in zip(SEEDS, pools)])
        if abs(curve[0][1] - ours["scoped"]["rounds"][0]["held_out"]) > 0.002:
            raise SystemExit(
                "the agent in Python does not score the starting harness as the built-in one does"
            )
        spent, best = max(curve, key=lambda point: point[1])
        print(f"| {minibatch} | {validation} | {best * 100:.1f} | {spent} |", flush=True)
        plot.plot(*zip(*curve), drawstyle="steps-post", linewidth=1, label=f"GEPA {minibatch}, {validation}")
    print("\n| Strategy | Round | Held-out score | Rollouts | On the busiest node |\n|---|---|---|---|---|")
    for name, style in (("scoped, batches of 250", "ko-"), ("scoped", "ks--"), ("union", "k.:")):
        rounds = ours[name]["rounds"]
        plot.plot(
            [at["rollouts"] for at in rounds],
            [at["held_out"] for at in rounds],
            style,
            label=f"evolvenet {name}",
        )
        for at in rounds[1:]:
            print(
                f"| {name} | {at['round']} | {at['held_out'] * 100:.1f} | {at['rollouts']} | {at['busiest']} |"
            )
    plot.set(xlabel="rollouts in all", ylabel="held-out score")
    plot.legend(ncols=2, fontsize=9)
    figure.savefig(ROOT / "docs/images/gepa.png", dpi=100)
