"""The matrix's models. Each is a file, so that risksweep and its peers start from the same bytes."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from .headline import ROOT
from .peers import tables_arrow

FOLDER = ROOT / "target/bench-models"


@dataclass(frozen=True)
class Problem:
    name: str
    path: Path
    gamma: float
    # Counted from the file's first state, whose number is `first`.
    start: int = 0
    first: int = 0

    def settings(self) -> dict[str, str]:
        return {"env": str(self.path), "start": str(self.first + self.start), "gamma": str(self.gamma)}


def exported(binary: str, env: str, rows: int, columns: int) -> Problem:
    path = FOLDER / f"{env}-{rows}x{columns}.csv"
    with path.open("wb") as file:
        command = [binary, "export", "--env", env, "--size", f"{rows}x{columns}"]
        subprocess.run(command, check=True, stdout=file, stderr=subprocess.DEVNULL)
    return Problem(path.stem, path, 0.99, start=(rows - 1) * columns)


def random(states: int, actions: int, outcomes: int) -> Problem:
    """Every outcome leads anywhere, and no episode ends."""
    path = FOLDER / f"random-{states}x{actions}x{outcomes}.csv"
    if not path.exists():
        rows, source = np.arange(states * actions * outcomes), np.random.default_rng(0)
        columns = {
            "idstatefrom": rows // (actions * outcomes),
            "idaction": rows // outcomes % actions,
            "idstateto": source.integers(states, size=len(rows)),
            "probability": source.dirichlet(np.ones(outcomes), states * actions).ravel(),
            "reward": source.normal(size=len(rows)).round(3),
        }
        tables_arrow.write(pa.table(columns), path.with_suffix(".partial"))
        path.with_suffix(".partial").rename(path)
    return Problem(path.stem, path, 0.9)


def problems(binary: str, others: Path) -> list[Problem]:
    FOLDER.mkdir(parents=True, exist_ok=True)
    borrowed = [
        Problem("taxi", others / "gymnasium/taxi.csv", 0.99, start=1),
        Problem("inventory1", others / "dra-q-la/inventory1.csv", 0.9, first=1),
    ]
    for missing in (problem for problem in borrowed if not problem.path.exists()):
        print(f"Left out, since there is no such file: {missing.path}", file=sys.stderr)
    return [
        exported(binary, "river", 5, 5),
        exported(binary, "river", 100, 100),
        exported(binary, "cliff", 10, 20),
        *(problem for problem in borrowed if problem.path.exists()),
        random(200, 5, 50),
        random(1_000_000, 2, 2),
    ]
