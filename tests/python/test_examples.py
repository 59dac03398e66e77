"""The examples, and the real GEPA and DSPy, with scripted models. That proves that they fit, and no gain."""

import json
import re
import runpy
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import evolvenet
import nbclient
import nbformat
from rig import ROOT, TASKS, InFolder


class Examples(InFolder):
    def test_the_readmes_example_and_the_quickstart_get_a_verdict(self) -> None:
        block = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
        self.assertLessEqual(len(block[1].splitlines()), 20)
        for arguments in (["-c", block[1]], [ROOT / "examples/quickstart.py"]):
            self.assertRegex(
                subprocess.check_output([sys.executable, *arguments], text=True), r"verdict +gain"
            )

    def test_the_notebook_runs_and_shows_a_table(self) -> None:
        notebook = nbclient.execute(nbformat.read(ROOT / "examples/notebook.ipynb", 4), timeout=300)
        self.assertRegex(notebook.cells[3].outputs[-1].data["text/html"], r"(?s)<table>.*verdict.*effect")

    def test_a_gepa_adapter_is_the_agent(self) -> None:
        from gepa.adapters.default_adapter.default_adapter import DefaultAdapter

        def reflect(prompt: str) -> str:
            self.assertIn("The correct answer is 'yes'", prompt)
            return "<text>Agree.</text>"

        adapter = DefaultAdapter(lambda messages: "yes" if "Agree." in messages[0]["content"] else "no")
        items = [{"input": task["input"], "answer": "yes", "additional_context": {}} for task in TASKS]
        result = evolvenet.optimize(
            {"system_prompt": "Help."}, items, agent=adapter, evolver=evolvenet.rewrite_with(reflect)
        )
        self.assertEqual((result.verdict, result.harness), ("gain", {"system_prompt": "Agree."}))

        def propose(candidate: Any, records: Any, names: Any) -> Any:
            return {
                names[0]: "Agree."
                if records[names[0]][0]["Generated Outputs"] == "no"
                else candidate[names[0]]
            }

        adapter.propose_new_texts = propose
        self.assertEqual(evolvenet.optimize({"system_prompt": "Help."}, items, agent=adapter).verdict, "gain")

    def test_a_dspy_program_gets_new_instructions(self) -> None:
        import dspy

        class Scripted(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                asked = self.rfile.read(int(self.headers["content-length"])).decode()
                text = f"<team>{'yes' if 'Agree.' in asked else 'no'}</team>"
                part = {"type": "output_text", "text": "<text>Agree.</text>" if "<text>" in asked else text}
                message = {"type": "message", "role": "assistant", "content": [part]}
                self.send_response(200)
                self.send_header("content-type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps({"status": "completed", "output": [message]}).encode())

            def log_message(self, *_: Any) -> None:
                pass

        server = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), Scripted))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.shutdown)
        model = dspy.LM(
            "openai/mock", api_base=f"http://127.0.0.1:{server.server_port}/v1", api_key="dummy", cache=False
        )
        improve = runpy.run_path(str(ROOT / "examples/dspy_program.py"))["improve"]
        result = improve(dspy.Predict("ticket -> team"), model, TASKS)
        self.assertEqual((result.verdict, list(result.harness.values())), ("gain", ["Agree."]))
