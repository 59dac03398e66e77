"""An agent: it answers by the first `word => answer` rule whose word is in the task."""

import json
import os
import sys
from pathlib import Path


def answer(question: str, rules: str) -> str:
    for line in rules.splitlines():
        word, arrow, reply = line.partition(" => ")
        if arrow and word in question.split():
            print(f"used the rule for {word}", file=sys.stderr)  # Standard error is the trace.
            return reply
    return "unknown"


if __name__ == "__main__":
    harness = Path(os.environ["EVOLVENET_HARNESS"])
    print(answer(json.load(sys.stdin)["input"], (harness / "rules.md").read_text()))
