"""`optimize` and `evaluate`, with functions of this process."""

import asyncio
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import evolvenet
from rig import HARNESS, TASKS, InFolder, agent, evolver, wait_for

INTERRUPTED = """import evolvenet, pathlib, threading
from rig import *
def slow(task, harness):
    with open("calls", "a") as calls:
        calls.write(".")
    if pathlib.Path("calls").stat().st_size > 10 and not pathlib.Path("go").exists():
        threading.Event().wait()
    return agent(task, harness)
result = evolvenet.optimize(HARNESS, TASKS, agent=slow, evolver=evolver, project="kept")
print(result.verdict, result.cost.rollouts)
"""


class Functions(InFolder):
    def test_a_result_has_the_verdict_the_estimates_and_the_cost(self) -> None:
        async def priced(task: Any, harness: Any) -> evolvenet.Answer:
            await asyncio.sleep(0)
            return evolvenet.Answer({"word": agent(task, harness)}, money=0.5)

        def propose(brief: Any, harness: Any) -> evolvenet.Proposal:
            self.assertEqual(brief["failures"][0]["feedback"], "not yes")
            return evolvenet.Proposal({"rules.md": evolver(brief, harness)["rules.md"] + "<b>\n"}, "learnt")

        def judge(task: Any, answer: Any) -> tuple[bool, str]:
            return answer["word"] == task["expected"], "not yes"

        result = evolvenet.optimize(
            HARNESS, TASKS, agent=priced, judge=judge, evolver=propose, jobs=4, quiet=True
        )
        self.assertEqual((result.verdict, result.harness), ("gain", {"rules.md": "# Rules\nant\nbee\n<b>\n"}))
        [adopted] = result.adaptations
        self.assertEqual((adopted.state, adopted.why, adopted.estimate.mean), ("in-use", "learnt", 1))
        self.assertEqual((result.cost.money, result.held_out.after), (result.cost.rollouts / 2, 1))
        self.assertIn("+&lt;b&gt;", result._repr_html_())

    def test_an_exception_or_a_timeout_is_one_tasks_error(self) -> None:
        def troubled(task: Any, _: Any) -> Any:
            if task["input"] == "ant 2":
                threading.Event().wait()
            return {"ant 1": lambda: 1 / 0, "ant 3": sys.exit, "ant 4": lambda: None}.get(
                task["input"], lambda: "yes"
            )()

        scored = evolvenet.evaluate(HARNESS, TASKS, agent=troubled, timeout=2, jobs=3)
        self.assertEqual((scored.score, sorted(scored.errors)), (1, ["task-2", "task-3", "task-4", "task-5"]))
        self.assertRegex(scored.errors["task-2"], r"(?s)ZeroDivisionError.*test_functions\.py.*in troubled")
        self.assertNotIn("runner", scored.errors["task-2"])

    def test_held_out_tasks_that_raise_are_counted(self) -> None:
        def fragile(task: Any, harness: Any) -> str:
            assert int(task["input"].split()[1]) % 4
            return agent(task, harness)

        result = evolvenet.optimize(HARNESS, TASKS, agent=fragile, evolver=evolver, quiet=True)
        self.assertGreater(result.held_out.errors, 0)
        self.assertIn("an error on some hidden tasks", result.stopped)
        self.assertEqual(result.held_out.tasks + result.held_out.errors, 12)
        self.assertRegex(repr(result), rf"left out +{result.held_out.errors} held-out task")

    def test_a_mistake_is_raised_with_its_fix(self) -> None:
        self.write({"mine/tasks.jsonl": "mine"})
        for arguments, words in (
            ({"evolver": "reflct"}, "did you mean `reflect`"),
            ({"evolver": evolver, "judge": lambda *_: 7}, "returned 7"),
            ({"evolver": evolver, "project": "mine"}, "exists already"),
            ({}, "there is no evolver"),
        ):
            with self.subTest(words), self.assertRaisesRegex(evolvenet.Error, words):
                evolvenet.optimize(HARNESS, TASKS, agent=agent, quiet=True, **arguments)
        self.assertEqual(Path("mine/tasks.jsonl").read_text(), "mine")

    def test_the_cache_goes_by_a_closures_code_and_values_but_not_its_state(self) -> None:
        def answering(word: str) -> Any:
            calls, seen = 0, []

            def closure(task: Any, _: Any) -> str:
                nonlocal calls
                calls += 1
                seen.append(task)
                return word

            return closure

        first = answering("yes")
        runs = [
            evolvenet.evaluate(HARNESS, TASKS, agent=one, project="kept")
            for one in (first, first, answering("no"))
        ]
        self.assertEqual([(run.rollouts, run.score) for run in runs], [(40, 1), (0, 1), (40, 0)])

    def test_the_cache_goes_by_the_settings_of_objects(self) -> None:
        class Bot:
            def __init__(self) -> None:
                self.settings, self.calls = SimpleNamespace(body={"temperature": 0}), 0

            def answer(self, *_: Any) -> str:
                self.calls += 1
                return "yes" if self.settings.body["temperature"] else "no"

        def scored(**more: Any) -> tuple[int, float]:
            done = evolvenet.evaluate(HARNESS, TASKS, agent=bot.answer, project="kept", **more)
            return done.cached, done.score

        bot = Bot()
        self.assertEqual([scored(), scored()], [(0, 0), (40, 0)])
        bot.settings.body["temperature"] = 1
        self.assertEqual([scored(), scored(version="1")], [(0, 1), (0, 1)])
        bot.calls = -1
        self.assertEqual(scored(version="1"), (40, 1))

    def test_a_project_loses_nothing_and_evaluate_scores_what_it_is_given(self) -> None:
        def optimize(harness: Any, tasks: Any) -> evolvenet.Result:
            return evolvenet.optimize(
                harness,
                tasks,
                agent=lambda *given: agent(*given),
                evolver=evolver,
                project="kept",
                quiet=True,
            )

        first, second = optimize(HARNESS, TASKS), optimize(HARNESS, TASKS)
        self.assertEqual((first.verdict, first.warnings, second.verdict), ("gain", [], "no-gain"))
        self.assertIn("went on from version 1", second.warnings[0])
        self.command("-C kept report --out page.html")
        self.assertIn('"verdict":"gain', Path("kept/page.html").read_text())
        self.assertIn("only the Python program", self.command("-C kept eval", 2)["error"])
        self.assertEqual(evolvenet.evaluate(HARNESS, TASKS[:2], agent=agent, project="kept").score, 0)
        edited = Path("kept/tasks.jsonl").read_text() + '{"input": "cat 1", "expected": "yes"}\n'
        self.write({"kept/tasks.jsonl": edited, "kept/harness/notes.md": "Mine."})
        optimize(HARNESS | {"more.md": "More."}, TASKS)
        self.assertRaisesRegex(evolvenet.Error, "not as this package left it", optimize, HARNESS, TASKS[1:])
        self.assertEqual(
            [Path("kept", name).read_text() for name in ("tasks.jsonl", "harness/notes.md")],
            [edited, "Mine."],
        )

    def test_an_edit_that_is_refused_says_why(self) -> None:
        result = evolvenet.optimize(
            HARNESS | {"a.json": "{}"}, TASKS, agent=agent, evolver=lambda *_: {"a.json": "[]"}, quiet=True
        )
        self.assertIn("not learnable", result.adaptations[0].reason)

    def test_ctrl_c_stops_and_the_project_resumes_and_works_as_a_node(self) -> None:
        self.write({"script.py": INTERRUPTED})
        with subprocess.Popen([sys.executable, "script.py"], stderr=subprocess.PIPE, text=True) as script:
            wait_for(lambda: Path("calls").exists() and Path("calls").stat().st_size > 10)
            script.send_signal(signal.SIGINT)
            self.assertIn("KeyboardInterrupt", script.communicate()[1])
        self.assertFalse(self.command("-C kept status")["running"])
        Path("go").touch()
        verdict, rollouts = subprocess.check_output([sys.executable, "script.py"], text=True).split()
        self.assertEqual((verdict, int(rollouts)), ("gain", Path("calls").stat().st_size))

        self.write({"hub/base/rules.md": "# Rules\n"})
        self.command("-C hub aggregator init --harness base")
        invite = self.command("-C hub aggregator invite --team one --addr 127.0.0.1:7401")["invite"]
        hub = [
            "evolvenet",
            "-C",
            "hub",
            "aggregator",
            "run",
            "--listen=127.0.0.1:7401",
            "--quorum=1",
            "--rounds=1",
        ]
        with subprocess.Popen(hub, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL):
            harness = evolvenet.run_node(
                "kept", agent=agent, evolver=evolver, join=invite, rounds=1, quiet=True
            )
        self.assertEqual(harness, {"rules.md": "# Rules\nant\nbee\n"})
        self.assertIn("+ant", self.command("-C hub diff")["diff"])
        # These two can be imported, so the command can use them too.
        self.assertEqual(self.command("-C kept eval")["score"], 1)
