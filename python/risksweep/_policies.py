"""Policies that are given as arrays, dicts or DataFrames, as the table that the setting `policy` reads."""

from __future__ import annotations

import csv
import hashlib
import io
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._request import Request

_STATE_COLUMNS = {"state", "idstate", "stateid"}


def is_one_policy(value: Any) -> bool:
    """Whether `value` is a policy itself, and neither the name of one nor a list of several."""
    if isinstance(value, Mapping) or hasattr(value, "reindex"):
        return True
    if hasattr(value, "ndim"):
        return bool(value.ndim > 0 and value.dtype.kind in "iufb")
    is_list = isinstance(value, Sequence) and not isinstance(value, str | bytes | os.PathLike) and len(value) > 0
    return is_list and all(isinstance(item, numbers.Real | list | tuple) for item in value)


def provide(request: Request, policy: Any) -> str:
    """Adds the table of `policy` to the files of `request`, and returns the text that names it."""
    text = _of_frame(policy) if hasattr(policy, "columns") else _table(*_rows(policy))
    # The hash keeps two policies apart in one sweep, and a changed one out of an earlier one's folder.
    name = f"policy-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
    request.files[name] = text.encode()
    has_several = "run" in getattr(policy, "columns", ()) and policy["run"].nunique() > 1
    return f"{name}#all" if has_several else name


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()


def _of_frame(frame: Any) -> str:
    columns = {str(column).lower().replace("_", "").replace(" ", "") for column in frame.columns}
    if columns & _STATE_COLUMNS:
        return str(frame.to_csv(index=False, lineterminator="\n"))
    if "action" in columns:
        return str(frame.to_csv(index_label=None if frame.index.nlevels > 1 else "state", lineterminator="\n"))
    # A row for each state, and a column for each action.
    return _table(*_rows(frame.to_dict("index")))


def _rows(policy: Any) -> tuple[list[str], list[tuple[object, ...]]]:
    if hasattr(policy, "items"):
        draws = ((state, own if hasattr(own, "items") else {own: 1}) for state, own in policy.items())
        rows: list[tuple[object, ...]] = [(state, *own) for state, draw in draws for own in draw.items()]
        return ["state", "action", "probability"], rows

    import numpy as np

    array = np.asarray(policy, float)
    if array.ndim == 1:
        return ["state_position", "action"], [(state, f"{action:.15g}") for state, action in enumerate(array.tolist())]
    if array.ndim != 2:
        raise ValueError(
            "a policy is an array of an action for each state, or of a probability for each state and action"
        )
    states, actions = array.nonzero()
    rows = [*zip(states.tolist(), actions.tolist(), array[states, actions].tolist(), strict=True)]
    return ["state_position", "action_position", "probability"], rows
