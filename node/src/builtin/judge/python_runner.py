"""Runs one answer with its test. Only this script writes to the real standard output."""

import json
import os
import resource
import sys

MEMORY = 4 << 30
FILE_SIZE = 64 << 20


def main() -> None:
    case = json.load(sys.stdin)
    report = os.fdopen(os.dup(1), "w")
    print("started", file=report, flush=True)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    for limit, value in (
        (resource.RLIMIT_CPU, case["seconds"]),
        (resource.RLIMIT_AS, MEMORY),
        (resource.RLIMIT_FSIZE, FILE_SIZE),
        (resource.RLIMIT_CORE, 0),
    ):
        # macOS refuses this one.
        if limit != resource.RLIMIT_AS or sys.platform == "linux":
            resource.setrlimit(limit, (value, value))

    # A test is also given the answer's text, for when it has to run that in a way of its own.
    names = {"__name__": "answer", "ANSWER": case["answer"]}
    try:
        if case["load"]:
            exec(case["answer"], names)  # noqa: S102
        exec(case["test"], names)  # noqa: S102
    except BaseException as error:  # noqa: BLE001
        print(f"{type(error).__name__}: {error}"[:1000], file=report, flush=True)
    else:
        print(case["password"], file=report, flush=True)
    os._exit(0)


main()
