"""Running the `evolvenet` binary, and answering its calls with this process's functions."""

import contextlib
import contextvars
import importlib.metadata
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from ._values import Error
from .runner.roles import Function, Json
from .runner.serve import serve

# By role: a function, and the key that its results are cached by.
Offered = Mapping[str, tuple[Function, str]]
# After Ctrl-C, the binary has this many seconds to end by itself.
PATIENCE = 20


def binary() -> str:
    """The one that came with this package, whatever is on the PATH."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("evolvenet") or []:
            if file.name == "evolvenet" and Path(file.locate()).is_file():
                return str(file.locate())
    if found := shutil.which("evolvenet"):
        return found
    raise Error("the `evolvenet` binary is missing; install this package again with pip")


@contextlib.contextmanager
def offering(functions: Offered) -> Iterator[dict[str, str]]:
    """Serves them on a socket that only this user can reach, and gives the variable that names it."""
    if not functions:
        yield {}
        return
    context = contextvars.copy_context()

    def attend(connection: socket.socket) -> None:
        with contextlib.suppress(OSError, ValueError), connection, connection.makefile("rb") as calls:
            replies = connection.makefile("wb")
            with contextlib.closing(replies):
                serve(calls, replies, lambda opening: functions[opening["role"]])

    def accept() -> None:
        while (connection := listener.accept()[0]) and not is_over.is_set():
            threading.Thread(target=context.copy().run, args=(attend, connection), daemon=True).start()
        connection.close()

    # A socket's path has to be short, and the usual temporary folder on macOS is not.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as listener:
        path, is_over = f"{folder}/functions", threading.Event()
        listener.bind(path)
        listener.listen(256)
        listener.settimeout(None)
        (accepting := threading.Thread(target=accept, daemon=True)).start()
        try:
            yield {"EVOLVENET_SESSION": json.dumps({"socket": path, "roles": list(functions)})}
        finally:
            is_over.set()
            with socket.socket(socket.AF_UNIX) as waking:
                waking.connect(path)
                accepting.join()


def pass_on(notes: IO[str], is_quiet: bool) -> None:
    """Through `sys.stderr`, which a notebook shows. An error is raised instead."""
    for line in notes:
        is_quiet = is_quiet or line.startswith("error: ")
        if not is_quiet:
            print(line, end="", file=sys.stderr)


def run(project: Path, *arguments: str, functions: Offered | None = None, is_quiet: bool = True) -> Json:
    """A command's JSON."""
    with offering(functions or {}) as variables, tempfile.TemporaryFile() as output:
        # In a session of its own, so that Ctrl-C reaches it once, from here.
        with subprocess.Popen(
            [binary(), "-C", project, "--json", *arguments],
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,
        ) as process:
            assert process.stderr
            (notes := threading.Thread(target=pass_on, args=(process.stderr, is_quiet), daemon=True)).start()
            try:
                process.wait()
            except BaseException:
                process.send_signal(signal.SIGINT)
                try:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(PATIENCE)
                finally:
                    process.send_signal(signal.SIGQUIT)
                raise
            finally:
                notes.join(1)
        output.seek(0)
        result: Json = json.loads(output.read() or "{}")
    if process.returncode:
        raise Error(result.get("error", f"evolvenet ended with the code {process.returncode}"))
    return result
