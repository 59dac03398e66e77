"""What a rollout of an instant Python agent costs, beside GEPA's loop, and rollouts on a Ray cluster.

    unshare --net target/python/bin/python bench/python.py [overhead] [cluster]

It needs an environment with a release wheel of evolvenet, Ray and GEPA, such as that of `.ci/python`.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import Any

import evolvenet
from binary import run

ANSWER = "def answer(task, harness):\n    return 'yes' if task['input'] in harness['rules.md'] else 'no'\n"
ONCE = """import json, os, sys
from own import answer
print(answer(json.load(sys.stdin), {"rules.md": open(os.environ["EVOLVENET_HARNESS"] + "/rules.md").read()}))
"""
SLEEPING = """import time
def answer(task, harness):
    time.sleep(0.5)
    return "yes" if int(task["input"]) % 4 else "no"
"""
ROLLOUTS, JOBS, SLEEP = 2000, 64, 0.5


def tasks(count: int) -> list[dict[str, str]]:
    return [{"input": str(number), "expected": "yes"} for number in range(count)]


def timed(command: list[str], agent: str, files: dict[str, str], count: int) -> tuple[float, Any]:
    with tempfile.TemporaryDirectory() as project:
        Path(project, "harness").mkdir()
        settings = f"interpreter = {json.dumps(sys.executable)}\n[agent]\n{agent}\n"
        lines = "\n".join(map(json.dumps, tasks(count)))
        for name, text in (
            files | {"evolvenet.toml": settings, "harness/rules.md": "1\n", "tasks.jsonl": lines}
        ).items():
            Path(project, name).write_text(text)
        started = time.perf_counter()
        result = run("-C", project, *command)
        return time.perf_counter() - started, result


def in_this_process(count: int) -> float:
    def answer(task: dict[str, Any], harness: Mapping[str, str]) -> str:
        return "yes" if task["input"] in harness["rules.md"] else "no"

    started = time.perf_counter()
    evolvenet.evaluate({"rules.md": "1\n"}, tasks(count), agent=answer)
    return time.perf_counter() - started


def in_gepa(count: int) -> float:
    """Every proposal wins its minibatch, so most rollouts are in whole passes, which are GEPA's cheapest."""
    import gepa

    class Adapter:
        calls = 0

        def evaluate(self, batch: Any, candidate: Any, capture_traces: bool = False) -> Any:
            self.calls += len(batch)
            answers = ["yes" if task["input"] in candidate["rules"] else "no" for task in batch]
            scores = [len(candidate["rules"]) / 1000 for _ in batch]
            return gepa.EvaluationBatch(answers, scores, answers if capture_traces else None)

        def make_reflective_dataset(self, *_: Any) -> Any:
            return {"rules": [{}]}

        def propose_new_texts(self, candidate: Any, *_: Any) -> Any:
            return {"rules": candidate["rules"] + "x"}

    adapter, silent = Adapter(), type("Silent", (), {"log": lambda *_: None})()
    started = time.perf_counter()
    gepa.optimize({"rules": "1"}, tasks(200), adapter=adapter, max_metric_calls=count, logger=silent)
    return (time.perf_counter() - started) * count / adapter.calls


def overhead() -> None:
    files = {"own.py": ANSWER, "once.py": ONCE}
    ways: dict[str, Callable[[int], float]] = {
        "A process for each": lambda n: timed(["eval"], f'command = "{sys.executable} once.py"', files, n)[0],
        '`python = "own:answer"`': lambda n: timed(["eval"], 'python = "own:answer"', files, n)[0],
        "`evolvenet.evaluate`": in_this_process,
        "GEPA's loop": in_gepa,
    }
    print(f"| {ROLLOUTS} rollouts | Milliseconds for each, with the start |")
    for name, way in ways.items():
        print(f"| {name} | {median(way(ROLLOUTS) for _ in range(3)) / ROLLOUTS * 1000:.3f} |", flush=True)


def cluster() -> None:
    from ray.cluster_utils import Cluster

    nodes = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
    second = nodes.add_node(num_cpus=1)
    os.environ["RAY_ADDRESS"] = nodes.address
    agent, ideal = f'python = "own:answer"\nengine = "ray"\njobs = {JOBS}', ROLLOUTS / JOBS * SLEEP

    def report(name: str) -> Any:
        seconds, result = timed(["eval"], agent, {"own.py": SLEEPING}, ROLLOUTS)
        figures = {key: result[key] for key in ("score", "errors", "rollouts")}
        print(f"{name}: {seconds:.1f} s, {seconds / ideal:.2f} times the ideal; {figures}", flush=True)
        return result["wrong"]

    def kill(node: Any) -> None:
        threading.Timer(ideal / 2, nodes.remove_node, [node, False]).start()

    try:
        whole = [report("two nodes") for _ in range(3)]
        kill(second)
        print("the same tasks are wrong:", report("one node killed") == whole[0])
        kill(nodes.add_node(num_cpus=1))
        evolving = f'{agent}\n[evolver]\ncommand = "date +%N >> $EVOLVENET_HARNESS/rules.md"\n[budget]\nrollouts = 1000'
        counting = SLEEPING.replace(
            "    time.sleep", f"    open({(log := tempfile.mkstemp()[1])!r}, 'a').write('.')\n    time.sleep"
        )
        result = timed(["evolve"], evolving, {"own.py": counting}, ROLLOUTS)[1]
        print(
            f"`evolve` with 1000 rollouts and a node killed counts {result['rollouts']}; {os.path.getsize(log)} began"
        )
    finally:
        nodes.shutdown()


if __name__ == "__main__":
    subprocess.run(["ip", "link", "set", "lo", "up"], check=False)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    for chosen in sys.argv[1:] or ["overhead", "cluster"]:
        {"overhead": overhead, "cluster": cluster}[chosen]()
