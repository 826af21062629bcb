"""From the array layouts of pymdptoolbox and QuantEcon to sparse rows. A SciPy CSR matrix is not copied."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass
class Rows:
    """Probabilities in compressed sparse row form: a row for each state-action pair, and a column for each state."""

    states: NDArray[np.uint32]
    actions: NDArray[np.uint32]
    offsets: NDArray[np.uint32]
    next: NDArray[np.uint32]
    probabilities: NDArray[np.float64]
    rewards: NDArray[np.float64]
    pays_by_entry: bool
    ends: NDArray[np.bool_]
    """Whether each entry ends the episode. It is empty if none does."""


def indices(numbers: Any, what: str) -> NDArray[np.uint32]:
    converted = np.ascontiguousarray(numbers).astype(np.uint32)
    if not np.array_equal(converted, numbers):
        raise ValueError(f"{what} has to be a whole number, 0 or more")
    return converted


def _without_copy(numbers: NDArray[Any]) -> NDArray[np.uint32]:
    """A negative index becomes too large, and is later refused with the others that are out of range."""
    return np.ascontiguousarray(numbers).view(np.uint32) if numbers.dtype == np.int32 else indices(numbers, "an index")


def by_action(P: Any, R: Any, ends: Any) -> tuple[list[Rows], int]:
    """The rows of pymdptoolbox's matrix for each action, and the number of states."""
    matrices = [_matrix(matrix) for matrix in P]
    shapes = {matrix.shape for matrix in matrices}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 2 or shape[0] != shape[1]:
        raise ValueError("P must be (A, S, S): a square matrix of one size for each action")
    actions, states = len(matrices), shape[0]

    R = R.toarray() if _is_sparse(R) else R
    if not _has_matrices(R):
        R = np.atleast_1d(np.asarray(R, float))
        if R.shape not in [(states,), (states, actions)]:
            raise ValueError(f"R must be ({states},), ({states}, {actions}) or ({actions}, {states}, {states})")
        R = np.broadcast_to(R.reshape(states, -1), (states, actions)).T
    elif [np.shape(own) for own in R] != [shape] * actions:
        raise ValueError(f"R must be ({states},), ({states}, {actions}) or ({actions}, {states}, {states})")
    if ends is not None and [np.shape(own) for own in ends] != [shape] * actions:
        raise ValueError("terminal must list states, have a flag for each state, or be shaped like P")

    every_state = np.arange(states, dtype=np.uint32)
    return [
        _rows(every_state, np.full_like(every_state, action), matrix, R[action], None if ends is None else ends[action])
        for action, matrix in enumerate(matrices)
    ], states


def by_pair(P: Any, R: Any, ends: Any, s_indices: Any, a_indices: Any) -> tuple[list[Rows], int]:
    """The rows of QuantEcon's one matrix for all state-action pairs, and the number of states."""
    if s_indices is None or a_indices is None:
        raise ValueError("s_indices and a_indices go together; give both")
    matrix, states, actions = _matrix(P), indices(s_indices, "a state"), indices(a_indices, "an action")
    if matrix.ndim != 2 or not states.shape == actions.shape == matrix.shape[:1]:
        raise ValueError("P must be (L, S), with a row for each of the L items of s_indices and a_indices")
    if np.shape(R) not in [states.shape, matrix.shape]:
        raise ValueError(f"R must be {states.shape} or {matrix.shape}")
    if ends is not None and np.shape(ends) != matrix.shape:
        raise ValueError("terminal must list states, have a flag for each state, or be shaped like P")
    return [_rows(states, actions, matrix, R, ends)], matrix.shape[1]


def cost_by_action(name: str, cost: Any, outcomes: NDArray[np.uint32], shape: tuple[int, int]) -> NDArray[np.float64]:
    """The amount of each outcome, from its state, action and next state. `shape` counts the actions and the states."""
    (states, actions, following), (A, S) = outcomes, shape
    cost = cost.toarray() if _is_sparse(cost) else cost
    if not _has_matrices(cost) and np.shape(cost) in [(S,), (S, A)]:
        return np.asarray(np.broadcast_to(np.reshape(cost, (S, -1)), (S, A))[states, actions], float)
    if not _has_matrices(cost) or [np.shape(own) for own in cost] != [(S, S)] * A:
        raise ValueError(f"the cost {name} must be ({S},), ({S}, {A}) or ({A}, {S}, {S})")
    amounts = np.zeros(len(states))
    for action in np.unique(actions):
        taken = actions == action
        amounts[taken] = np.asarray(_matrix(cost[action])[states[taken], following[taken]]).ravel()
    return amounts


