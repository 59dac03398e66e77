"""Fails if modules import each other in a circle. A module and its own children may.

A name counts as imported from the file that defines it, through any re-exports. A folder counts as one
module towards its siblings, so a circle cannot hide in two different files of it.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]
ROOT = Path(__file__).resolve().parent.parent
TREE = r"(?:\w+\s*::\s*)*(?:\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}|\w+(?:\s+as\s+\w+)?|\*)"


def paths(tree: str) -> Iterator[Module]:
    """Each path of a tree such as `a::{b, c::{self, d}}`."""
    head, brace, inner = tree.partition("{")
    prefix = tuple(re.findall(r"\w+|\*", head.split(" as ")[0]))
    if not brace:
        yield prefix
    for branch in re.findall(TREE, inner[:-1]):
        yield from (prefix + tuple(part for part in path if part != "self") for path in paths(branch))


class Crate:
    def __init__(self, folder: Path) -> None:
        self.sources: dict[Module, str] = {}
        for file in folder.rglob("*.rs"):
            parts = file.relative_to(folder).with_suffix("").parts
            code = re.sub(r"(?m)^\s*//.*", "", file.read_text().split("#[cfg(test)]\nmod tests")[0])
            if parts != ("main",) and parts[-1] != "tests":
                self.sources[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = code

    def imports(self, module: Module) -> list[Module]:
        """The paths of this crate that a module names, each from the crate's root."""
        children = [other[-1] for other in self.sources if other and other[:-1] == module]
        starts = "|".join(["crate", "super", *children])
        found = []
        for tree in re.findall(rf"(?<![\w:])(?=(?:{starts})::)({TREE})", self.sources[module]):
            for path in paths(tree):
                ups = path.count("super")
                found.append(path[1:] if path[0] == "crate" else module[: len(module) - ups] + path[ups:])
        return found

    def home(self, path: Module, seen: frozenset[Module] = frozenset()) -> Module:
        """The module that defines what a path names."""
        module = next(path[:end] for end in range(len(path), -1, -1) if path[:end] in self.sources)
        if module == path or module in seen:
            return module
        name = path[len(module)]
        if self.defines(module, name):
            return module
        for other in self.imports(module):
            if other[-1] in (name, "*"):
                home = self.home((*other[:-1], name), seen | {module})
                if self.defines(home, name):
                    return home
        return module

    def defines(self, module: Module, name: str) -> bool:
        return bool(re.search(rf"\b(struct|enum|trait|type|fn|const|static) {name}\b", self.sources[module]))

    def circles(self) -> Iterator[list[str]]:
        uses: dict[str, set[str]] = defaultdict(set)
        for module in self.sources:
            for home in map(self.home, self.imports(module)):
                shared = next((at for at, pair in enumerate(zip(module, home)) if pair[0] != pair[1]), None)
                if shared is not None:
                    uses["/".join(module[: shared + 1])].add("/".join(home[: shared + 1]))
        while True:
            try:
                graphlib.TopologicalSorter(uses).prepare()
                return
            except graphlib.CycleError as error:
                circle = error.args[1][::-1]
                yield circle
                uses[circle[0]].remove(circle[1])


if __name__ == "__main__":
    folders = [ROOT / "src", *sorted(ROOT.glob("*/src"))]
    found = [
        f"{folder.relative_to(ROOT)}: {' uses '.join(circle)}"
        for folder in folders
        if (folder / "lib.rs").exists()
        for circle in Crate(folder).circles()
    ]
    sys.exit("\n".join(found) or None)
