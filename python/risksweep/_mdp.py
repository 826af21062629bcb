"""Your own models."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._gymnasium import check_table

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Mdp:
    """A model to pass as `env`. It is checked when it is made, and a bad one raises ValueError."""

    def __init__(self, model: _native.Model, *, is_file: bool = False) -> None:
        self.name = model.name
        """What the column `env` calls it."""
        self._outline = str(model)
        # A sweep reads a file again, so that its folder records the file and needs no copy.
        self._model = None if is_file else model

    def __repr__(self) -> str:
        return f"<Mdp {self._outline}>"

    @classmethod
    def from_csv(cls, path: str | os.PathLike[str]) -> Mdp:
        """An MDP file, as the command takes it."""
        return cls(_native.Model.read(os.fspath(path)), is_file=True)

    @classmethod
    def from_frame(cls, table: Any, *, name: str = "frame") -> Mdp:
        """A pandas DataFrame with the columns of an MDP file. It is read by the same rules as a file."""
        text = table.to_csv(index=False, lineterminator="\n").encode()
        # The hash keeps two models apart in one sweep, and a changed one out of an earlier one's folder.
        return cls(_native.Model(re.sub(r"[^\w.-]", "_", name) + "-" + hashlib.sha256(text).hexdigest()[:8], text))

    @classmethod
    def from_arrays(
        cls,
        P: Any,
        R: Any,
        *,
        s_indices: ArrayLike | None = None,
        a_indices: ArrayLike | None = None,
        start: ArrayLike | None = None,
        terminal: Any = None,
        states: Iterable[object] | None = None,
        actions: Iterable[object] | None = None,
        costs: Mapping[str, Any] | None = None,
        name: str = "arrays",
    ) -> Mdp:
        """A model from arrays that are dense or SciPy sparse, with S states and A actions numbered from 0.

        In pymdptoolbox's form, `P` is (A, S, S) or a sequence of A matrices, and `R` is (S,), (S, A) or shaped like
        `P`. In QuantEcon's form, `s_indices` and `a_indices` list L state-action pairs, `P` is (L, S), and `R` is (L,)
        or shaped like `P`. Only a reward that is shaped like `P` can depend on the outcome, and so be a risk in itself.

        `states` and `actions` give names, in order. `start` gives each state's probability, and by default the model
        starts in its first state. `terminal` says where episodes end. It lists the states whose entry ends them, or has
        a flag for each state, or is shaped like `P` with a flag for each outcome.

        `costs` has an array for each cost that `limit` or `measure` is to name, in any of the shapes that `R` can have.

        A state lacks an action whose row of `P` is all zeros, or whose reward is -inf. With no action left by `P`, it
        ends the episode.

        These forms hold one reward for each next state. Averaging several into it would erase their risk, so use
        `from_frame` for such a model.
        """
        import numpy as np

        from . import _arrays

        state_names, action_names = (None if names is None else [*map(str, names)] for names in (states, actions))
        if state_names and isinstance(terminal, list | set):
            # A name can be a tuple, which would otherwise look like a row of flags.
            terminal = [
                str(state) if isinstance(state, tuple) and str(state) in state_names else state for state in terminal
            ]
        ends = terminal if _arrays.marks_outcomes(terminal) else None
        if s_indices is None and a_indices is None:
            rows, count = _arrays.by_action(P, R, ends)
        else:
            rows, count = _arrays.by_pair(P, R, ends, s_indices, a_indices)
        listed = [] if terminal is None or ends is not None else terminal
        is_terminal = _arrays.terminal_states(listed, count, state_names)
        start = _arrays.in_state_order(start, count, state_names, "start")
        if start is not None and np.shape(start) != (count,):
            raise ValueError(f"start must have a probability for each of the {count} states")
        chances = None if start is None else np.ascontiguousarray(start, float)
        model = _native.Model.from_sparse(name, rows, is_terminal, chances, state_names, action_names)
        for cost, amounts in (costs or {}).items():
            outcomes = model.transitions().reshape(-1, 3).T
            if s_indices is None:
                model = model.with_cost(cost, _arrays.cost_by_action(cost, amounts, outcomes, (len(rows), count)))
            else:
                model = model.with_cost(cost, _arrays.cost_by_pair(cost, amounts, outcomes, rows[0], count))
        return cls(model)

    @classmethod
    def from_gymnasium(cls, env: Any) -> Mdp:
        """A Gymnasium environment that has a table `P`, such as FrozenLake or Taxi, with its start distribution.

        A copy of it is played, and it is refused if `step` does what `P` does not say, or if a wrapper changes the
        rewards or the actions. A time limit is no part of the model: give `horizon` or `max_steps` for that.
        """
        import numpy as np

        from ._arrays import Rows, indices

        inner = getattr(env, "unwrapped", env)
        if not hasattr(inner, "P"):
            raise ValueError(f"{inner} has no table P of its transitions, so it is no finite MDP that can be read")
        name = getattr(getattr(env, "spec", None), "id", type(inner).__name__)
        check_table(env, name)
        pairs = {(state, action): own for state, actions in inner.P.items() for action, own in actions.items()}
        states, actions = np.array([*pairs]).T
        outcomes = np.array([outcome for own in pairs.values() for outcome in own], float)
        probabilities, following, rewards, ends = np.ascontiguousarray(outcomes.T)
        rows = Rows(
            states=indices(states, "a state"),
            actions=indices(actions, "an action"),
            offsets=indices(np.cumsum([0, *map(len, pairs.values())]), "an offset"),
            next=indices(following, "a state"),
            probabilities=probabilities,
            rewards=rewards,
            pays_by_entry=True,
            ends=ends.astype(bool),
        )
        start = getattr(inner, "initial_state_distrib", None)
        count = int(max(rows.states.max(), rows.next.max())) + 1 if start is None else len(start)
        chances = None if start is None else np.ascontiguousarray(start, float)
        return cls(_native.Model.from_sparse(name, [rows], np.zeros(count, bool), chances, None, None))
