"""From a call to a function's arguments, and from what it returns to the reply."""

import asyncio
import dataclasses
import inspect
import io
import json
import os
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Function = Callable[..., Any]
# By path: the bytes, and whether they may be run.
Files = dict[str, tuple[bytes, bool]]

# A part of a harness whose name is no file's, such as `system_prompt`, is kept as prose under this ending.
PART = ".part.md"
ENDINGS = (
    "md",
    "mdx",
    "txt",
    "j2",
    "json",
    "jsonl",
    "yaml",
    "yml",
    "toml",
    "csv",
    "py",
    "sh",
    "js",
    "ts",
    "rhai",
)
# As a trace's first line, it says that the answer was no text, and is to be read back for the judge.
WAS_JSON = '{"answer": "json"}\n'
PRINTED: ContextVar[io.StringIO] = ContextVar("printed")
# The coroutines that the present connection waits for.
AWAITED: ContextVar[set["Future[Any]"]] = ContextVar("awaited")


class Fatal(Exception):
    """No other call can succeed either."""


class Harness(Mapping[str, str]):
    """The text files of a harness, by path."""

    def __init__(self, files: Files) -> None:
        self.files, self.texts = files, dict[str, str]()
        for path, (content, _) in files.items():
            try:
                self.texts[path.removesuffix(PART)] = content.decode()
            except UnicodeDecodeError:
                continue

    @staticmethod
    def read(folder: Path | str) -> "Harness":
        paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        return Harness(
            {p.relative_to(folder).as_posix(): (p.read_bytes(), os.access(p, os.X_OK)) for p in paths}
        )

    def __getitem__(self, path: str) -> str:
        return self.texts[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self.texts)

    def __len__(self) -> int:
        return len(self.texts)

    def __repr__(self) -> str:
        return repr(self.texts)


def write_texts(folder: Path, texts: Mapping[str, str | None]) -> None:
    """`None` deletes a file."""
    for name, text in texts.items():
        if not isinstance(name, str) or not isinstance(text, str | None):
            raise TypeError(f"a harness maps paths to texts, and {name!r} has a {type(text).__name__}")
        is_file = (folder / name).is_file() or "." in name and name.rpartition(".")[2].lower() in ENDINGS
        path = folder / (name if is_file else name + PART)
        if not path.resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"the path {name!r} leads out of the harness")
        if text is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())


@cache
def new_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


STARTING = threading.Lock()


def called(function: Function, *arguments: Any) -> Any:
    """All coroutines run in one loop, since clients of models are bound to the first that they see."""
    value = function(*arguments)
    if not inspect.isawaitable(value):
        return value

    async def awaited(pending: Awaitable[Any]) -> Any:
        try:
            return await pending
        except SystemExit as error:
            raise RuntimeError("it called exit") from error

    with STARTING:
        future = asyncio.run_coroutine_threadsafe(awaited(value), new_loop())
    waiting = AWAITED.get(set())
    waiting.add(future)
    try:
        return future.result()
    finally:
        waiting.discard(future)


def guarded(reply: Callable[[], Json], key: str = "error") -> Json:
    """An exception is the call's error, with the part of its traceback that is the user's."""
    try:
        return reply()
    except Fatal as error:
        return {"fatal": str(error)}
    except BaseException as error:  # noqa: BLE001
        told = traceback.TracebackException.from_exception(error)
        ours = (str(Path(__file__).parent), "<frozen", os.path.dirname(threading.__file__) + "/concurrent")
        told.stack[:] = [frame for frame in told.stack if not frame.filename.startswith(ours)][-12:]
        last = "".join(told.format_exception_only()).strip()
        return {key: f"{last[:1000]}\n{''.join(told.format())[-6000:]}" if told.stack else last}


def plain(value: Any) -> Any:
    """For `json.dumps`: data classes, pydantic's models, DSPy's examples and NumPy's values."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    method = next((name for name in ("model_dump", "toDict", "tolist") if hasattr(value, name)), None)
    if method is None and not isinstance(value, Mapping):
        raise TypeError(f"a {type(value).__name__} is neither text nor JSON")
    return getattr(value, method)() if method else dict(value)


def fields(value: Any, name: str) -> Json | None:
    """Those of one of the public classes, which this package cannot import."""
    kind = type(value)
    return dict(vars(value)) if kind.__name__ == name and kind.__module__.startswith("evolvenet") else None


def of_agent(function: Function, call: Json, harness: Harness) -> Json:
    task = {key: call[key] for key in ("id", "input", "tags")}
    if call["workspace"]:
        task["workspace"] = call["workspace"]
    PRINTED.set(printed := io.StringIO())
    value = called(function, task, harness)
    reply = fields(value, "Answer") or {"output": value}
    if reply["output"] is None and not call["workspace"]:
        raise TypeError("the agent returned None; return the answer")
    reply["trace"] = reply.get("trace", "") + printed.getvalue()
    if not isinstance(reply["output"], str):
        reply["output"] = json.dumps(reply["output"], default=plain, ensure_ascii=False)
        reply["trace"] = WAS_JSON + reply["trace"]
    return reply


def of_judge(function: Function, call: Json) -> Json:
    answer = json.loads(call["output"]) if call["trace"].startswith(WAS_JSON) else call["output"]
    value = called(function, {key: call[key] for key in call if key != "call"}, answer)
    if isinstance(value, Mapping):
        value = value["score"], value.get("feedback", "")
    elif hasattr(value, "score"):
        value = value.score, getattr(value, "feedback", "")
    score, feedback = value if isinstance(value, tuple) else (value, "")
    if isinstance(score, str) or score is None or not 0 <= float(score) <= 1:
        raise ValueError(f"the judge returned {score!r}; return a score from 0 to 1, or (score, feedback)")
    return {"score": float(score), "feedback": str(feedback)}


def of_evolver(function: Function, call: Json) -> Json:
    before = Harness.read(call["harness"]).texts
    brief, copy = {key: call[key] for key in call if key not in ("call", "harness")}, dict(before)
    value = called(function, brief, copy)
    reply = fields(value, "Proposal") or {"files": copy if value is None else value}
    files = reply.pop("files")
    if not isinstance(files, Mapping):
        raise TypeError(
            f"the evolver returned a {type(files).__name__}; return a dict of the files that it changes"
        )
    write_texts(
        Path(call["harness"]), {name: text for name, text in files.items() if text != before.get(name)}
    )
    return reply
