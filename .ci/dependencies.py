"""Fails if a crate's licence is not listed here, or if a crate declares a dependency that it does not use."""

import json
import re
import subprocess
import sys
from pathlib import Path

ALLOWED = {
    "Apache-2.0",
    "MIT",
    "MIT-0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "ISC",
    "Zlib",
    "Unicode-3.0",
    "CC0-1.0",
    "CDLA-Permissive-2.0",
    "BSL-1.0",
}
# Its copyleft covers that crate's own files only, which are used unchanged.
ALLOWED.add("MPL-2.0+")


def is_allowed(expression: str) -> bool:
    while inner := re.search(r"\(([^()]*)\)", expression):
        expression = expression.replace(inner[0], "MIT" if is_allowed(inner[1]) else "none")
    choices = re.split(r" OR |\s*/\s*", expression)
    return any(
        all(term.split(" WITH ")[0] in ALLOWED for term in choice.split(" AND ")) for choice in choices
    )


def cargo(*arguments: str) -> str:
    return subprocess.run(
        ["cargo", *arguments, "--locked"], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def problems() -> list[str]:
    built = cargo("tree", "--workspace", "--edges=normal,build", "--prefix=none", "--format={p}|{l}|")
    crates = {tuple(line.split("|")[:2]) for line in built.splitlines() if line}
    found = [
        f"{name}: the licence {licence!r} is not allowed"
        for name, licence in sorted(crates)
        if not is_allowed(licence)
    ]
    for package in json.loads(cargo("metadata", "--no-deps", "--format-version=1"))["packages"]:
        folder = Path(package["manifest_path"]).parent
        source = "".join(
            file.read_text()
            for part in ("src", "tests", "examples")
            for file in (folder / part).rglob("*.rs")
        )
        for dependency in package["dependencies"]:
            name = (dependency["rename"] or dependency["name"]).replace("-", "_")
            if not re.search(rf"\b{name}::", source):
                found.append(f"{package['name']} does not use {name}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or None)
