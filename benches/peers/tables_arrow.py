"""Baselines for the files: reading a model, and writing, merging and summarising tables, by Arrow on all cores."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from .river import Array


class Model(NamedTuple):
    """Sparse rows. One more state, which has no actions, follows the end of an episode."""

    first_pair: Array
    first_outcome: Array
    following: Array
    chance: Array
    reward: Array


def read(path: Path) -> Model:
    """A file whose states are numbers without gaps. The first becomes state 0. Nothing is checked."""
    table = pyarrow.csv.read_csv(path)
    state, action, following, chance, reward, *ends = (column.to_numpy() for column in table.columns)
    first, key = state.min(), state * (action.max() + 1) + action
    states = max(state.max(), following.max()) + 1 - first
    following = np.where(ends[0], states, following - first) if ends else following - first
    order = slice(None) if (key[1:] >= key[:-1]).all() else np.argsort(key, kind="stable")
    first_outcome = np.flatnonzero(np.diff(key[order], prepend=-1))
    actions = np.bincount(state[order][first_outcome] - first, minlength=states + 1)
    return Model(
        np.append(0, actions.cumsum()).astype(np.uint32),
        np.append(first_outcome, len(key)).astype(np.uint32),
        following[order].astype(np.uint32),
        np.array(chance[order], float),
        np.array(reward[order], float),
    )


def write(table: pa.Table, path: Path) -> None:
    (pyarrow.parquet.write_table if path.suffix == ".parquet" else pyarrow.csv.write_csv)(table, path)


def merge(shards: list[Path], path: Path) -> None:
    table = pa.concat_tables([pyarrow.csv.read_csv(shard) for shard in shards], promote_options="permissive")
    write(table.sort_by("run"), path)


def summarise(path: Path, axes: list[str]) -> pa.Table:
    """The numbers behind a report, with nothing drawn."""
    wanted = [(column, figure) for column in ["v_start", "regret"] for figure in ["mean", "stddev"]]
    return pyarrow.csv.read_csv(path).group_by(axes).aggregate(wanted)
