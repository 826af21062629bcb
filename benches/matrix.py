"""Times every case through each interface beside its peer, and lists them from the worst ratio to the best."""

import itertools
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from .cases import Case, cases
from .interfaces import INTERFACES, Task, command, total
from .models import problems

# Below this, a process or a DataFrame is mostly its own start, which the peers' times leave out.
INSTANT = 0.02


@dataclass
class Row:
    case: Case
    ours: dict[str, float]
    peer: float

    def ratio(self) -> float:
        """Of the slowest interface, or of the fastest where all are instant."""
        slowest = max(self.ours.values())
        return self.peer / (slowest if slowest > INSTANT else min(self.ours.values()))

    def __str__(self) -> str:
        times = " | ".join(f"{1000 * seconds:,.1f}" for seconds in [*self.ours.values(), self.peer])
        return f"| {self.case.name} | {self.case.runs:,} | {times} | {self.case.peer_name} | {self.ratio():.2f}× |"


def best(trial: Callable[[], float], repeats: int) -> float:
    """A trial of more than half a second is steady enough to make once."""
    first = trial()
    return min([first, *(trial() for _ in range(repeats - 1 if first < 0.5 else 0))])


def measure(case: Case, binary: str, through: list[str], repeats: int) -> Row:
    with TemporaryDirectory() as scratch:
        outs = (Path(scratch) / str(number) for number in itertools.count())

        def store(task: Task) -> Path:
            command(binary, task, out := next(outs))
            return out

        task, peer = case.prepare(store)

        written: Path | None = None

        def trial(name: str) -> float:
            nonlocal written
            out = next(outs)
            written = out if name == "command" else written
            return INTERFACES[name](binary, task, out)

        # A peer's threads spin for a while after their work.
        time.sleep(0.05)
        ours = {name: best(partial(trial, name), repeats) for name in through}
        own_work = total(written or store(task), case.unit) if case.unit else 0

        def for_our_work() -> float:
            preparing, working, work = peer()
            return preparing + working * (own_work / work if own_work else 1)

        return Row(case, ours, best(for_our_work, repeats))


def compare(binary: str, through: list[str], only: str, repeats: int, others: Path) -> None:
    chosen = {f"{case.name} x{case.runs} {case.peer_name}": case for case in cases(problems(binary, others))}
    rows = []
    for name, case in chosen.items():
        if re.search(only, name):
            rows.append(measure(case, binary, through, repeats))
            print(rows[-1], file=sys.stderr, flush=True)
    print(f"\n| case | runs | {' | '.join(f'{name}, ms' for name in [*through, 'peer'])} | peer | ratio |")
    print("|---" * (len(through) + 5) + "|", *sorted(rows, key=Row.ratio), sep="\n")
