"""Baselines: the ERM and the EVaR of the whole return, by Numba on all cores."""

import math

import numba
import numpy as np

from .planners_numba import action_value, parallel, scratch
from .river import Array
from .tables_arrow import Model

entropic = action_value("entropic")


@parallel
def erm(lams: Array, model: Model, gamma: float, steps: int) -> Array:
    """The value of state 0, by backward induction."""
    values = np.zeros(len(lams))
    for run in numba.prange(len(lams)):
        v, fresh = np.zeros(len(model.first_pair) - 1), np.zeros(len(model.first_pair) - 1)
        x, orders = scratch(model, False)
        for step in range(steps - 1, -1, -1):
            lam = gamma**step * lams[run]
            for s in range(len(v)):
                best = -1e300
                for pair in range(model.first_pair[s], model.first_pair[s + 1]):
                    best = max(best, entropic(model, pair, v, gamma, lam, x, orders))
                fresh[s] = best if best > -1e300 else 0.0
            v, fresh = fresh, v
        values[run] = v[0]
    return values


def evar(levels: Array, model: Model, gamma: float, steps: int) -> Array:
    """Halves each interval of 1/|λ| that could still beat the best of some level by 1e-4 of it."""
    costs = np.array([[-math.log(level)] for level in levels])
    taus = np.abs(model.reward).max() * 4.0 ** np.arange(-7, 5)
    values = erm(-1 / taus, model, gamma, steps)
    while True:
        best: Array = (values - costs * taus).max(axis=1, keepdims=True)
        (gaps,) = np.nonzero((values[1:] - costs * taus[:-1] > best + 1e-4 * abs(best)).any(axis=0))
        if not len(gaps):
            return best
        middles = np.sqrt(taus[gaps] * taus[gaps + 1])
        values = np.insert(values, gaps + 1, erm(-1 / middles, model, gamma, steps))
        taus = np.insert(taus, gaps + 1, middles)
