"""The code that a function depends on: for the cache's key, and to send to a cluster.

Installed packages are left out, and so are values that can change while it runs, such as lists and dicts.
"""

import ast
import contextlib
import dis
import functools
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

MAX_FILES = 5000
STANDARD = Path(sysconfig.get_path("stdlib")).resolve()


def is_own(file: Path) -> bool:
    is_installed = {"site-packages", "dist-packages"} & set(file.parts) or file.is_relative_to(STANDARD)
    return file.suffix == ".py" and not is_installed and file.is_file()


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


class Reach:
    """All that can be reached from a value, as words, and the modules on the way."""

    def __init__(self, value: Any) -> None:
        self.words, self.modules, self.seen = list[str](), set[str](), dict[int, Any]()
        self.add(value)

    def files(self) -> list[Path]:
        return with_imports([file for name in self.modules for file in files_of_module(name)])

    def add_code(self, code: CodeType) -> Iterator[dis.Instruction]:
        """Not its lines or its file, which differ each time that a notebook's cell is run."""
        for step in dis.get_instructions(code):
            if isinstance(step.argval, CodeType):
                yield from self.add_code(step.argval)
            else:
                self.words.append(step.opname)
                self.add(step.argval)
                yield step

    def add_function(self, function: FunctionType) -> None:
        steps = list(self.add_code(function.__code__))
        self.modules |= {step.argval for step in steps if step.opname == "IMPORT_NAME" and step.argval}
        # What it assigns is state, such as a count of calls.
        stored = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
        read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
        values = {name: function.__globals__.get(name) for name in read}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):
                values[name] = cell.cell_contents
        self.add(tuple(values[name] for name in sorted(values.keys() - stored)))
        self.add((function.__defaults__, *(function.__kwdefaults__ or {}).items()))

    def add(self, value: Any) -> None:
        if isinstance(value, str | bytes | int | float | Path | None):
            self.words.append(repr(value))
            return
        if isinstance(value, tuple | frozenset):
            for item in value if isinstance(value, tuple) else sorted(value, key=repr):
                self.add(item)
            return
        if id(value) in self.seen:
            return
        self.seen[id(value)] = value
        kind = value if isinstance(value, type | FunctionType) else type(value)
        module = value.__name__ if isinstance(value, ModuleType) else kind.__module__ or ""
        self.modules.add(module)
        self.words.append(kind.__qualname__)
        if isinstance(value, MethodType):
            self.add((value.__func__, value.__self__))
        elif isinstance(value, functools.partial):
            self.add((value.func, value.args, *value.keywords.items()))
        elif isinstance(value, FunctionType):
            # A library's function may be a wrapper of the user's.
            if is_users(value.__globals__.get("__name__", "__main__")):
                self.add_function(value)
            else:
                self.add(getattr(value, "__wrapped__", None))
        elif isinstance(value, type) and is_users(module):
            self.add((*value.__bases__, *(it for key, it in vars(value).items() if key != "__firstlineno__")))
        elif not isinstance(value, type | ModuleType | list | dict | set):
            # Of an object, only texts and functions: its numbers are often counts.
            held = getattr(value, "__dict__", {})
            held = held.values() if is_users(module) else [held.get("__wrapped__")]
            self.add((kind, *(it for it in held if isinstance(it, str) or callable(it))))

    def digest(self) -> str:
        texts = sorted(file.read_bytes() for file in self.files())
        return hashlib.sha256(repr((self.words, texts)).encode(errors="replace")).hexdigest()


def fingerprint(function: Any) -> str:
    return Reach(function).digest()
