"""One connection from the binary: a first call that says which function is meant, and then calls of that."""

import contextlib
import contextvars
import json
import queue
import threading
from collections.abc import Callable
from typing import IO

from . import roles
from .cluster import Cluster
from .roles import Function, Harness, Json

HARNESSES_KEPT = 128
# From the first call: the function that it names, and the key that its results are cached by.
Finder = Callable[[Json], tuple[Function, str]]


class Threads:
    """As many as are needed at once. They are daemons, so one that hangs does not keep Python from ending."""

    def __init__(self) -> None:
        self.work = queue.SimpleQueue[Callable[[], None] | None]()
        self.idle, self.count = threading.Semaphore(0), 0

    def run(self, work: Callable[[], None]) -> None:
        self.work.put(work)
        if not self.idle.acquire(blocking=False):
            self.count += 1
            threading.Thread(target=self.attend, daemon=True).start()

    def attend(self) -> None:
        while work := self.work.get():
            work()
            self.idle.release()

    def close(self) -> None:
        for _ in range(self.count):
            self.work.put(None)


class Tool:
    def __init__(self, opening: Json, find: Finder) -> None:
        self.role = opening["role"]
        self.function: Function | None
        self.function, self.fingerprint = find(opening) if "function" in opening else (None, "")
        self.cluster = Cluster(opening, self.function) if opening.get("ray") else None
        self.harnesses = dict[str, Harness]()

    def harness(self, call: Json) -> Harness:
        if (known := self.harnesses.get(call["digest"])) is None:
            if len(self.harnesses) >= HARNESSES_KEPT:
                self.harnesses.clear()
            known = self.harnesses[call["digest"]] = Harness.read(call["harness"])
        return known

    def reply(self, call: Json) -> Json:
        if "role" in call:
            return {"fingerprint": self.fingerprint}
        if self.cluster:
            return self.cluster.reply(call, self.harness(call))
        assert self.function
        if self.role == "agent":
            return roles.of_agent(self.function, call, self.harness(call))
        return (roles.of_judge if self.role == "judge" else roles.of_evolver)(self.function, call)


def serve(calls: IO[bytes], replies: IO[bytes], find: Finder) -> None:
    """Returns when the binary hangs up."""
    opening, threads, writing = json.loads(calls.readline() or '{"call": 0}'), Threads(), threading.Lock()
    opened = roles.guarded(lambda: {"tool": Tool(opening, find)}, "fatal")
    tool: Tool | None = opened.get("tool")
    roles.AWAITED.set(set())

    def attend(call: Json) -> None:
        def line(reply: Json) -> Json:
            text = json.dumps(
                reply | {"call": call["call"]}, default=roles.plain, allow_nan=False, ensure_ascii=False
            )
            return {"line": text.encode(errors="replace") + b"\n"}

        made = roles.guarded(lambda: line(tool.reply(call) if tool else opened))
        with writing, contextlib.suppress(OSError, ValueError):
            replies.write(made.get("line") or line(made)["line"])
            replies.flush()

    def start(call: Json) -> None:
        context = contextvars.copy_context()
        threads.run(lambda: context.run(attend, call))

    try:
        attend(opening)
        for line in calls:
            start(json.loads(line))
    finally:
        threads.close()
        for future in list(roles.AWAITED.get()):
            future.cancel()
        if tool and tool.cluster:
            tool.cluster.close()
