"""From the arguments of `optimize` to a project folder."""

import contextlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ._binary import run
from ._values import Error
from .runner.roles import Function, Harness, Json, plain, write_texts
from .runner.sources import is_own

Place = str | os.PathLike[str]
# It marks the files that this package has written, and so may replace.
OURS = ".from-python"


@contextlib.contextmanager
def folder_for(project: Place | None) -> Iterator[Path]:
    if project is None:
        with tempfile.TemporaryDirectory(prefix="evolvenet-") as folder:
            yield Path(folder)
    else:
        Path(project).mkdir(parents=True, exist_ok=True)
        yield Path(project).resolve()


def name_of(function: Function) -> str:
    """How the `evolvenet` command can import a function. For one that it cannot, it will say so."""
    module = sys.modules.get(getattr(function, "__module__", None) or "__main__")
    name = getattr(function, "__qualname__", f"<{type(function).__name__}>")
    if module is None or module.__name__ == "__main__" or getattr(module, name, None) is not function:
        return f"__main__:{name}"
    file = Path(getattr(module, "__file__", None) or "").resolve()
    return f"{file if is_own(file) else module.__name__}:{name}"


def keys_of(role: str, tool: Function | str | None) -> Json:
    """A text is a built-in kind, or `module:function` or `file.py:function`."""
    if tool is None:
        return {}
    keys: Json = {f"{role}.{key}": None for key in ("kind", "command", "persistent", "python")}
    if callable(tool):
        return keys | {f"{role}.python": name_of(tool)}
    if not isinstance(tool, str):
        raise TypeError(
            f"`{role}` is a {type(tool).__name__}; give a function, or the name of a built-in one"
        )
    place, _, name = tool.rpartition(":")
    file = Path(place if place.endswith(".py") else place.replace(".", "/") + ".py")
    if not place:
        return keys | {f"{role}.kind": tool}
    return keys | {f"{role}.python": f"{file.resolve()}:{name}" if file.is_file() else tool}


def flat(settings: Mapping[str, Any], start: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        yield from flat(value, f"{start}{key}.") if isinstance(value, Mapping) else [(start + key, value)]


def claim(folder: Path, name: str) -> Path:
    """A path in the project to write. What somebody else has put there is never replaced."""
    mark = folder / OURS
    claimed = mark.read_text().split() if mark.exists() else []
    if name not in claimed:
        if (folder / name).exists():
            raise Error(f"{folder / name} exists already; pass that path instead, or use another `project`")
        mark.write_text("\n".join([*claimed, name]) + "\n")
    return folder / name


def named(place: Place, folder: Path) -> str:
    path = Path(place).resolve()
    return str(path.relative_to(folder) if path.is_relative_to(folder) and path != folder else path)


def put_harness(folder: Path, harness: Place | Mapping[str, str]) -> str:
    if not isinstance(harness, Mapping):
        return named(harness, folder)
    # What `deploy` or a person has written there since stays, unless the argument itself has changed.
    path, given = claim(folder, "harness"), claim(folder, ".harness.json")
    text = json.dumps(dict(harness), sort_keys=True, default=repr)
    if not path.exists() or not given.exists() or given.read_text() != text:
        with tempfile.TemporaryDirectory() as checked:
            write_texts(Path(checked), harness)
            shutil.rmtree(path, ignore_errors=True)
            shutil.copytree(checked, path)
        given.write_text(text)
    return path.name


def put_tasks(folder: Path, tasks: Place | Iterable[Any]) -> str:
    if isinstance(tasks, str | os.PathLike):
        return named(tasks, folder)
    lines = []
    for number, task in enumerate(
        tasks.to_dict("records") if hasattr(tasks, "to_dict") and hasattr(tasks, "columns") else tasks, 1
    ):
        try:
            lines.append(json.dumps(task, default=plain, allow_nan=False) + "\n")
        except (TypeError, ValueError) as error:
            raise Error(f"task {number} cannot be written as JSON: {error}") from None
    claim(folder, "tasks.jsonl").write_text("".join(lines))
    return "tasks.jsonl"


def configure(folder: Path, keys: Json) -> None:
    if keys:
        run(folder, "set", *(f"{key}={json.dumps(value, default=os.fspath)}" for key, value in keys.items()))


def deployed(folder: Path) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as copy:
        run(folder, "deploy", "--to", copy)
        return Harness.read(copy).texts
