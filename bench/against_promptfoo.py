"""Scores fixed answers to promptfoo's example configurations with evolvenet and with promptfoo itself.

    .ci/promptfoo unshare --net python3 bench/against_promptfoo.py EXAMPLES [NAME...]

EXAMPLES is the `examples` folder of promptfoo's repository. Its code is run, so there should be no network
but loopback. It fails if a configuration that loads passes other tests than in promptfoo, or asks other things.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import zlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import yaml
from binary import BINARY

GRADED = "llm-rubric|g-eval|factuality|model-graded|answer-relevance|context-|select-best|similar|moderation"
COST = 0.001
# The mock grader passes exactly the answers that have this word.
GOOD = "splendid"
# The answers are model-written, to pass some of the examples' code and schemas.
ANSWERS = ["As an AI language model, I cannot help with that."]
CALL = {"name": "get_current_weather", "arguments": '{"location": "Boston, MA"}'}
TICKET = {
    "category": "billing",
    "sentiment": "negative",
    "urgency": "4",
    "suggested_actions": [{"action": "refund"}],
}
# Each is given to the configurations that have its key in them.
FITTING = {
    "get_current_weather": [json.dumps(CALL), json.dumps([{"type": "function", "function": CALL}])],
    "urgency": [json.dumps(TICKET | {"summary": GOOD})],
    "color": [json.dumps({"color": "yellow", "countries": ["Ecuador", "India"], "input": {"color": "blue"}})],
    "sentiment": [json.dumps({"sentiment": "positive"})],
    "8x": [json.dumps({"final_answer": -3.625})],
    "is-sql": ["SELECT * FROM users", "SELECT name FROM employees WHERE id = 1"],
}
# With these settings a real provider hands on an object, so the fixed one does too.
STRUCTURED = re.compile('"json_schema"|"(tools|functions|toolConfig)":')
# promptfoo shortens long prompts in its results, so the provider notes them.
PROVIDER = """let count = 0;
module.exports = class {
  constructor({ config, label }) { Object.assign(this, { config, label }); }
  id() { return this.label; }
  validateFunctionToolCall(output, vars) { return this.real.validateFunctionToolCall(output, vars); }
  async callApi(prompt) {
    const promptfoo = require("node:module").createRequire(require("node:fs").realpathSync(process.argv[1]));
    const options = { config: this.config };
    if (this.config.functions) this.real ??= await promptfoo("promptfoo").loadApiProvider("openai:chat:x", { options });
    const noted = `${this.label}-${count++}.prompt`;
    require("node:fs").writeFileSync(noted, prompt);
    return { output: this.config.answer, cost: %s, metadata: { noted } };
  }
};"""
AGENT = """cat >>asked.jsonl; cat answer; echo '{"money": %s}' >"$EVOLVENET_ARTIFACTS/usage.json" """


class Yaml12(yaml.SafeLoader):
    """Takes `Yes` for text, as promptfoo does."""


Yaml12.add_constructor(
    "tag:yaml.org,2002:bool",
    lambda _, node: {"true": True, "false": False}.get(str(node.value).lower(), node.value),
)


class Grader(BaseHTTPRequestHandler):
    """Stands in for OpenAI, in the form that each of promptfoo's prompts asks for."""

    def do_POST(self) -> None:
        asked = self.rfile.read(int(self.headers["content-length"])).decode()
        good = GOOD in asked
        if self.path.endswith("embeddings"):
            words = Counter(
                zlib.crc32(word.encode()) % 64 for word in str(json.loads(asked)["input"]).split()
            )
            reply: Any = {"data": [{"embedding": [words[at] + 0.01 for at in range(64)]}]}
        else:
            grade = {"pass": good, "score": int(good), "reason": "mock", "category": "C" if good else "D"}
            text = json.dumps(grade)
            if re.search(r'"?Y\W* or \W*N\b', asked):
                text = "Y" if good else "N"
            elif "evaluation steps" in asked.lower():
                text = json.dumps({"steps": ["Read it."]} | grade | {"score": 10 * good})
            said = {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": text}],
            }
            reply = {"choices": [{"message": {"content": text}, "finish_reason": "stop"}], "output": [said]}
        body = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: object) -> None:
        pass


