"""Running the release build."""

import json
import os
import socket
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("EVOLVENET", str(ROOT / "target/release/evolvenet"))


def run(*arguments: object) -> Any:
    done = subprocess.run(
        [BINARY, "--json", *map(str, arguments)], capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def simulate(*arguments: object) -> Any:
    return run("sim", *arguments)["strategies"]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
