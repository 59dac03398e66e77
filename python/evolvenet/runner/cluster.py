"""Rollouts on a Ray cluster.

Ray places a few actors, each of which runs several rollouts in threads, and starts them again where a node
has gone. It retries no call: a lost one is an error, which the binary tries again and counts against the budget.
"""

import contextlib
import importlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from . import sources
from .roles import Fatal, Files, Function, Harness, Json, guarded, of_agent

THREADS = 32
# The seconds that Ray has to place an actor. The binary waits a little longer.
PATIENCE = 100
HARNESSES_KEPT = 128
MAX_ARTIFACT = 1 << 20
# The name that this package has on the cluster, where evolvenet need not be installed.
PACKAGE = "evolvenet_runner"


def write_files(folder: Path, files: Files) -> None:
    for name, (content, is_executable) in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o755 if is_executable else 0o644)


def of_command(command: str, seconds: float, call: Json, harness: Harness) -> Json:
    """The plain command contract, on a worker."""
    with tempfile.TemporaryDirectory() as copy, tempfile.TemporaryDirectory() as artifacts:
        write_files(Path(copy), harness.files)
        own = {"HARNESS": copy, "ARTIFACTS": artifacts, "SEED": str(call["seed"]), "CARDS": call["cards"]}
        done = subprocess.run(
            command,
            shell=True,
            input=json.dumps({key: call[key] for key in ("id", "input", "tags")}, separators=(",", ":"))
            + "\n",
            env=os.environ | {f"EVOLVENET_{name}": value for name, value in own.items()},
            capture_output=True,
            errors="replace",
            timeout=seconds,
            check=False,
        )
        left = {name: text for name, text in Harness.read(artifacts).items() if len(text) <= MAX_ARTIFACT}
    if done.returncode:
        return {"error": f"it ended with {done.returncode}: {(done.stdout + done.stderr)[-1500:]}"}
    usage = {
        key: value
        for key, value in json.loads(left.get("usage.json", "{}")).items()
        if key in ("tokens", "money")
    }
    return usage | {"output": done.stdout.rstrip(), "trace": done.stderr, "artifacts": left}


class Worker:
    """What runs in an actor."""

    def __init__(self, opening: Json, pickled: bytes) -> None:
        from ray import cloudpickle

        self.opening, self.harnesses = opening, dict[str, Harness]()
        self.loaded = guarded(lambda: {"function": cloudpickle.loads(pickled)}, "fatal")

    def reply(self, call: Json, stored: Any) -> Json:
        import ray

        if "fatal" in self.loaded:
            return {"fatal": f"a worker of the cluster cannot load the agent: {self.loaded['fatal']}"}
        if (harness := self.harnesses.get(call["digest"])) is None:
            if len(self.harnesses) >= HARNESSES_KEPT:
                self.harnesses.clear()
            harness = self.harnesses[call["digest"]] = Harness(ray.get(stored))
        if command := self.opening.get("command"):
            return guarded(lambda: of_command(command, self.opening["ray"]["seconds"], call, harness))
        return guarded(lambda: of_agent(self.loaded["function"], call, harness))


def actor_class() -> type:
    """Made in a function, so that it is sent by value: a worker has none of these files yet."""

    class Rollouts:
        def __init__(self, files: Files, opening: Json, pickled: bytes) -> None:
            self.folder = tempfile.TemporaryDirectory(prefix="evolvenet-")
            os.chdir(self.folder.name)
            for name, (content, is_executable) in files.items():
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_bytes(content)
                Path(name).chmod(0o755 if is_executable else 0o644)
            sys.path.insert(0, self.folder.name)
            self.worker = importlib.import_module(f"{PACKAGE}.cluster").Worker(opening, pickled)

        def ready(self) -> None:
            pass

        def reply(self, call: Json, stored: list[Any]) -> Any:
            return self.worker.reply(call, stored[0])

    return Rollouts


