"""The process that the binary starts for `python = "module:function"`."""

import importlib
import io
import os
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from .roles import PRINTED, Fatal, Function, Json
from .serve import serve
from .sources import digest, loaded_files, root_of


class Printed(io.TextIOWrapper):
    """What a call prints is its trace."""

    def write(self, text: str) -> int:
        own = PRINTED.get(None)
        return super().write(text) if own is None else own.write(text)


def imported(opening: Json) -> tuple[Function, str]:
    place, _, name = opening["function"].rpartition(":")
    if not place or not name:
        raise Fatal(f"`{opening['function']}` is not of the form module:function or file.py:function")
    if place == "__main__" or "<" in name:
        raise Fatal(
            f"`{name}` is a function that only the Python program which made this project has. Run it from "
            "there, as with `evolvenet.run_node`, or move the function to a module and name that"
        )
    if place.endswith(".py"):
        file = Path(place).resolve()
        sys.path.insert(0, str(root_of(file)))
        place = ".".join(file.relative_to(root_of(file)).with_suffix("").parts).removesuffix(".__init__")
    found: Any = reduce(getattr, name.split("."), importlib.import_module(place))
    return found, digest([place, name], loaded_files())


def main() -> None:
    # No library can then read the calls, or print among the replies.
    calls, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr = Printed(sys.stderr.buffer, errors="replace", line_buffering=True)
    serve(calls, replies, imported)


main()
