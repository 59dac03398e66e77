"""What a function may return in place of a bare answer or a bare dict of files."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


class Error(Exception):
    """A run has failed, or an argument is wrong. The message says what to do."""


@dataclass(frozen=True)
class Answer:
    """An answer, with what the evolver should see of how it came about, and what it cost."""

    output: Any
    trace: str = ""
    tokens: int = 0
    money: float = 0.0


@dataclass(frozen=True)
class Proposal:
    """Changed files, with `None` for one that is deleted. `state` comes back in the next brief."""

    files: Mapping[str, str | None]
    why: str = ""
    scope: str | None = None
    state: Any = None