class Cluster:
    def __init__(self, opening: Json, function: Function | None) -> None:
        try:
            self.ray: Any = importlib.import_module("ray")
        except ImportError:
            raise Fatal(
                f"{sys.executable} has no Ray; install it with `pip install 'evolvenet[ray]'`"
            ) from None
        self.opening, self.function = opening, function
        self.changed = threading.Condition()
        self.actors, self.stored = list[Any](), dict[str, Any]()
        # The calls that each actor has, and those that have answered since the last loss.
        self.busy, self.ready = list[int](), set[int]()
        self.asked, self.losses, self.trouble = set[int](), 0, ""
        with self.changed:
            self.start()
            try:
                self.wait_for_one()
            except Fatal:
                self.close()
                raise

    def files(self) -> Files:
        """This package, and the project's code: a function's imports, or the files that a command names."""
        if self.function:
            own = {
                file.relative_to(sources.root_of(file)): file for file in sources.Reach(self.function).files()
            }
        else:
            words = [
                Path(word).resolve() for word in shlex.split(self.opening["command"]) if os.path.isfile(word)
            ]
            found = [file for file in words + sources.with_imports(words) if file.is_relative_to(Path.cwd())]
            own = {file.relative_to(Path.cwd()): file for file in found}
        own |= {Path(PACKAGE, file.name): file for file in Path(__file__).parent.glob("*.py")}
        return {name.as_posix(): (file.read_bytes(), os.access(file, os.X_OK)) for name, file in own.items()}

    def start(self) -> None:
        settings, jobs = self.opening["ray"]["settings"], self.opening["ray"]["jobs"]
        address = settings["address"] or os.environ.get("RAY_ADDRESS", "auto")
        try:
            if not self.ray.is_initialized():
                self.ray.init(address, log_to_driver=False, logging_level="error")
            pickled = self.ray.cloudpickle.dumps(self.function)
            # Ray places an actor that asks for nothing at random, whatever the strategy. One byte prevents that.
            options = {"num_cpus": 0, "memory": 1, "scheduling_strategy": "SPREAD"} | settings["options"]
            remote = self.ray.remote(max_concurrency=jobs + 1, max_restarts=-1, **options)(actor_class())
        except Exception as error:
            raise Fatal(f"cannot start the agent on Ray at {address}: {error}") from error
        # One for each node, so that losing a node leaves some.
        nodes = sum(node["Alive"] for node in self.ray.nodes())
        count = max(-(-jobs // (settings["threads"] or THREADS)), min(nodes, jobs))
        files = self.files()
        self.actors = [remote.remote(files, self.opening, pickled) for _ in range(count)]
        self.busy = [0] * count
        self.ask_all()

    def ask_all(self) -> None:
        """When a node goes, its other actors may not have shown it yet. So each has to answer again."""
        self.ready.clear()
        self.losses += 1
        for at in set(range(len(self.actors))) - self.asked:
            self.asked.add(at)
            threading.Thread(target=self.ask, args=(at,), daemon=True).start()

    def ask(self, at: int) -> None:
        while self.actors:
            losses = self.losses
            try:
                self.ray.get(self.actors[at].ready.remote())
            except self.ray.exceptions.ActorUnschedulableError as error:
                self.trouble = str(error)
                return
            except Exception:  # noqa: BLE001
                time.sleep(0.5)
                continue
            with self.changed:
                if losses == self.losses:
                    self.asked.discard(at)
                    self.ready.add(at)
                    return self.changed.notify_all()

    def wait_for_one(self) -> None:
        until = time.monotonic() + PATIENCE
        while not self.ready:
            if self.trouble or not self.actors or time.monotonic() > until:
                why = (
                    self.trouble
                    or f"no node had room in {PATIENCE} s; see `options` under [agent.ray], and `ray status`"
                )
                raise Fatal(f"Ray cannot place the agent: {why}")
            self.changed.wait(0.5)

    def reply(self, call: Json, harness: Harness) -> Json:
        with self.changed:
            self.wait_for_one()
            at = min(self.ready, key=self.busy.__getitem__)
            self.busy[at] += 1
            if call["digest"] not in self.stored:
                if len(self.stored) >= HARNESSES_KEPT:
                    self.stored.clear()
                self.stored[call["digest"]] = self.ray.put(harness.files)
            # In a list it stays a reference, which an actor follows only for a digest that is new to it.
            stored = [self.stored[call["digest"]]]
        try:
            reply: Json = self.ray.get(self.actors[at].reply.remote(call, stored))
            return reply
        except self.ray.exceptions.RayError as error:
            with self.changed:
                if at in self.ready:
                    self.ask_all()
            return {"error": f"Ray lost its worker: {error}"[:1000]}
        finally:
            with self.changed:
                self.busy[at] -= 1

    def close(self) -> None:
        actors, self.actors = self.actors, []
        for actor in actors:
            with contextlib.suppress(Exception):
                self.ray.kill(actor)
