"""A GEPA adapter as the agent and the judge, and a model that is a plain function as the evolver."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._values import Answer, Proposal
from .runner.roles import WAS_JSON, Json, called, plain

FAILURES_SHOWN = 8
LONGEST = 2000


def is_adapter(agent: Any) -> bool:
    return hasattr(agent, "evaluate") and hasattr(agent, "make_reflective_dataset")


def as_json(value: Any) -> Any:
    """An adapter's data may be of any class."""

    def lenient(odd: Any) -> Any:
        try:
            return plain(odd)
        except TypeError:
            return getattr(odd, "__dict__", None) or str(odd)

    return json.loads(json.dumps(value, default=lenient), parse_constant=str)


class Adapted:
    """Runs one item at a time. Its score and the adapter's records for reflection travel in the trace."""

    def __init__(self, adapter: Any, items: Iterable[Any], names: Iterable[str]) -> None:
        self.adapter, self.items, self.names = adapter, list(items), list(names)

    def dump_state(self) -> Any:
        """What the cache goes by. The items are the tasks' business."""
        return self.adapter, self.names

    def tasks(self) -> list[Json]:
        return [{"id": str(at), "input": as_json(item)} for at, item in enumerate(self.items)]

    def __call__(self, task: Json, harness: Mapping[str, str]) -> Answer:
        candidate = {name: harness[name] for name in self.names}
        batch = self.adapter.evaluate([self.items[int(task["id"])]], candidate, capture_traces=True)
        records = {name: self.records(candidate, batch, name) for name in self.names}
        output = batch.outputs[0]
        text = output if isinstance(output, str) else json.dumps(as_json(output), ensure_ascii=False)
        return Answer(
            text,
            json.dumps({"score": float(batch.scores[0])})
            + "\n"
            + json.dumps(records, ensure_ascii=False)
            + "\n",
        )

    def records(self, candidate: dict[str, str], batch: Any, name: str) -> Any:
        try:
            return as_json(self.adapter.make_reflective_dataset(candidate, batch, [name]).get(name, []))
        # Adapters raise a bare Exception for a component that an item did not use.
        except Exception as error:  # noqa: BLE001
            return [{"Feedback": f"the adapter gave no record: {error}"}]


def records_in(trace: str) -> Json:
    try:
        found = json.loads(trace.split("\n")[1])
    except (IndexError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def adapters_score(task: Json, _: Any) -> tuple[float, str]:
    trace = task["trace"].removeprefix(WAS_JSON)
    records = [record for all_of_one in records_in(trace).values() for record in all_of_one]
    feedback = dict.fromkeys(
        str(record.get("Feedback", "")) for record in records if isinstance(record, dict)
    )
    return json.loads(trace.partition("\n")[0])["score"], "\n".join(feedback)


def adapters_proposer(adapter: Any, names: list[str]) -> Callable[[Json, dict[str, str]], Any] | None:
    """Its `propose_new_texts`, if it has one, for one component after another."""
    if getattr(adapter, "propose_new_texts", None) is None:
        return None
    turns = iter(range(1 << 62))

    def propose(brief: Json, harness: dict[str, str]) -> Any:
        name = names[next(turns) % len(names)]
        records = [record for miss in brief["failures"] for record in records_in(miss["trace"]).get(name, [])]
        return (
            adapter.propose_new_texts({it: harness[it] for it in names}, {name: records}, [name])
            if records
            else {}
        )

    return propose


def rewrite_with(model: Callable[[str], Any]) -> Callable[[Json, dict[str, str]], Proposal]:
    """An evolver that has a model rewrite one part of the harness after another.

    `model` takes a prompt and returns text, as GEPA's `reflection_lm` does, and may be async.
    """
    turns = iter(range(1 << 62))

    def rewrite(brief: Json, harness: dict[str, str]) -> Proposal:
        names = [name for name in harness if not name.endswith((".toml", ".json", ".yaml", ".py", ".sh"))]
        if not brief["failures"] or not names:
            return Proposal({})
        name, shown = names[next(turns) % len(names)], ("input", "expected", "output", "feedback", "trace")
        failures = [
            {key: str(miss[key])[:LONGEST] for key in shown if miss[key]}
            for miss in brief["failures"][:FAILURES_SHOWN]
        ]
        tried = [one["diff"][:LONGEST] for one in [*brief["rejected"][-3:], *brief["open"][-5:]]]
        reply = called(
            model,
            f"An AI agent works from this text, which is called `{name}`:\n<text>\n{harness[name]}\n</text>\n\n"
            f"It failed at these tasks:\n{json.dumps(failures, indent=1, ensure_ascii=False)}\n\n"
            f"These changes have been tried, so make another:\n{json.dumps(tried, ensure_ascii=False)}\n\n"
            "Find the one cause that explains the most failures, and make a small change to the text that states a "
            "general rule. Keep the other lines as they are. Reply with the whole new text between <text> and </text>.",
        )
        reply = str(reply[0] if isinstance(reply, list) else reply)
        found = re.findall(r"<text>\n?((?:(?!<text>).)*?)\n?</text>", reply, re.DOTALL) or re.findall(
            r"```\w*\n(.*)\n```", reply, re.DOTALL
        )
        if not found:
            raise ValueError(f"the model's reply has no text between <text> and </text>: {reply[:200]!r}")
        return Proposal({name: found[-1]}, f"{name}, rewritten from its failures")

    return rewrite
