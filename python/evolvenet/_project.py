"""From the arguments of `optimize` to a project folder."""

import contextlib
import hashlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ._binary import Offered, run
from ._values import Error
from .runner.roles import Function, Harness, Json, plain, write_texts
from .runner.sources import Reach, is_own

Place = str | os.PathLike[str]
# The digests of the files that this package has written, and the keys of functions in each state that they were seen in.
WRITTEN, KEYS = ".python-files.json", ".python-keys.json"
KEYS_KEPT = 200


@contextlib.contextmanager
def folder_for(project: Place | None) -> Iterator[Path]:
    if project is None:
        with tempfile.TemporaryDirectory(prefix="evolvenet-") as folder:
            try:
                yield Path(folder).resolve()
            except Error as error:
                # Its files will be gone, and stand for the arguments.
                text = re.sub(rf"\S*{Path(folder).name}/tasks\.jsonl:(\d+)", r"task \1", str(error))
                raise Error(re.sub(rf"\S*{Path(folder).name}/evolvenet\.toml(:\d+)?: ", "", text)) from None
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


def put(folder: Path, part: str, texts: Mapping[str, bytes]) -> None:
    """Writes the files that an argument stands for, where it has changed since the last call.

    What anybody else has written there, as `deploy` does, is never replaced.
    """

    def digest(content: bytes | None) -> str | None:
        return None if content is None else hashlib.sha256(content).hexdigest()

    record = folder / WRITTEN
    written: dict[str, dict[str, str | None]] = json.loads(record.read_text()) if record.exists() else {}
    before, changes = written.get(part, {}), {}
    for name in {*before, *texts}:
        path, wanted = folder / name, digest(texts.get(name))
        found = digest(path.read_bytes()) if path.exists() else None
        if found not in (None, wanted, before.get(name)) and wanted != before.get(name):
            raise Error(
                f"{path} exists already, and is not as this package left it; pass its path as `{part}`, or use another `project`"
            )
        if found != wanted and found in (None, before.get(name)):
            changes[path] = texts.get(name)
    for path, content in changes.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink() if content is None else path.write_bytes(content)
    record.write_text(json.dumps(written | {part: {name: digest(text) for name, text in texts.items()}}))


def named(place: Place, folder: Path) -> str:
    path = Path(place).resolve()
    return str(path.relative_to(folder) if path.is_relative_to(folder) and path != folder else path)


def put_harness(folder: Path, harness: Place | Mapping[str, str]) -> str:
    if not isinstance(harness, Mapping):
        return named(harness, folder)
    with tempfile.TemporaryDirectory() as copy:
        write_texts(Path(copy), harness)
        put(
            folder,
            "harness",
            {f"harness/{name}": content for name, (content, _) in Harness.read(copy).files.items()},
        )
    (folder / "harness").mkdir(exist_ok=True)
    return "harness"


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
    put(folder, "tasks", {"tasks.jsonl": "".join(lines).encode()})
    return "tasks.jsonl"


def configure(folder: Path, keys: Json) -> None:
    if keys:
        run(folder, "set", *(f"{key}={json.dumps(value, default=os.fspath)}" for key, value in keys.items()))


@contextlib.contextmanager
def keyed(folder: Path, functions: Mapping[str, Function], has_version: bool) -> Iterator[Offered]:
    """Each function with the key that its results are cached by, which covers all that it can reach.

    A function may change some of that itself, as by counting its calls. The state that it leaves gets the same key.
    """
    record = folder / KEYS
    keys: dict[str, str] = json.loads(record.read_text()) if record.exists() else {}

    def state(role: str) -> str:
        return "" if role == "evolver" else Reach(functions[role], not has_version).digest()

    offered = {
        role: (function, keys.get(found := state(role), found)) for role, function in functions.items()
    }
    try:
        yield offered
    finally:
        # A thread that hangs may be changing it still.
        with contextlib.suppress(RuntimeError):
            keys |= {state(role): key for role, (_, key) in offered.items()}
            record.write_text(json.dumps(dict(list(keys.items())[-KEYS_KEPT:])))


def deployed(folder: Path) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as copy:
        run(folder, "deploy", "--to", copy)
        return Harness.read(copy).texts
