"""Removes each guard of the threat model in turn, and fails unless the guard's test then fails.

    .ci/lean python3 .ci/guards.py [WORD]   all guards, or those with WORD in their list's name or claim
    python3 .ci/guards.py --check           only that the lists still fit the source, with no build

The lists are `tests/guards/*.toml`. In each entry, `code` quotes `file`, with one expression between
« and ». Without the guard, that expression is `without`. Entries with one `claim` back each other up,
and are removed together.

A copy of the source is built once, with every such expression behind a switch. The checkout is not changed.
"""

import argparse
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import tomllib

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "target/guards/source"
SWITCH = "WITHOUT_GUARD"
# Longer than any test waits by itself, so a test that reaches it has hung.
SECONDS = 240


@dataclass
class Site:
    file: str
    start: int
    end: int
    without: str


@dataclass
class Guard:
    name: str
    test: str
    sites: list[Site] = field(default_factory=list)


@dataclass
class Test:
    program: str
    folder: Path
    path: str


def site_of(entry: dict[str, str], name: str) -> Site:
    """Finds an entry's expression, however its lines are broken."""
    before, inside, after = (
        r"\s*".join(map(re.escape, "".join(part.split()))) for part in re.split("[«»]", entry["code"])
    )
    found = list(re.finditer(rf"{before}\s*({inside})\s*{after}", (ROOT / entry["file"]).read_text()))
    if len(found) != 1:
        sys.exit(f"{name}: its `code` is in {entry['file']} {len(found)} times; quote it as it is now, once")
    return Site(entry["file"], found[0].start(1), found[0].end(1), entry["without"])


def read_guards(files: list[str]) -> list[Guard]:
    source = "".join((ROOT / file).read_text() for file in files if file.endswith(".rs"))
    guards: dict[str, Guard] = {}
    for path in sorted(ROOT.glob("tests/guards/*.toml")):
        for entry in tomllib.loads(path.read_text())["guard"]:
            name = f"{path.name}: {entry['claim']}"
            guard = guards.setdefault(name, Guard(name, entry["test"]))
            if guard.test != entry["test"] or source.count(f"fn {guard.test}(") != 1:
                sys.exit(f"{name}: `test` must name one test, and the same in each entry of this claim")
            guard.sites.append(site_of(entry, name))
    return list(guards.values())


def copy_with_switches(files: list[str], guards: list[Guard]) -> None:
    # One expression may hold another, so the longer one opens first and closes last.
    marks: dict[str, list[tuple[int, int, str]]] = defaultdict(list)
    for guard in guards:
        is_off = f'std::env::var_os("{SWITCH}").is_some_and(|name| name == r#"{guard.name}"#)'
        for site in guard.sites:
            marks[site.file].append((site.start, -site.end, f"(if {is_off} {{ {site.without} }} else {{ "))
            marks[site.file].append((site.end, -sys.maxsize, " })"))
    for gone in set(filter(Path.is_file, COPY.rglob("*"))) - {COPY / file for file in files}:
        gone.unlink()
    for file in files:
        content = (ROOT / file).read_bytes()
        if file in marks:
            text = content.decode()
            for at, _, mark in sorted(marks[file], reverse=True):
                text = text[:at] + mark + text[at:]
            content = text.encode()
        place = COPY / file
        # A file that stays as it is, cargo does not build again.
        if not place.exists() or place.read_bytes() != content:
            place.parent.mkdir(parents=True, exist_ok=True)
            place.write_bytes(content)
            place.chmod((ROOT / file).stat().st_mode)


def build() -> dict[str, Test]:
    """Each test of the copy, by the name of its function."""
    command = "cargo test --workspace --locked --no-run --quiet --target-dir ../target --message-format json"
    built = subprocess.run(command.split(), cwd=COPY, stdout=subprocess.PIPE, text=True, check=False)
    tests = {}
    for line in map(json.loads, built.stdout.splitlines()):
        if line.get("message", {}).get("level") == "error":
            print(line["message"]["rendered"], file=sys.stderr)
        if line.get("executable") and line["profile"]["test"]:
            program, folder = line["executable"], Path(line["manifest_path"]).parent
            for path in re.findall(
                r"(?m)^(\S+): test$", subprocess.check_output([program, "--list"], text=True)
            ):
                tests[path.split("::")[-1]] = Test(program, folder, path)
    if built.returncode:
        sys.exit("the source does not build with the switches; each `without` needs its expression's type")
    return tests


def run(test: Test, without: str) -> tuple[str, str]:
    """Whether the test `passes`, `fails` or `hangs`, and what it printed."""
    variables = {**os.environ, SWITCH: without, "CARGO_MANIFEST_DIR": str(test.folder), "INSTA_UPDATE": "no"}
    command = [test.program, "--include-ignored", "--exact", test.path]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            command, cwd=test.folder, env=variables, stdout=log, stderr=log, start_new_session=True
        )
        try:
            outcome = "fails" if process.wait(SECONDS) else "passes"
        except subprocess.TimeoutExpired:
            outcome = "hangs"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(0)
        return outcome, log.read()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("word", nargs="?", default="")
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    files = [
        file
        for file in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
        if (ROOT / file).is_file()
    ]
    guards = read_guards(files)
    chosen = [guard for guard in guards if options.word in guard.name]
    if not chosen:
        sys.exit(f"no guard has `{options.word}` in its list's name or its claim")
    if options.check:
        print(f"All {len(chosen)} guards are in the source, and so are their tests.")
        return
    copy_with_switches(files, guards)
    tests = build()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        names = sorted({guard.test for guard in chosen})
        for name, (outcome, log) in zip(names, pool.map(lambda name: run(tests[name], ""), names)):
            if outcome != "passes":
                sys.exit(f"{log}\n{name} {outcome} with every guard in place")
        missed = 0
        for guard, (outcome, _) in zip(chosen, pool.map(lambda it: run(tests[it.test], it.name), chosen)):
            missed += outcome != "fails"
            print(
                "ok    " if outcome == "fails" else "MISSED",
                f"{guard.name}: {guard.test} {outcome}",
                flush=True,
            )
    print(f"{len(chosen) - missed} of {len(chosen)} guards have a test that fails without them.")
    sys.exit(missed > 0)


if __name__ == "__main__":
    main()
