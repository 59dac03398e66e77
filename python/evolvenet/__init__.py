"""Improves an agent's prompts and skills on your own tasks, and says whether that worked.

    result = evolvenet.optimize(harness, tasks, agent=agent, evolver=evolver, rollouts=300)
    result.verdict, result.harness

The loop runs in the `evolvenet` binary, which calls your functions in this process.
"""

from ._api import evaluate, optimize, run_node
from ._gepa import rewrite_with
from ._results import Adaptation, Cost, Estimate, Evaluation, HeldOut, Result
from ._values import Answer, Error, Proposal

__all__ = [
    "Adaptation",
    "Answer",
    "Cost",
    "Error",
    "Estimate",
    "Evaluation",
    "HeldOut",
    "Proposal",
    "Result",
    "evaluate",
    "optimize",
    "rewrite_with",
    "run_node",
]
