"""Running sweeps."""

from __future__ import annotations

import inspect
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from . import _native
from ._keywords import HELP, Location, request_of
from ._results import Frontier, Result
from ._settings import Settings

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Function = TypeVar("_Function", bound=Callable[..., object])


@contextmanager
def progress_bar(runs: int, shown: bool | None) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the runs done so far. The bar appears only once the work has lasted a while."""
    if shown is None:
        shown = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    began, bars = time.monotonic(), list[Any]()

    def tell(done: int) -> None:
        if shown and not bars and time.monotonic() - began > 0.5:
            from tqdm import tqdm

            bars.append(tqdm(total=runs, initial=done, unit=" runs", leave=False))
        for bar in bars:
            bar.update(done - bar.n)

    try:
        yield tell
    finally:
        for bar in bars:
            bar.close()


def declare_settings(function: _Function) -> _Function:
    """Gives help and completion the keywords, which come from the same declarations as the flags."""
    signature = inspect.signature(function)
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation.__forward_arg__)
        for name, annotation in Settings.__annotations__.items()
    ]
    own = list(signature.parameters.values())[:-1]
    function.__dict__["__signature__"] = signature.replace(parameters=[*own, *keywords])
    function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *(f"{name}: {HELP[name]}" for name in HELP)])
    return function


@declare_settings
def run(file: Location | None = None, /, *, progress: bool | None = None, **settings: Unpack[Settings]) -> Result:
    """Runs a sweep, as `risksweep run` does. With `out` it is kept there, and the same call resumes it.

    Each keyword is a flag's name, with `_` for `-`, and overrides the sweep `file`. An axis takes a value, a list or an
    array, or the flag's own text such as "-1:1:0.1". `env` also takes an `Mdp`, a DataFrame or a Gymnasium
    environment. `policy` also takes an array, a dict or a DataFrame, and `limit` a dict from each cost to its values.
    `progress` shows a bar, which is the default on a terminal and in a notebook. Bad input raises ValueError, as the
    command would.

    """
    if not isinstance(file, str | os.PathLike | None):
        raise TypeError("the first argument is a sweep file; give a model as env=")
    request = request_of(settings)
    request.file = None if file is None else Path(file)
    sweep = _native.Sweep(request, None)
    for doubt in sweep.doubts:
        warnings.warn(doubt, stacklevel=2)
    with progress_bar(sweep.runs, progress) as tell:
        if sweep.out is None and sweep.fits_in_memory:
            tables = sweep.tables(tell)
            result, cautions = Result._in_memory(tables), tables.cautions
        else:
            result = Result(sweep.out)
            cautions = sweep.run(tell, result.path if sweep.out is None else None)
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    return result


def merge(shards: Iterable[Location], out: Location) -> Result:
    """Puts the folders of all the shards of a sweep together."""
    _native.merge([Path(shard) for shard in shards], Path(out))
    return Result(out)


@declare_settings
def frontier(*, require: str | None = None, **settings: Unpack[Settings]) -> Frontier:
    """Finds every policy that is optimal under `entropic` for some λ in the interval `lambda_`, such as (-1.5, 1.5).

    The other keywords are those of one model, and the `level` of the CVaR. `require`, such as "cvar>=-25", picks the
    policy with the best mean that meets it.
    """
    lambda_ = settings.pop("lambda_", None)
    ends = lambda_.split(":") if isinstance(lambda_, str) else [*lambda_] if isinstance(lambda_, Iterable) else []
    if len(ends) != 2:
        raise ValueError("lambda_ is an interval; give its two ends, such as (-1.5, 1.5)")
    found = Frontier(settings.get("out"))
    request = request_of({**settings, "out": found.path})
    doubts, found.spacing, pick = _native.frontier(request, (float(ends[0]), float(ends[1])), require)
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=2)
    if pick:
        found.pick, found.is_met, found.verdict = pick
    return found
