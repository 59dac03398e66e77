"""Calls one function of a promptfoo file, and writes how it ended to result.json."""

import asyncio
import dataclasses
import inspect
import json
import os
import re
import runpy
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

OUTAGE = re.compile("OSError|Connect|Timeout|RateLimit|API|HTTP|Authentication|Unavailable|ServerError")


def function_of(source: dict[str, Any]) -> Callable[[Any, Any], Any]:
    if "inline" in source:
        code = source["inline"]
        body = textwrap.dedent(code) if "\n" in code else f"return {code}"
        names: dict[str, Any] = {}
        exec("import json, math\ndef check(output, context):\n" + textwrap.indent(body, " "), names)  # noqa: S102
        found: Any = names["check"]
    else:
        sys.path.insert(0, str(Path(source["file"]["path"]).parent))
        first, *rest = source["file"]["function"].split(".")
        found = runpy.run_path(source["file"]["path"])[first]
        for name in rest:
            found = getattr(found, name)
    function: Callable[[Any, Any], Any] = found
    return function


def plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    # NumPy's numbers and truth values have `item`.
    return value.item() if hasattr(value, "item") else vars(value)


def is_outage(error: BaseException | None) -> bool:
    """The clients of services have classes of their own for these, with much the same names."""
    if error is None:
        return False
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    return bool(OUTAGE.search(names)) or is_outage(error.__cause__)


def report(job: dict[str, Any]) -> str:
    outcome = "broken"
    try:
        function = function_of(job["source"])
        outcome = "thrown"
        value = function(job["value"], job["context"])
        if inspect.iscoroutine(value):
            value = asyncio.run(value)
        return json.dumps({"value": value}, default=plain, allow_nan=False)
    except Exception as error:  # noqa: BLE001
        is_missing = isinstance(error, (ImportError, NameError)) and not isinstance(error, UnboundLocalError)
        if is_missing or is_outage(error):
            outcome = "broken"
        return json.dumps({outcome: f"{type(error).__name__}: {error}"})


RESULT = Path(os.environ["EVOLVENET_RESULTS"], "result.json")
RESULT.write_text(report(json.load(sys.stdin)))
