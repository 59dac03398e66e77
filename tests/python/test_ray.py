"""Rollouts on a real Ray cluster of two nodes."""

import os
import subprocess
from pathlib import Path
from typing import Any

import evolvenet
import ray
from evolvenet.runner import cluster
from ray.cluster_utils import Cluster
from rig import HARNESS, TASKS, InFolder, evolver, wait_for

# Until the doomed node has a task, the other answers one in two seconds, so that it cannot take them all.
AGENT = """import pathlib, threading, time, ray
LOG, DOOMED, TURN = pathlib.Path(%r), %r, threading.Lock()
def answer(task, harness):
    from helper import word
    node = ray.get_runtime_context().get_node_id()
    with LOG.open("a") as log:
        log.write(node + "\\n")
    while node == DOOMED:
        time.sleep(1)
    with TURN:
        time.sleep(0 if DOOMED in LOG.read_text() else 2)
    return word(task, harness)
"""
HELPER = "word = lambda task, harness: 'yes' if task['input'][:3] in harness['rules.md'] else 'no'\n"


class Ray(InFolder):
    @classmethod
    def setUpClass(cls) -> None:
        cls.cluster = Cluster(
            initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False}
        )
        cls.addClassCleanup(cls.cluster.shutdown)
        os.environ["RAY_ADDRESS"] = cls.cluster.address

    def test_a_lost_node_costs_a_retry_and_changes_no_score(self) -> None:
        doomed, log = self.cluster.add_node(num_cpus=1), self.root / "log"
        files = {"own.py": AGENT % (str(log), doomed.node_id), "helper.py": HELPER}
        self.project('python = "own:answer"\nengine = "ray"\njobs = 8', files)
        with subprocess.Popen(["evolvenet", "eval"], stdout=subprocess.PIPE, text=True) as scoring:
            wait_for(lambda: log.exists() and doomed.node_id in log.read_text())
            self.cluster.remove_node(doomed, allow_graceful=False)
            self.assertIn("scores 0.500 on 40 tasks", scoring.communicate()[0])
        nodes = log.read_text().split()
        self.assertEqual(len(nodes), 40 + nodes.count(doomed.node_id))

    def test_every_node_gets_a_worker(self) -> None:
        added = [self.cluster.add_node(num_cpus=1) for _ in range(2)]
        self.addCleanup(lambda: [self.cluster.remove_node(node) for node in added])
        self.addCleanup(ray.shutdown)
        opening = {"ray": {"settings": {"address": None, "threads": None, "options": {}}, "jobs": 3}}
        # Placed at random, three workers would be on three nodes in two tries of nine.
        for _ in range(3):
            workers = cluster.Cluster(opening, lambda task, harness: "")
            here = [
                actor.__ray_call__.remote(lambda _: ray.get_runtime_context().get_node_id())
                for actor in workers.actors
            ]
            self.assertEqual(len(set(ray.get(here))), 3)
            workers.close()

    def test_a_command_runs_there_and_its_results_hold_here(self) -> None:
        script = 'grep -q "$(cut -d\\" -f8 | cut -c1-3)" "$EVOLVENET_HARNESS/rules.md" && echo yes; true\n'
        self.project('command = "sh agent.sh"\nengine = "ray"\njobs = 4', {"agent.sh": script})
        self.assertEqual(self.command("eval")["score"], 0.5)
        self.command("set agent.engine=null")
        self.assertEqual(self.command("eval")["rollouts"], 0)

    def test_a_closure_runs_there_and_its_exception_is_no_wrong_answer(self) -> None:
        self.addCleanup(ray.shutdown)
        here, log = os.getpid(), self.root / "log"

        async def closure(task: Any, harness: Any) -> str:
            with log.open("a") as calls:
                calls.write(".")
            assert os.getpid() != here and task["input"] != "ant 1"
            return "yes" if task["input"][:3] in harness["rules.md"] else "no"

        result = evolvenet.optimize(
            HARNESS, TASKS, agent=closure, evolver=evolver, engine="ray", jobs=4, rollouts=120
        )
        self.assertEqual((result.verdict, result.held_out.after), ("gain", 1))
        self.assertLessEqual(len(Path(log).read_text()), min(120, result.cost.rollouts))
