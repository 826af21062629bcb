"""Runs steps within a budget of time, and writes down how each one ended."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ..headline import ROOT

# Each gives its result in a line.
Steps = Mapping[str, Callable[[], str]]


class Skipped(Exception):
    """The machine lacks something that a step needs."""


class OutOfTime(Exception):
    """A step was stopped at its deadline."""


class Report:
    """Every line goes to the file and the terminal at once, so an interruption loses nothing."""

    def __init__(self, path: Path) -> None:
        self.file = path.open("w", encoding="utf-8")
        self.failed: list[str] = []

    def write(self, line: str) -> None:
        for stream in [self.file, None]:
            print(line, file=stream, flush=True)

    def section(self, title: str) -> None:
        self.write(f"\n## {title}\n")


class Runner:
    def __init__(self, seconds: float) -> None:
        self.began = time.monotonic()
        self.end = self.deadline = self.began + seconds

    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def left(self) -> float:
        """The seconds that the step in progress still has."""
        return self.deadline - time.monotonic()

    def take(self, steps: Steps, share: float, report: Report) -> None:
        """Gives the `steps` that `share` of the remaining time. Whatever they leave goes to later ones."""
        end = time.monotonic() + share * (self.end - time.monotonic())
        for index, (name, step) in enumerate(steps.items()):
            # Twice an even share, since most steps need less.
            self.deadline = time.monotonic() + (end - time.monotonic()) * 2 / (len(steps) - index + 1)
            try:
                result = step()
            except Skipped as lack:
                result = f"SKIPPED, since {lack}"
            except Exception as cause:
                result = f"NOT FINISHED {cause}" if isinstance(cause, OutOfTime) else f"FAILED: {cause}"
                report.failed.append(name)
            report.write(f"- {name}: {result}")

    def output(self, words: Sequence[str], *, may_fail: bool = False, variables: Mapping[str, str] = {}) -> str:
        """Runs a program to its end or to the deadline, and returns what it printed."""
        if not shutil.which(words[0]):
            raise Skipped(f"there is no {words[0]}")
        limit = max(self.left(), 0)
        pipe, env = subprocess.PIPE, {**os.environ, **variables}
        with subprocess.Popen(words, stdout=pipe, stderr=pipe, cwd=ROOT, env=env, start_new_session=True) as process:
            try:
                printed, complaints = (text.decode(errors="replace") for text in process.communicate(timeout=limit))
            except subprocess.TimeoutExpired:
                raise OutOfTime(f"in {limit:.0f} s") from None
            finally:
                # With all that it started, which could otherwise hold the GPU.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        if "ModuleNotFoundError" in complaints:
            raise Skipped(f"Python has {complaints.strip().rpartition(': ')[2].lower()}")
        if process.returncode != 0 and not may_fail:
            lines = [line for line in (printed + complaints).splitlines() if line.strip() and not line.endswith(" ok")]
            raise RuntimeError(f"exit code {process.returncode}: " + " / ".join(lines[-6:])[-800:])
        return printed
