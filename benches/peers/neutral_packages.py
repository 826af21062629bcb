"""Baselines: risk-neutral value iteration by mdpax and by pymdptoolbox, each to a bound of 1e-6 on the values.

Each function prepares the solver, and returns the call that is to be timed.
"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from .river import Array
from .tables_arrow import Model

# mdpax shares out states among devices, so each core has to be one.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(os.cpu_count()))
os.environ.setdefault("JAX_PLATFORMS", "cpu")


def padded(model: Model) -> tuple[Array, Array, Array]:
    """Next state, probability and reward by state, action and outcome. A missing action repeats the state's last."""
    first_pair, first_outcome = model.first_pair.astype(int), model.first_outcome.astype(int)
    actions, counts = np.diff(first_pair)[:, None], np.diff(first_outcome)
    pairs = np.maximum(first_pair[:-1, None] + np.minimum(np.arange(actions.max()), actions - 1), 0)
    places, ends = np.arange(counts.max()), actions[..., None] == 0
    outcomes = first_outcome[pairs][..., None] + np.minimum(places, counts[pairs][..., None] - 1)
    chance = np.where(places < counts[pairs][..., None], model.chance[outcomes], 0)
    following = np.where(ends, len(actions) - 1, model.following[outcomes])
    return following, chance / chance.sum(axis=2, keepdims=True), np.where(ends, 0, model.reward[outcomes])


def mdpax(model: Model, gamma: float) -> Callable[[], Array]:
    import jax
    import jax.numpy as jnp
    from mdpax.core.problem import Problem
    from mdpax.solvers import ValueIteration

    jax.config.update("jax_enable_x64", True)
    following, chance, reward = map(jnp.asarray, padded(model))
    members = {
        "name": "table",
        "_construct_state_space": lambda _: jnp.arange(chance.shape[0]),
        "_construct_action_space": lambda _: jnp.arange(chance.shape[1]),
        "_construct_random_event_space": lambda _: jnp.arange(chance.shape[2]),
        "state_to_index": lambda _, s: s[0],
        "random_event_probability": lambda _, s, a, k: chance[s[0], a[0], k[0]],
        "transition": lambda _, s, a, k: (following[s[0], a[0], k[0]][None], reward[s[0], a[0], k[0]]),
    }
    problem = type("Table", (Problem,), members)()
    solver: Any = ValueIteration(problem, gamma=gamma, epsilon=1e-6, convergence_test="max_diff", verbose=0)
    zeros = solver.values
    solver.solve(2)

    def solve() -> Array:
        solver.values, solver.iteration = zeros, 0
        return np.asarray(solver.solve(10**6).values)

    return solve


def pymdptoolbox(model: Model, gamma: float) -> Callable[[], Array]:
    """It stops on the span of the change, which the last state's 0 makes a bound on the values too."""
    from mdptoolbox.example import forest
    from mdptoolbox.mdp import ValueIteration
    from scipy.sparse import csr_matrix

    following, chance, reward = padded(model)
    states, actions, outcomes = chance.shape
    rows = np.repeat(np.arange(states), outcomes)
    by_action = [
        csr_matrix((chance[:, a].ravel(), (rows, following[:, a].ravel())), (states,) * 2) for a in range(actions)
    ]
    # Its constructor takes time and memory in the square of the states, so the model goes in afterwards.
    solver = ValueIteration(*forest(), gamma, 1e-6)
    solver.S, solver.A, solver.P, solver.R = states, actions, by_action, (chance * reward).sum(axis=2).T.copy()

    def solve() -> Array:
        solver.V, solver.iter, solver.max_iter = np.zeros(states), 0, 10**6
        solver.run()
        return np.array(solver.V)

    return solve
