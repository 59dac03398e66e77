"""What `optimize` and `evaluate` return, and how it shows in a terminal and in a notebook."""

from dataclasses import dataclass
from html import escape
from typing import Literal

Row = tuple[str, ...]
WIDEST = 70


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def as_html(rows: list[Row], header: Row = ()) -> str:
    def row(cells: Row, tag: str) -> str:
        style = 'style="text-align: left; white-space: pre-wrap"'
        # A notebook would take the text between dollar signs for mathematics.
        texts = (escape(cell).replace("$", "<span>$</span>") for cell in cells)
        return "<tr>" + "".join(f"<{tag} {style}>{text}</{tag}>" for text in texts) + "</tr>"

    return (
        f"<table>{row(header, 'th') if header else ''}{''.join(row(cells, 'td') for cells in rows)}</table>"
    )


def as_text(rows: list[Row]) -> str:
    def shown(cell: str) -> str:
        return "".join(letter if letter.isprintable() else " " for letter in cell)

    widths = [max(len(cell) for cell in column) for column in zip(*rows)]
    return "\n".join(
        "  ".join(shown(cell).ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows
    )


@dataclass(frozen=True)
class Estimate:
    """An effect on the score, with its 95% interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:+.3f} ({self.low:+.3f} to {self.high:+.3f})"


@dataclass(frozen=True)
class Adaptation:
    """An edit that was proposed. `state` is `in-use` if the harness has it, and else `reason` may say why not."""

    id: str
    state: str
    reason: str
    why: str
    diff: str
    estimate: Estimate | None

    def _row(self) -> Row:
        lines = [
            line for line in self.diff.splitlines() if line[:1] in "+-" and line[:4] not in ("+++ ", "--- ")
        ]
        change = " ".join(lines)
        change = change if len(change) <= WIDEST else change[: WIDEST - 1] + "…"
        return self.id[:10], self.state, str(self.estimate or "not measured"), change, self.reason


@dataclass(frozen=True)
class HeldOut:
    """The score on tasks that decided nothing. `low` and `high` bound its change, at 95%.

    `before` is that of the harness as this call found it, with what earlier calls in its `project` adopted.
    `errors` counts tasks that are left out, because the agent failed on them with that harness too.
    """

    before: float
    after: float
    low: float
    high: float
    tasks: int
    errors: int


@dataclass(frozen=True)
class Cost:
    """`money` is what this call has booked: that of built-in models, and of each `Answer`."""

    rollouts: int
    proposals: int
    money: float
    seconds: float


@dataclass(frozen=True, repr=False)
class Result:
    verdict: Literal["gain", "no-gain", "undecided", "worse"]
    harness: dict[str, str]
    held_out: HeldOut
    adaptations: list[Adaptation]
    cost: Cost
    stopped: str
    warnings: list[str]

    def _tables(self) -> tuple[list[Row], Row, list[Row]]:
        held, cost = self.held_out, self.cost
        change = Estimate(held.after - held.before, held.low, held.high)
        spent = f"{count(cost.rollouts, 'rollout')}, {count(cost.proposals, 'proposal')}"
        left_out = f"{count(held.errors, 'held-out task')} with an error; `evaluate` gives the tracebacks"
        summary: list[Row] = [
            ("verdict", self.verdict),
            (
                "held-out",
                f"{held.before:.3f} -> {held.after:.3f} on {count(held.tasks, 'task')}, a change of {change}",
            ),
            *([("left out", left_out)] if held.errors else []),
            ("cost", f"{spent}, {cost.money:.2f} in money, {cost.seconds:.0f} s"),
            ("stopped", self.stopped),
            *(("warning", text) for text in self.warnings),
        ]
        return (
            summary,
            ("adaptation", "state", "effect (95%)", "change", "why not in use"),
            [one._row() for one in self.adaptations],
        )

    def __repr__(self) -> str:
        summary, header, rows = self._tables()
        return as_text(summary) + (f"\n\n{as_text([header, *rows])}" if rows else "")

    def _repr_html_(self) -> str:
        summary, header, rows = self._tables()
        return as_html(summary) + (as_html(rows, header) if rows else "")


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The mean score of the tasks that ran, with its 95% interval.

    `wrong` has the ids of those that scored under 1, and `errors` the traceback of each that did not run.
    """

    score: float
    low: float
    high: float
    tasks: int
    rollouts: int
    cached: int
    wrong: list[str]
    errors: dict[str, str]

    def _rows(self) -> list[Row]:
        ran = self.tasks - len(self.errors)
        first = [
            (f"error in {task}", error.partition("\n")[0]) for task, error in list(self.errors.items())[:5]
        ]
        score = f"{self.score:.3f} ({self.low:.3f} to {self.high:.3f}) on {count(ran, 'task')}"
        return [
            ("score", score),
            ("wrong", str(len(self.wrong))),
            ("errors", str(len(self.errors))),
            ("from the cache", str(self.cached)),
            *first,
        ]

    def __repr__(self) -> str:
        return as_text(self._rows())

    def _repr_html_(self) -> str:
        return as_html(self._rows())
