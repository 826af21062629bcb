"""Results in memory or in a folder, as pandas DataFrames."""

from __future__ import annotations

import html
import json
import os
import secrets
import shutil
import tempfile
import weakref
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    import pandas as pd

# Keeps alive each temporary folder that holds a report, since the caller may have kept only the report's path.
_REPORTED: list[Folder] = []


def _remove(folder: str, owner: int) -> None:
    # A forked child has copies of its parent's objects, and would take their folders with it.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Folder:
    """A set of results. Its tables are read when they are first used, and an empty cell is missing."""

    _tables: _native.Tables | None = None
    """The tables in memory, until something needs them in a folder."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._is_temporary = path is None
        if path is not None:
            self.path = Path(path).absolute()

    @cached_property
    def path(self) -> Path:
        """The folder. Unless `out` was given, it is made when first needed, and lasts only as long as this object."""
        temporary = tempfile.mkdtemp(prefix="risksweep-")
        weakref.finalize(self, _remove, temporary, os.getpid())
        path = Path(temporary, "results").absolute()
        if (tables := self._tables) is not None:
            tables.write(path)
        # The path is stored before the tables are dropped, so that another thread always finds one or the other.
        first: Path = self.__dict__.setdefault("path", path)
        self._tables = None
        return first

    def __getstate__(self) -> tuple[dict[str, Any], dict[Path, bytes]]:
        """A temporary folder travels with the object, since a copy can outlive it or be on another machine."""
        paths = self.path.rglob("*") if self._is_temporary else []
        return self.__dict__, {path.relative_to(self.path): path.read_bytes() for path in paths if path.is_file()}

    def __setstate__(self, state: tuple[dict[str, Any], dict[Path, bytes]]) -> None:
        self.__dict__.update(state[0])
        if self._is_temporary:
            del self.path
            for name, content in state[1].items():
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.path / name).write_bytes(content)

    def _table(self, name: str) -> pd.DataFrame:
        # pandas takes longer to import than most sweeps take to run.
        import numpy as np
        import pandas as pd

        tables, columns = self._tables, dict[str, Any]()
        for column, values, rest in _native.read_table(self.path, name) if tables is None else tables.read(name):
            if isinstance(rest, list):
                columns[column] = pd.Series([None, *rest[1:]]).array.take(values.astype(np.intp))
            elif rest is not None:
                nullable = pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray
                columns[column] = nullable(values, rest)
            else:
                columns[column] = values
        return pd.DataFrame(columns, copy=False)

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """The whole sweep with its defaults, the hashes of its inputs, and what it ran on."""
        return dict(json.loads((self.path / "manifest.json").read_bytes()))

    @cached_property
    def policy(self) -> pd.DataFrame:
        """Each run's action in each state. A sweep has it with save="policy"."""
        return self._table("policy")

    def returns(self, run: int = 0) -> _native.Returns:
        """The distribution of the discounted return under the policy of `run`."""
        return _native.Returns(self.path, run)

    def agent(self, run: int = 0, *, seed: int | None = None) -> _native.Agent:
        """Follows the policy of `run` in your own loop, with `reset()`, `act(state)` and `observe(reward)`.

        Only a random policy uses the `seed`. Without one, each agent draws differently.
        """
        return _native.Agent(self.path, run, secrets.randbits(64) if seed is None else seed)

    def report(self, out: str | os.PathLike[str] | None = None) -> Path:
        """Writes report.html and its figures into the folder `out`, and returns the page's path.

        By default that is the results' own folder. If that is temporary, it then lasts until Python exits.
        """
        if out is None and self._is_temporary:
            _REPORTED.append(self)
        return _native.report(self.path, Path(self.path if out is None else out))

    def _repr_html_(self) -> str:
        return _native.figures(self.path)

    def __repr__(self) -> str:
        if (tables := self._tables) is not None:
            return f"{type(self).__name__}(in memory, runs={tables.runs})"
        return f"{type(self).__name__}({str(self.path)!r}, runs={self.manifest['runs']})"


class Result(Folder):
    """A complete sweep. In a notebook it shows its figures."""

    @classmethod
    def _in_memory(cls, tables: _native.Tables) -> Result:
        result = cls()
        result._tables = tables
        return result

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run."""
        return self._table("runs")

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each group of runs that differ only by seed."""
        return self._table("summary")

    @cached_property
    def values(self) -> pd.DataFrame:
        """Each run's Q, with save="values"."""
        return self._table("values")

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Each run's course by episode or iteration, with save="curves"."""
        return self._table("curves")


class Frontier(Folder):
    """The optimal policies over an interval of λ."""

    spacing: float | None = None
    """A policy can be missed only in an interval narrower than this, with one and the same policy on both sides."""
    pick: int | None = None
    """With `require`: the policy with the best mean that meets it, or else the nearest."""
    is_met: bool | None = None
    verdict: str | None = None
    """The two above, in words."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each policy, in rising λ."""
        return self._table("frontier")

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self.verdict or '')}</p>{super()._repr_html_()}"


def load(folder: str | os.PathLike[str]) -> Any:
    """Opens stored results: a `Result`, or a `Frontier`. A folder that is unfinished or damaged raises ValueError."""
    _native.check(Path(folder))
    result = Result(folder)
    return Frontier(result.path) if result.manifest["spec"].get("frontier") else result