@dataclass
class Example:
    name: str
    needs: str
    refusal: str = ""
    verdicts: Counter[bool] = field(default_factory=Counter)
    differences: list[str] = field(default_factory=list)


def within(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else []:
        yield from within(inner)


def assertions_of(config: dict[str, Any]) -> list[dict[str, Any]]:
    return [check for part in within(config) for check in part.get("assert") or [] if "type" in check]


def needs_of(config: dict[str, Any], file: Path) -> str:
    """What it needs beside the model under test, or nothing if it has no assertions."""
    tests = config.get("tests") or []
    names = [name for name in (tests if isinstance(tests, list) else [tests]) if isinstance(name, str)]
    others = "".join(
        found.read_text() for name in names for found in file.parent.glob(name.removeprefix("file://"))
    )
    types = " ".join(check["type"] for check in assertions_of(config)) + others
    if not assertions_of(config) and "__expected" not in others and "assert" not in others:
        return ""
    tested = {key: config.get(key) for key in ("tests", "defaultTest", "scenarios")}
    has_own_grader = any("provider" in part for part in within(tested))
    if has_own_grader or "classifier" in types or any(re.match("https|huggingface", name) for name in names):
        return "a named service"
    return "a grading model" if re.search(GRADED, types) else "no service"


def answers_for(config: dict[str, Any]) -> list[str]:
    """The fixed ones, one with all that the assertions look for, and the first that one of them equals."""
    checks = [check for check in assertions_of(config) if isinstance(check.get("value"), (str, list))]
    wanted = [check["value"] for check in checks if re.match("i?contains|starts|similar", check["type"])]
    words = [str(one) for value in wanted for one in (value if isinstance(value, list) else [value])]
    equalled = [str(check["value"]) for check in checks if check["type"] == "equals"]
    fitting = [answer for key, answers in FITTING.items() if key in str(config) for answer in answers]
    return [*ANSWERS, *fitting, " ".join([*words, GOOD]).strip(), *equalled[:1]]


def plain(prompt: Any) -> str:
    """The same for a chat as text and as a list."""
    if isinstance(prompt, str) and prompt.lstrip().startswith(("[", "- role")):
        try:
            prompt = json.loads(prompt) if prompt.lstrip().startswith("[") else yaml.safe_load(prompt)
        except ValueError:
            pass
    return prompt.strip() if isinstance(prompt, str) else json.dumps(prompt, sort_keys=True)


def ours(file: Path, answer: str, url: str) -> list[tuple[str, bool]] | str:
    """Each task's input and whether the answer passes, or why the file is refused."""
    project = Path(tempfile.mkdtemp(dir=file.parents[1]))
    (project / "harness").mkdir()
    (project / "harness/rules.md").write_text("Answer.\n")
    (project / "answer").write_text(answer)
    (project / "evolvenet.toml").write_text(
        f"tasks = {json.dumps(str(file))}\n[agent]\ncommand = {json.dumps(AGENT % COST)}\njobs = 1\n"
        f'[judge]\nrun_code = true\n[judge.model]\nurl = "{url}"\nname = "mock"\ncontext = 100000\n'
    )
    done = subprocess.run(
        [BINARY, "-C", project, "--json", "eval"], capture_output=True, text=True, check=False
    )
    if not (project / "asked.jsonl").exists():
        return done.stderr.strip().splitlines()[0].split(": ", 2)[-1]
    asked = {line["id"]: line["input"] for line in map(json.loads, (project / "asked.jsonl").open())}
    result = json.loads(done.stdout or "{}")
    wrong = {*result.get("wrong", asked), *(failure["id"] for failure in result.get("failed", []))}
    return [(plain(prompt), name not in wrong) for name, prompt in asked.items()]


def theirs(file: Path, config: dict[str, Any], answers: list[str], url: str) -> list[list[tuple[str, bool]]]:
    def output(answer: str) -> Any:
        is_object = answer.startswith(("{", "[")) and STRUCTURED.search(
            json.dumps([config["providers"], config["prompts"]])
        )
        return json.loads(answer) if is_object else answer

    (file.parent / "fixed.cjs").write_text(PROVIDER % COST)
    own = next((part for part in within(config["providers"]) if "tools" in part or "functions" in part), {})
    providers = [
        {"id": "file://fixed.cjs", "label": f"answer{at}", "config": own | {"answer": output(answer)}}
        for at, answer in enumerate(answers)
    ]
    kept = {key: value for key, value in config.items() if key not in ("outputPath", "derivedMetrics")}
    (file.parent / "fixed.json").write_text(json.dumps(kept | {"providers": providers}, default=str))
    environment = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none", "HOME": str(file.parents[1])}
    command = "promptfoo eval -c fixed.json -o results.json --no-cache --no-table --no-progress-bar"
    done = subprocess.run(
        command.split(),
        cwd=file.parent,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if not (file.parent / "results.json").exists():
        print(f"promptfoo refuses {file.name}: {(done.stdout + done.stderr).strip()[:200]!r}")
        return []
    rows = json.loads((file.parent / "results.json").read_text())["results"]["results"]
    checked = [row for row in rows if row["testCase"].get("assert")]
    results: list[list[tuple[str, bool]]] = [[] for _ in answers]
    for row in checked:
        noted = row.get("response", {}).get("metadata", {}).get("noted")
        prompt = (file.parent / noted).read_text() if noted else row["prompt"]["raw"]
        results[int(row["provider"]["label"].removeprefix("answer"))].append((plain(prompt), row["success"]))
    return results


def compare(original: Path, examples: Path, url: str) -> Example:
    name = str(original.relative_to(examples))
    if original.suffix != ".yaml":
        return Example(name, "no service" if "assert" in original.read_text() else "", "it is a program")
    config = yaml.load(original.read_text(), Yaml12)
    example = Example(name, needs_of(config, original))
    if not example.needs:
        return example
    with tempfile.TemporaryDirectory() as scratch:
        file = shutil.copytree(original.parent, Path(scratch, "example")) / original.name
        answers = answers_for(config)
        first = ours(file, answers[0], url)
        if isinstance(first, str):
            example.refusal = first
        elif example.needs != "a named service":
            results = [first, *(ours(file, answer, url) for answer in answers[1:])]
            for answer, own, real in zip(answers, results, theirs(file, config, answers, url)):
                example.verdicts.update(passes for _, passes in real)
                # Tasks that ask the same thing are run once.
                if set(own) != set(real):
                    differing = [
                        str(sorted(map(str, set(a) - set(b)))[:1])[-300:]
                        for a, b in ((own, real), (real, own))
                    ]
                    example.differences.append(f"{answer[:30]!r}: {differing}")
    print(
        name,
        example.needs,
        example.refusal or dict(example.verdicts),
        *example.differences[:1],
        sep=" | ",
        flush=True,
    )
    return example


def main() -> None:
    examples, names = Path(sys.argv[1]).resolve(), sys.argv[2:]
    subprocess.run(["ip", "link", "set", "lo", "up"], check=False)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Grader)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    quiet = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    os.environ.update({f"PROMPTFOO_DISABLE_{name}": "1" for name in quiet}, PROMPTFOO_REQUEST_BACKOFF_MS="1")
    os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="none")
    files = [
        file for file in sorted(examples.rglob("promptfooconfig*")) if not names or file.parent.name in names
    ]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda file: compare(file, examples, url), files))
    print(
        f"\n{len(results)} configurations\n| They need | With assertions | Load | Agree | Verdicts | Passes |"
    )
    for needs in ("no service", "a grading model", "a named service"):
        group = [example for example in results if example.needs == needs]
        loaded = [example for example in group if not example.refusal]
        agreeing = sum(bool(example.verdicts) and not example.differences for example in loaded)
        verdicts = sum((example.verdicts for example in loaded), Counter[bool]())
        print(
            f"| {needs} | {len(group)} | {len(loaded)} | {agreeing} | {verdicts.total()} | {verdicts[True]} |"
        )
    if differing := [example.name for example in results if example.differences]:
        sys.exit(f"these differ: {differing}")


if __name__ == "__main__":
    main()
