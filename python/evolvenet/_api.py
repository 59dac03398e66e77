"""`optimize`, `evaluate` and `run_node`."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, TypeVar

from ._binary import run
from ._gepa import Adapted, adapters_proposer, adapters_score, is_adapter
from ._project import Place, configure, deployed, flat, folder_for, keyed, keys_of, put_harness, put_tasks
from ._results import Adaptation, Cost, Estimate, Evaluation, HeldOut, Result
from ._values import Error
from .runner.roles import Function, Json

Judge = Callable[[Json, Any], Any] | str | None
Evolver = Callable[[Json, dict[str, str]], Any] | str | None
Made = TypeVar("Made", Estimate, HeldOut)


def made(kind: type[Made], json: Json) -> Made:
    return kind(**{field.name: json[field.name] for field in fields(kind)})


def prepare(
    folder: Path,
    harness: Place | Mapping[str, str] | None,
    tasks: Place | Iterable[Any] | None,
    tools: Json,
    keys: Json,
    needed: Iterable[str] = ("agent",),
) -> dict[str, Function]:
    """Writes the project, and returns the functions that this process has to answer with."""
    if is_adapter(adapter := tools["agent"]):
        if not isinstance(harness, Mapping) or tasks is None or isinstance(tasks, str | os.PathLike):
            raise Error(
                "with a GEPA adapter, `harness` is the seed candidate and `tasks` is a list of its items"
            )
        agent = Adapted(adapter, tasks, harness)
        tasks = agent.tasks()
        tools = {
            "agent": agent,
            "judge": tools["judge"] or adapters_score,
            "evolver": tools["evolver"] or adapters_proposer(adapter, list(harness)),
        }
    own: Json = {}
    if isinstance(harness, str | os.PathLike) and folder.is_relative_to(Path(harness).resolve()):
        raise Error(
            "`project` is inside the harness, where the agent would read the answers; use another folder"
        )
    for role in needed:
        if (
            tools[role] is None
            and not (folder / "evolvenet.toml").exists()
            and not any(
                key.startswith((role, "model")) and key.endswith(("kind", "command", "python", "url"))
                for key in keys
            )
        ):
            raise Error(f"there is no {role}; give a function, or the name of a built-in one, as `{role}`")
    for role, tool in tools.items():
        own |= keys_of(role, tool)
    if not (folder / "evolvenet.toml").exists():
        own["interpreter"] = sys.executable
    if harness is not None:
        own["harness"] = put_harness(folder, harness)
    if tasks is not None:
        own["tasks"] = put_tasks(folder, tasks)
    configure(folder, own | keys)
    return {role: tool for role, tool in tools.items() if callable(tool)}


def given(settings: Mapping[str, Any] | None, **keys: Any) -> Json:
    """What is not given stays as the project has it."""
    named = {key.replace("_", "."): value for key, value in keys.items() if value is not None}
    return dict(flat(named)) | dict(flat(settings or {}))


def adaptations(folder: Path) -> list[Adaptation]:
    def of(shown: Json) -> Adaptation:
        estimate = shown["estimate"] and made(Estimate, shown["estimate"])
        why_not = shown["standing"].get("why", "")
        reason = " ".join(map(str, why_not.values())) if isinstance(why_not, dict) else why_not
        return Adaptation(
            shown["id"], shown["standing"]["state"], reason, shown["reason"], shown["diff"], estimate
        )

    found = [of(run(folder, "show", name)) for name in run(folder, "log")["standings"]]
    return sorted(
        found, key=lambda one: (one.state != "in-use", -(one.estimate.mean if one.estimate else -1))
    )


def optimize(
    harness: Place | Mapping[str, str],
    tasks: Place | Iterable[Any],
    *,
    agent: Any = None,
    judge: Judge = None,
    evolver: Evolver = None,
    rollouts: int | None = None,
    jobs: int | None = None,
    project: Place | None = None,
    model: Mapping[str, Any] | None = None,
    engine: Literal["local", "ray"] | None = None,
    timeout: float | str | None = None,
    seed: int | None = None,
    version: str | None = None,
    settings: Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> Result:
    """Improves a harness on the tasks, and says what held-out ones make of it.

    Args:
        harness: A folder, which is not changed, or a dict of path to text.
        tasks: A file, or dicts with `input` and `expected`.
        agent: `agent(task, harness)` returns the answer. It may also be a GEPA adapter, or a built-in kind.
        judge: `judge(task, answer)` returns a score from 0 to 1, or `(score, feedback)`. The default is `"exact"`.
        evolver: `evolver(brief, harness)` returns the files that it changes. It may also be a built-in kind.
        rollouts: The most runs of the agent; 500 by default.
        jobs: How many calls run at once, in threads; 1 by default.
        project: A folder that keeps the run, so that it resumes, and that the `evolvenet` command can use.
        model: The `url` and the `name` of the model for built-in kinds.
        engine: `"ray"` runs the agent on a Ray cluster.
        timeout: For one call of the agent or the judge, in seconds; 300 by default.
        seed: Decides which tasks are visible, hidden and held out.
        version: Any text. With it, the cache goes by the functions' code and this, and not by the objects that they use.
        settings: Other keys of `evolvenet.toml`, such as `{"gate": {"adopt": "likely"}}`.
        quiet: Print no decisions meanwhile.
    """
    keys = given(
        settings,
        budget_rollouts=rollouts,
        agent_jobs=jobs,
        model=model,
        agent_engine=engine,
        agent_timeout=timeout,
        agent_version=version,
        seed=seed,
    )
    with folder_for(project) as folder:
        started = time.monotonic()
        functions = prepare(
            folder,
            harness,
            tasks,
            {"agent": agent, "judge": judge, "evolver": evolver},
            keys,
            ("agent", "evolver"),
        )
        before = run(folder, "status")
        with keyed(folder, functions, version is not None) as offered:
            done = run(folder, "evolve", functions=offered, is_quiet=quiet)
        money = run(folder, "status")["money"]["total"] - before["money"]["total"]
        carried_on = (
            f"this call went on from version {before['version']}, which earlier calls left in `project`, "
            "and not from `harness`; to start anew, name another `project`"
        )
        return Result(
            verdict=done["verdict"],
            harness=deployed(folder),
            held_out=made(HeldOut, done["held_out"]),
            adaptations=adaptations(folder),
            cost=Cost(done["rollouts"], done["proposals"], money, time.monotonic() - started),
            stopped=done["stopped"],
            warnings=done["warnings"] + ([carried_on] if before["version"] else []),
        )


def evaluate(
    harness: Place | Mapping[str, str],
    tasks: Place | Iterable[Any],
    *,
    agent: Any = None,
    judge: Judge = None,
    repeats: int = 1,
    jobs: int | None = None,
    project: Place | None = None,
    model: Mapping[str, Any] | None = None,
    engine: Literal["local", "ray"] | None = None,
    timeout: float | str | None = None,
    version: str | None = None,
    settings: Mapping[str, Any] | None = None,
    quiet: bool = False,
) -> Evaluation:
    """Scores a harness on all tasks, `repeats` times each. The other arguments are those of `optimize`.

    A `project` only keeps its results, apart from all else that is there.
    """
    keys = given(
        settings,
        agent_jobs=jobs,
        model=model,
        agent_engine=engine,
        agent_timeout=timeout,
        agent_version=version,
    )
    with folder_for(project and Path(project, ".evolvenet/evaluations")) as folder:
        (folder / "evolvenet.toml").unlink(missing_ok=True)
        functions = prepare(folder, harness, tasks, {"agent": agent, "judge": judge, "evolver": None}, keys)
        with keyed(folder, functions, version is not None) as offered:
            done = run(folder, "eval", f"--repeats={repeats}", functions=offered, is_quiet=quiet)
    errors = {failure["id"]: failure["error"] for failure in done["failed"]}
    return Evaluation(
        done["score"],
        done["low"],
        done["high"],
        done["tasks"],
        done["rollouts"],
        done["cached"],
        done["wrong"],
        errors,
    )


def run_node(
    project: Place,
    *,
    agent: Function | str | None = None,
    judge: Judge = None,
    evolver: Evolver = None,
    join: str | None = None,
    rounds: int | None = None,
    version: str | None = None,
    quiet: bool = False,
) -> dict[str, str]:
    """Runs a project as a node of a network, with functions of this process, and returns its harness.

    `join` is the operator's invite, which is needed once. Without `rounds` it runs until Ctrl-C.
    """
    options = [
        f"--{name}={value}" for name, value in (("join", join), ("rounds", rounds)) if value is not None
    ]
    with folder_for(project) as folder:
        functions = prepare(
            folder,
            None,
            None,
            {"agent": agent, "judge": judge, "evolver": evolver},
            given(None, agent_version=version),
        )
        with keyed(folder, functions, version is not None) as offered:
            run(folder, "node", "run", *options, functions=offered, is_quiet=quiet)
        return deployed(folder)
