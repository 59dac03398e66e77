"""Improves the instructions of a DSPy program: `python dspy_program.py openai/gpt-5-mini tickets.jsonl`.

The tasks have `input` and `expected`, as those that `evolvenet init` writes do.
"""

import sys
from collections.abc import Mapping
from typing import Any

import dspy
import evolvenet


def improve(program: Any, model: Any, tasks: Any) -> evolvenet.Result:
    """Each predictor's instructions are one part of the harness."""

    def agent(task: dict[str, Any], harness: Mapping[str, str]) -> str:
        copy = program.deepcopy()
        for name, predictor in copy.named_predictors():
            predictor.signature = predictor.signature.with_instructions(harness[name])
        with dspy.context(lm=model):
            return str(copy(ticket=task["input"]).team)

    seed = {name: predictor.signature.instructions for name, predictor in program.named_predictors()}
    return evolvenet.optimize(
        seed, tasks, agent=agent, evolver=evolvenet.rewrite_with(model), rollouts=300, jobs=4
    )


if __name__ == "__main__":
    result = improve(dspy.Predict("ticket -> team"), dspy.LM(sys.argv[1], cache=False), sys.argv[2])
    print(result, result.harness, sep="\n\n")
