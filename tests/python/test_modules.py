"""`python = "module:function"` in a project."""

import os

from rig import InFolder

AGENT = """import os
def answer(task, harness):
    from helpers import words
    print("thinking", os.getpid())
    os.write(1, b"a library's noise")
    if task["input"] == "bee 7":
        os._exit(3)
    return words.WORD if task["input"].split()[0] in harness["rules.md"] else "no"
def judge(task, answer):
    return answer == task["expected"], task["trace"]
def evolve(brief, harness):
    assert "thinking" in brief["failures"][0]["feedback"]
    harness["rules.md"] += "bee\\n"
"""


class Modules(InFolder):
    def test_a_crash_loses_one_task_and_an_imported_file_is_part_of_the_key(self) -> None:
        tools = 'python = "own:answer"\njobs = 8\n[judge]\npython = "own:judge"\n[evolver]\npython = "own.py:evolve"'
        self.project(tools, {"own.py": AGENT, "helpers/words.py": "WORD = 'yes'\n", "unused.py": ""})
        first = self.command("eval")
        self.assertEqual(
            ([failure["id"] for failure in first["failed"]], first["score"]), (["task-28"], 20 / 39)
        )
        self.write({"unused.py": "changed = True"})
        self.assertEqual(self.command("eval")["rollouts"], 2)
        self.assertEqual(self.command("evolve")["verdict"], "gain")
        self.write({"helpers/words.py": "WORD = 'no'\n"})
        self.assertEqual(self.command("eval")["score"], 0)

    def test_a_mistake_in_the_module_names_the_key_and_the_line(self) -> None:
        self.project('python = "own:answer"', {"own.py": "\nimport absent\n"})
        self.assertRegex(
            self.command("check", 2)["error"], r'(?s)evolvenet\.toml:2.*absent.*own\.py", line 2'
        )
        self.project('command = "true"\n[judge]\npython = "own.judge"', {})
        self.assertIn("not of the form module:function", self.command("check", 2)["error"])

    def test_a_function_runs_in_the_sandbox(self) -> None:
        peek = "import os\nanswer = lambda _, harness: 'no' if os.path.getsize('tasks.jsonl') or not harness else 'yes'"
        self.project('python = "own:answer"\n[sandbox]', {"own.py": peek})
        self.command("set interpreter=/usr/bin/python3")
        self.assertEqual(self.command("eval")["score"], 1)
        self.assertGreater(os.path.getsize("tasks.jsonl"), 0)
