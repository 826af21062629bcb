"""Does one thing through the command, the Rust library or Python, and times it."""

import csv
import json
import os
import subprocess
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from .headline import ROOT


@dataclass
class Task:
    """`run`, `read`, `frontier` (λ from -1 to 1), or `merge`, `report` or `returns` of some folders."""

    verb: str
    settings: dict[str, str] = field(default_factory=dict)
    folders: list[Path] = field(default_factory=list)


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def words(task: Task, out: Path) -> list[str]:
    flags = [f"--{name}" if text == "true" else f"--{name}={text}" for name, text in task.settings.items()]
    flags += ["--lambda=-1:1"] if task.verb == "frontier" else []
    flags += ["--out", str(out)] if task.verb in ["run", "merge"] else []
    verb = ["run", "--dry-run"] if task.verb == "read" else [task.verb]
    return [*verb, *map(str, task.folders), *flags]


def command(binary: str, task: Task, out: Path) -> float:
    """The whole process, with its results written."""
    line = [binary, *words(task, out)]
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in [1, 2]]
    began = time.perf_counter()
    # subprocess would add the time that it takes to fork this large process.
    if os.waitpid(os.posix_spawn(binary, line, os.environ, file_actions=quiet), 0)[1] != 0:
        raise RuntimeError(f"{' '.join(line)} failed")
    return time.perf_counter() - began


@cache
def library() -> str:
    line = ["cargo", "bench", "--bench", "library", "--no-run", "--message-format", "json"]
    messages = map(json.loads, subprocess.run(line, check=True, stdout=subprocess.PIPE, cwd=ROOT).stdout.splitlines())
    return next(str(each["executable"]) for each in messages if each.get("target", {}).get("name") == "library")


def rust(_: str, task: Task, out: Path) -> float:
    """The call alone. A sweep writes only if it is to save more than its rows."""
    settings = task.settings | ({"out": str(out)} if "save" in task.settings else {})
    paths = [out, *task.folders] if task.verb == "merge" else task.folders
    line = [library(), task.verb, *map(str, paths), *(f"{name}={text}" for name, text in settings.items())]
    return float(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)


def python(_: str, task: Task, out: Path) -> float:
    """The call, and a sweep's summary as a DataFrame."""
    import risksweep

    settings: dict[str, Any] = {name.replace("-", "_"): text for name, text in task.settings.items()}
    calls: dict[str, Callable[[], object]] = {
        "run": lambda: risksweep.run(**settings, progress=False).summary,
        "read": lambda: risksweep.Mdp.from_csv(settings["env"]),
        "frontier": lambda: risksweep.frontier(lambda_=(-1, 1), **settings).table,
        "merge": lambda: risksweep.merge(task.folders, out),
        "report": lambda: risksweep.load(task.folders[0]).report(),
        "returns": lambda: risksweep.load(task.folders[0]).returns().evar(0.05),
    }
    with warnings.catch_warnings(action="ignore"):
        return timed(calls[task.verb])


INTERFACES = {"command": command, "rust": rust, "python": python}


def total(out: Path, column: str) -> int:
    with open(out / "runs.csv", newline="") as table:
        return sum(int(row[column] or 0) for row in csv.DictReader(table))
