"""What a function depends on: for the cache's key, and to send to a cluster. Installed packages are left out."""

import ast
import contextlib
import dis
import functools
import hashlib
import importlib.util
import logging
import re
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator
from enum import Enum
from itertools import islice
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

MAX_FILES = 5000
MAX_VALUES = 500_000
MAX_DEPTH = 4
# The attributes of a library's object that are not its settings.
PRIVATE = re.compile("^_|key$|token$|password")
STANDARD = Path(sysconfig.get_path("stdlib")).resolve()


def is_own(file: Path) -> bool:
    is_installed = {"site-packages", "dist-packages"} & set(file.parts) or file.is_relative_to(STANDARD)
    return file.suffix == ".py" and not is_installed and file.is_file()


@functools.cache
def is_users(module: str) -> bool:
    """The wrappers in this project's own package count, since they hold the user's values."""
    file = getattr(sys.modules.get(module), "__file__", None)
    return module in ("__main__", "evolvenet._gepa") or file is not None and is_own(Path(file).resolve())


def root_of(file: Path) -> Path:
    """The folder that a file is imported from."""
    packages = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    # A package without `__init__.py` is known only by where Python looks.
    searched = [Path(folder).resolve() for folder in sys.path]
    return next((folder for folder in (packages, *packages.parents) if folder in searched), packages)


def files_on_the_way(folder: Path, names: list[str]) -> Iterator[Path]:
    for name in names:
        yield from (folder / f"{name}.py", folder / name / "__init__.py")
        folder /= name


def files_of_module(name: str) -> Iterator[Path]:
    """Without importing it."""
    top, *_ = names = name.split(".")
    with contextlib.suppress(ImportError, ValueError):
        spec = None if top in ("__main__", "evolvenet") else importlib.util.find_spec(top)
        for place in (spec.submodule_search_locations or [spec.origin or ""]) if spec else []:
            yield from files_on_the_way(Path(place).resolve().parent, names)


def imported_by(file: Path) -> Iterator[Path]:
    """Also by imports inside functions."""
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except SyntaxError:
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (found for alias in node.names for found in files_of_module(alias.name))
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                names = [*filter(None, (node.module or "").split(".")), alias.name]
                if node.level:
                    yield from files_on_the_way(file.parents[node.level - 1], names)
                else:
                    yield from files_of_module(".".join(names))


def with_imports(files: list[Path]) -> list[Path]:
    found, waiting = set[Path](), list(files)
    while waiting and len(found) < MAX_FILES:
        if (file := waiting.pop()) not in found and is_own(file):
            found.add(file)
            waiting += imported_by(file)
    return sorted(found)


def digest(words: list[str], files: list[Path]) -> str:
    texts = sorted(file.read_bytes() for file in files)
    return hashlib.sha256(repr((words, texts)).encode(errors="replace")).hexdigest()


def loaded_files() -> list[Path]:
    """The user's files that this process has imported, or that those may import later."""
    files = (
        vars(module).get("__file__")
        for module in list(sys.modules.values())
        if isinstance(module, ModuleType)
    )
    paths = (Path(file).resolve() for file in files if isinstance(file, str))
    return with_imports([path for path in paths if path.parent != Path(__file__).resolve().parent])


class Reach:
    """All that can be reached from a value, as words, and the modules on the way.

    Without `has_state`, it leaves out what can change while the program runs, such as lists and attributes.
    """

    def __init__(self, value: Any, has_state: bool = True) -> None:
        self.words, self.modules, self.seen = list[str](), set[str](), dict[int, Any]()
        self.has_state, waiting = has_state, deque([(value, 0)])
        while waiting and len(self.words) < MAX_VALUES:
            value, depth = waiting.popleft()
            # Only steps into libraries' objects count, since those may lead anywhere.
            deeper = depth + (type(value).__module__ != "builtins" and not is_users(type(value).__module__))
            if deeper <= MAX_DEPTH:
                waiting += ((part, deeper) for part in islice(self.parts(value), MAX_VALUES))

    def files(self) -> list[Path]:
        return with_imports([file for name in self.modules for file in files_of_module(name)])

    def digest(self) -> str:
        return digest(self.words, self.files())

    def of_function(self, function: FunctionType) -> Iterator[Any]:
        """Not its lines or its file, which differ each time that a notebook's cell is run."""
        steps = list(steps_in(function.__code__))
        self.modules |= {step.argval for step in steps if step.opname == "IMPORT_NAME" and step.argval}
        self.words += (step.opname for step in steps)
        yield from (step.argval for step in steps)
        values = {
            step.argval: function.__globals__.get(step.argval)
            for step in steps
            if step.opname == "LOAD_GLOBAL"
        }
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):
                values[name] = cell.cell_contents
        stored = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
        yield from (values[name] for name in sorted(values) if self.has_state or name not in stored)
        yield from (function.__defaults__, *(function.__kwdefaults__ or {}).items())

    def of_object(self, value: Any) -> Iterator[Any]:
        # DSPy's programs and models say what they are, without their histories and random ids.
        if hasattr(type(value), "dump_state"):
            with contextlib.suppress(Exception):
                yield value.dump_state()
                return
        is_ours = is_users(type(value).__module__)
        slots = {name: getattr(value, name, None) for name in getattr(type(value), "__slots__", ())}
        for name, held in list((slots | dict(getattr(value, "__dict__", {}))).items()):
            if is_ours or not PRIVATE.search(str(name)) or isinstance(held, FunctionType):
                yield name, held

    def parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, str | bytes | int | float | Path | Enum | re.Pattern | None):
            self.words.append(repr((value.pattern, value.flags) if isinstance(value, re.Pattern) else value))
        elif isinstance(value, tuple | frozenset):
            self.words.append(str(len(value)))
            yield from value if isinstance(value, tuple) else sorted(value, key=repr)
        elif id(value) not in self.seen:
            self.seen[id(value)] = value
            kind = value if isinstance(value, type | FunctionType) else type(value)
            self.modules.add(value.__name__ if isinstance(value, ModuleType) else kind.__module__ or "")
            self.words.append(kind.__qualname__)
            yield from self.parts_of_new(value)

    def parts_of_new(self, value: Any) -> Iterator[Any]:
        match value:
            case MethodType():
                yield from (value.__func__, value.__self__)
            case functools.partial():
                yield from (value.func, value.args, *value.keywords.items())
            case staticmethod() | classmethod():
                yield value.__func__
            case property():
                yield value.fget
            case FunctionType() if is_users(value.__globals__.get("__name__", "__main__")):
                yield from self.of_function(value)
            case FunctionType():
                # A library's function may be a wrapper of the user's.
                yield getattr(value, "__wrapped__", None)
                for cell in value.__closure__ or ():
                    with contextlib.suppress(ValueError):
                        yield cell.cell_contents if callable(cell.cell_contents) else None
            case type() if is_users(value.__module__):
                yield from (
                    *value.__bases__,
                    *(it for key, it in vars(value).items() if key != "__firstlineno__"),
                )
            case type() | ModuleType() | logging.Logger():
                pass
            case _ if not self.has_state:
                yield from (type(value), getattr(value, "__dict__", {}).get("__wrapped__"))
            case list() | set() | dict():
                yield (
                    frozenset(value)
                    if isinstance(value, set)
                    else tuple(value.items() if isinstance(value, dict) else value)
                )
            case _:
                yield from (type(value), *self.of_object(value))


def steps_in(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield from steps_in(step.argval) if isinstance(step.argval, CodeType) else [step]
