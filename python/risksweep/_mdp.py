"""Your own models."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _native
from ._gymnasium import check_table
from ._request import Request

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


class Mdp:
    """A model to pass as `env`. It is checked when it is made, and a bad one raises ValueError."""

    def __init__(self, name: str, files: dict[str, bytes]) -> None:
        self.name = name
        """What the column `env` calls it."""
        self._files = files
        # Where it starts is left to the sweep, unless it comes with a start of its own.
        start = {} if len(files) > 1 else {"start": "uniform"}
        sweep = _native.Sweep(Request({"env": name, "backend": "cpu", **start}, files), None)
        self._outline = re.sub(r", starting in [^;]*", "", sweep.outlines[0])

    def __repr__(self) -> str:
        return f"<Mdp {self._outline}>"

    @classmethod
    def from_csv(cls, path: str | os.PathLike[str]) -> Mdp:
        """An MDP file, as the command takes it."""
        return cls(os.fspath(path), {})

    @classmethod
    def from_frame(cls, table: Any, *, name: str = "frame") -> Mdp:
        """A pandas DataFrame with the columns of an MDP file."""
        return cls._named(name, {"": table.to_csv(index=False, lineterminator="\n").encode()})

    @classmethod
    def from_arrays(cls, P: Any, R: Any, *, start: ArrayLike | None = None, name: str = "arrays") -> Mdp:
        """A model in pymdptoolbox's shapes, with states and actions numbered from 0.

        `P` is (A, S, S), or a sequence of A matrices that are dense or SciPy sparse. `R` is (S,), (S, A), or shaped
        like `P`. Only with the last can a reward depend on the outcome, and so be a risk in itself. `start` gives each
        state's probability, and by default the model starts in state 0.

        A state lacks an action whose row of `P` is all zeros, or whose reward is -inf. With no action left by `P`, it
        ends the episode.

        These shapes hold one reward for each next state. Averaging several into it would erase their risk, so use
        `from_frame` for such a model, and for names.
        """
        import numpy as np

        matrices = [_matrix(matrix) for matrix in P]
        shapes = {matrix.shape for matrix in matrices}
        if len(shapes) != 1 or len(shape := shapes.pop()) != 2 or shape[0] != shape[1]:
            raise ValueError("P must be (A, S, S): a square matrix of one size for each action")
        parts = []
        for action, (matrix, rewards) in enumerate(zip(matrices, _rewards(R, len(matrices), shape[0]), strict=True)):
            states, following = matrix.nonzero()
            moves = np.column_stack([states, np.full_like(states, action), following, np.zeros_like(states)])
            parts.append((moves, _entries(matrix, states, following), _entries(rewards, states, following)))
        moves, probabilities, rewards = map(np.concatenate, zip(*parts, strict=True))
        if not len(moves):
            raise ValueError("P is all zeros, so no state has an action")
        # A state that has no action and that nothing leads to is still one of the model's, as an impossible outcome.
        unseen = np.flatnonzero(np.bincount(moves[:, [0, 2]].ravel(), minlength=shape[0]) == 0)
        if len(unseen):
            moves = np.vstack([moves, [(*moves[0, :2], state, 0) for state in unseen]])
            probabilities, rewards = (np.pad(column, (0, len(unseen))) for column in (probabilities, rewards))
        if start is not None and np.shape(start) != shape[:1]:
            raise ValueError(f"start must have a probability for each of the {shape[0]} states")
        return cls._of_rows(name, moves, probabilities, rewards, start)

    @classmethod
    def from_gymnasium(cls, env: Any) -> Mdp:
        """A Gymnasium environment that has a table `P`, such as FrozenLake or Taxi, with its start distribution.

        A copy of it is played, and it is refused if `step` does what `P` does not say, or if a wrapper changes the
        rewards or the actions. A time limit is no part of the model: give `horizon` or `max_steps` for that.
        """
        import numpy as np

        inner = getattr(env, "unwrapped", env)
        if not hasattr(inner, "P"):
            raise ValueError(f"{inner} has no table P of its transitions, so it is no finite MDP that can be read")
        rows = np.array(
            [
                (state, action, following, ends, probability, reward)
                for state, actions in inner.P.items()
                for action, outcomes in actions.items()
                for probability, following, reward, ends in outcomes
            ],
            float,
        )
        name = getattr(getattr(env, "spec", None), "id", type(inner).__name__)
        check_table(env, name)
        return cls._of_rows(name, rows[:, :4], rows[:, 4], rows[:, 5], getattr(inner, "initial_state_distrib", None))

    @classmethod
    def _of_rows(
        cls, name: str, moves: NDArray[Any], probabilities: NDArray[Any], rewards: NDArray[Any], start: ArrayLike | None
    ) -> Mdp:
        import numpy as np

        for what, wrong in [
            ("probability that is negative or not finite", ~(np.isfinite(probabilities) & (probabilities >= 0))),
            ("reward that is not finite, nor -inf to forbid it", ~(rewards < np.inf)),
        ]:
            for state, action, *_ in moves[wrong][:1].astype(int):
                raise ValueError(f"state {state}, action {action} has a {what}")
        files = {"": _native.model_csv(moves.astype(np.int64), probabilities.astype(float), rewards.astype(float))}
        if start is not None:
            lines = (
                f"{state},{chance!r}\n" for state, chance in enumerate(np.asarray(start, float).tolist()) if chance
            )
            files[".start.csv"] = ("state,probability\n" + "".join(lines)).encode()
        return cls._named(name, files)

    @classmethod
    def _named(cls, name: str, files: dict[str, bytes]) -> Mdp:
        """Of `files` that are given by what follows the model's name."""
        # The hash keeps two models apart in one sweep, and a changed one out of an earlier one's folder.
        name = re.sub(r"[^\w.-]", "_", name) + "-" + hashlib.sha256(b"".join(files.values())).hexdigest()[:8]
        return cls(name, {name + suffix: text for suffix, text in files.items()})


def _matrix(given: Any) -> Any:
    """A sparse one has its repeated entries summed, as SciPy means them."""
    import numpy as np

    return given.tocoo().tocsr() if hasattr(given, "tocoo") else np.asarray(given, float)


def _entries(matrix: Any, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
    import numpy as np

    return np.asarray(matrix[rows, columns], float).ravel() if len(rows) else np.zeros(0)


def _rewards(R: Any, actions: int, states: int) -> Iterator[Any]:
    """For each action, a matrix by state and next state."""
    import numpy as np

    R = R.toarray() if hasattr(R, "toarray") else R
    if not (np.iterable(R) and any(hasattr(own, "tocsr") or np.ndim(own) == 2 for own in R)):
        R = np.atleast_1d(np.asarray(R, float))
        if R.shape in [(states,), (states, actions)]:
            by_action = np.broadcast_to(R.reshape(states, -1), (states, actions)).T
            R = [np.broadcast_to(own[:, None], (states, states)) for own in by_action]
    if [np.shape(own) for own in R] != [(states, states)] * actions:
        raise ValueError(f"R must be ({states},), ({states}, {actions}) or ({actions}, {states}, {states})")
    return map(_matrix, R)