def cost_by_pair(name: str, cost: Any, outcomes: NDArray[np.uint32], rows: Rows, count: int) -> NDArray[np.float64]:
    """The same in QuantEcon's form, whose pairs are those of `rows`, for `count` states."""
    if np.shape(cost) not in [rows.states.shape, (len(rows.states), count)]:
        raise ValueError(f"the cost {name} must be {rows.states.shape} or {(len(rows.states), count)}")
    listed = rows.states.astype(np.uint64) << 32 | rows.actions
    wanted = outcomes[0].astype(np.uint64) << 32 | outcomes[1]
    order = np.argsort(listed)
    pairs = order[np.searchsorted(listed, wanted, sorter=order)]
    amounts = _matrix(cost)[pairs] if len(np.shape(cost)) == 1 else _matrix(cost)[pairs, outcomes[2]]
    return np.ascontiguousarray(np.asarray(amounts).ravel(), float)


def marks_outcomes(terminal: Any) -> bool:
    """Whether `terminal` is shaped like P, and is not about whole states."""
    return _is_sparse(terminal) or (np.iterable(terminal) and any(_is_sparse(own) or np.ndim(own) for own in terminal))


def in_state_order(values: Any, count: int, names: Sequence[str] | None, what: str) -> Any:
    """A pandas Series goes by its index if that names states. Those that it leaves out get 0."""
    if not hasattr(values, "reindex"):
        return values
    labels, numbers = [*map(str, values.index)], {name: number for number, name in enumerate(names or [])}
    is_counting = labels == [*map(str, range(len(labels)))]
    if len(set(labels)) == len(labels) and numbers.keys() >= set(labels):
        ordered = np.zeros(count, values.to_numpy().dtype)
        ordered[[numbers[label] for label in labels]] = values.to_numpy()
        return ordered
    if not is_counting:
        raise ValueError(
            f"the index of {what} is not the states' names; pass it as an array, in the order of the states"
        )
    return values.to_numpy()


def terminal_states(terminal: Any, count: int, names: Sequence[str] | None) -> NDArray[np.bool_]:
    """A flag for each state, from such flags or from a list of states."""
    if getattr(terminal, "dtype", None) == np.dtype(bool):
        terminal = in_state_order(terminal, count, names, "terminal")
    listed = np.atleast_1d(list(terminal) if isinstance(terminal, set | frozenset) else terminal)
    if listed.dtype == bool:
        if listed.shape != (count,):
            raise ValueError(f"terminal must have a flag for each of the {count} states")
        return np.ascontiguousarray(listed)
    # As a list of states, as many zeros and ones as there are states would leave none to act in, or repeat one.
    if len(listed) == count and listed.dtype.kind in "iuf" and np.isin(listed, [0, 1]).all():
        return listed.astype(bool)
    numbers = {name: number for number, name in enumerate(names or [])}
    flags = np.zeros(count, bool)
    for state in listed.tolist():
        number = numbers.get(str(state), state)
        if number not in range(count):
            raise ValueError(f"terminal has the state {state!r}, which the model lacks")
        flags[int(number)] = True
    return flags


def _is_sparse(array: Any) -> bool:
    return hasattr(array, "tocsr")


def _has_matrices(R: Any) -> bool:
    if isinstance(R, np.ndarray) and R.dtype != object:
        return R.ndim > 2
    return np.iterable(R) and any(_is_sparse(own) or np.ndim(own) == 2 for own in R)


def _matrix(array: Any) -> Any:
    return array.tocsr() if _is_sparse(array) else np.asarray(array, float)


def _rows(states: NDArray[np.uint32], actions: NDArray[np.uint32], matrix: Any, rewards: Any, ends: Any) -> Rows:
    """`rewards` has an item for each row, or is shaped like `matrix`."""
    if _is_sparse(matrix):
        offsets, columns, probabilities = matrix.indptr, matrix.indices, matrix.data
    else:
        nonzero = matrix.nonzero()
        offsets, columns = np.searchsorted(nonzero[0], np.arange(len(matrix) + 1)), nonzero[1]
        probabilities = matrix[nonzero]

    def at_entries(other: Any) -> Any:
        other = _matrix(other)
        is_alike = (
            _is_sparse(other) and np.array_equal(other.indptr, offsets) and np.array_equal(other.indices, columns)
        )
        if is_alike and other.has_canonical_format:
            return other.data
        rows = np.repeat(np.arange(len(states)), np.diff(offsets))
        return np.asarray(other[rows, columns]).ravel() if len(rows) else []

    pays_by_entry = len(np.shape(rewards)) == 2
    return Rows(
        states,
        actions,
        _without_copy(offsets),
        _without_copy(columns),
        np.ascontiguousarray(probabilities, float),
        np.ascontiguousarray(at_entries(rewards) if pays_by_entry else rewards, float),
        pays_by_entry,
        np.ascontiguousarray([] if ends is None else at_entries(ends), bool),
    )
