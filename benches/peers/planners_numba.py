"""Baselines: the planners on any model, for many values of a criterion's parameter, by Numba on all cores.

They work in f64, since in f32 they would never meet their stopping rules.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np

from .river import Array
from .tables_arrow import Model

inline = numba.njit(fastmath=True, inline="always", error_model="numpy")
parallel = numba.njit(parallel=True, fastmath=True, error_model="numpy")


@inline
def neutral(x: Array, p: Array, n: int, _: float, __: Array) -> float:
    total = 0.0
    for i in range(n):
        total += p[i] * x[i]
    return total


@inline
def entropic(x: Array, p: Array, n: int, lam: float, _: Array) -> float:
    if n == 1:
        return float(x[0])
    top, total = lam * x[0], 0.0
    for i in range(1, n):
        top = max(top, lam * x[i])
    for i in range(n):
        total += p[i] * math.exp(lam * x[i] - top)
    return float(top + math.log(total)) / lam


@inline
def eeu(x: Array, p: Array, n: int, lam: float, _: Array) -> float:
    total = 0.0
    for i in range(n):
        total += p[i] * math.exp(lam * x[i])
    return math.log(total) / lam


@inline
def worst_case(x: Array, _: Array, n: int, __: float, ___: Array) -> float:
    worst: float = x[0]
    for i in range(1, n):
        worst = min(worst, x[i])
    return worst


@inline
def piecewise(x: Array, p: Array, n: int, kappa: float, order: Array) -> float:
    """Newton's method from the mean."""
    root: float = neutral(x, p, n, kappa, order)
    while True:
        moment, mass = 0.0, 0.0
        for i in range(n):
            weight = p[i] * (1 + kappa if x[i] > root else 1 - kappa)
            moment, mass = moment + weight * x[i], mass + weight
        if (moment / mass - root) * kappa <= 0:
            return root
        root = moment / mass


@inline
def sort(x: Array, n: int, order: Array) -> None:
    """Insertion sort from the last sweep's order, which seldom changes."""
    for i in range(1, n):
        own, j = order[i], i
        while j > 0 and x[order[j - 1]] > x[own]:
            order[j], j = order[j - 1], j - 1
        order[j] = own


@inline
def cvar(x: Array, p: Array, n: int, level: float, order: Array) -> float:
    sort(x, n, order)
    left, total = level, 0.0
    for i in range(n):
        weight = min(left, p[order[i]])
        left, total = left - weight, total + weight * x[order[i]]
        if left <= 0:
            break
    return total / level


@inline
def robust_l1(x: Array, p: Array, n: int, radius: float, order: Array) -> float:
    moved = min(radius / 2, 1 - 1e-12)
    kept: float = (1 - moved) * cvar(x, p, n, 1 - moved, order)
    return kept + moved * float(x[order[0]])


@inline
def robust_interval(x: Array, p: Array, n: int, radius: float, order: Array) -> float:
    sort(x, n, order)
    left, total = 1.0, 0.0
    for i in range(n):
        least = max(p[i] - radius, 0.0)
        left, total = left - least, total + least * x[i]
    for i in range(n):
        added = min(left, min(p[order[i]], radius) + radius)
        left, total = left - added, total + added * x[order[i]]
        if left <= 0:
            break
    return total


@inline
def robust_l2(x: Array, p: Array, n: int, radius: float, order: Array) -> float:
    """Drops the outcomes whose weights go negative, until none does."""
    worst: float = worst_case(x, p, n, radius, order)
    lift, tilt, fewest, value = 0.0, 0.0, n + 1, 0.0
    while True:
        kept, total, squares, mean, freed, freed_squares = 0, 0.0, 0.0, 0.0, 0.0, 0.0
        for i in range(n):
            d = x[i] - worst
            if tilt * d - lift < p[i]:
                kept, total, squares, mean = kept + 1, total + d, squares + d * d, mean + p[i] * d
            else:
                freed, freed_squares = freed + p[i], freed_squares + p[i] * p[i]
        if kept >= fewest:
            return worst + value
        spread, slack = squares - total * total / kept, max(radius**2 - freed_squares - freed**2 / kept, 0.0)
        if spread <= 1e-24:
            return worst
        tilt, fewest = math.sqrt(slack / spread), kept
        lift, value = (tilt * total + freed) / kept, mean + freed * total / kept - tilt * spread


@inline
def robust_kl(x: Array, p: Array, n: int, radius: float, order: Array) -> float:
    """Newton's method on the root of the distance, inside a bracket."""
    worst: float = worst_case(x, p, n, radius, order)
    mean, squares, at_worst = 0.0, 0.0, 0.0
    for i in range(n):
        d = x[i] - worst
        mean, squares, at_worst = mean + p[i] * d, squares + p[i] * d * d, at_worst + (p[i] if d == 0 else 0.0)
    if radius >= -math.log(at_worst):
        return worst
    span = 0.0
    for i in range(n):
        span = max(span, x[i] - worst)
    low, high = math.sqrt(8 * radius) / span, 1e19 / span
    theta, value = math.sqrt(2 * radius / max(squares - mean * mean, 1e-16 * span * span)), 0.0
    for _ in range(100):
        total, first, second = 0.0, 0.0, 0.0
        for i in range(n):
            d = x[i] - worst
            weight = p[i] * math.exp(-theta * d)
            total, first, second = total + weight, first + weight * d, second + weight * d * d
        log, mean = math.log(total), first / total
        distance, value = max(-theta * mean - log, 0.0), max(value, -(log + radius) / theta)
        low, high = (theta, high) if distance < radius else (low, theta)
        step = 2 * (math.sqrt(distance * radius) - distance) / (theta * max(second / total - mean * mean, 1e-200))
        reach = abs(step) / theta**2 if 1024 * abs(step) < theta else 1 / low - 1 / high
        if abs(distance - radius) * reach <= 1e-16 * span:
            break
        theta = theta + step if low < theta + step < high else math.sqrt(low * high)
    return worst + value


BACKUPS: dict[str, Callable[..., float]] = {
    "neutral": neutral,
    "entropic": entropic,
    "eeu": eeu,
    "piecewise": piecewise,
    "worst-case": worst_case,
    "pessimistic": neutral,
    "cvar": cvar,
    "robust-l1": robust_l1,
    "robust-l2": robust_l2,
    "robust-kl": robust_kl,
    "robust-interval": robust_interval,
}


@cache
def action_value(criterion: str) -> Any:
    backup = BACKUPS[criterion]

    @inline
    def value(model: Model, pair: int, v: Array, gamma: float, parameter: float, x: Array, orders: Array) -> float:
        first = model.first_outcome[pair]
        n = np.int64(model.first_outcome[pair + 1] - first)
        for i in range(n):
            x[i] = model.reward[first + i] + gamma * v[model.following[first + i]]
        return backup(x, model.chance[first:], n, parameter, orders[first:])

    return value


@numba.njit
def scratch(model: Model, sorts: bool) -> tuple[Array, Array]:
    """Room for one action's worths, and each action's outcomes in order of worth."""
    counts = np.diff(model.first_outcome).astype(np.int64)
    orders = np.arange(len(model.chance)) - np.repeat(model.first_outcome[:-1], counts) if sorts else counts[:0]
    return np.zeros(counts.max()), orders


@cache
def value_iteration(criterion: str) -> Any:
    """It sweeps in place, and stops as risksweep does."""
    value, hedges = action_value(criterion), criterion == "pessimistic"
    sorts = criterion in ["cvar", "robust-l1", "robust-interval"]

    @parallel
    def solve(parameters: Array, model: Model, gamma: float, tolerance: float) -> Array:
        values = np.zeros((len(parameters), len(model.first_pair) - 1))
        for run in numba.prange(len(parameters)):
            parameter, v, change = parameters[run], values[run], 1.0
            x, orders = scratch(model, sorts)
            # Near λ = 0, rounding can keep the changes above any tolerance.
            for _ in range(int(30 / (1 - gamma))):
                if change <= tolerance * (1 - gamma) / gamma:
                    break
                change = 0.0
                for s in range(len(v)):
                    best, worst = -1e300, 1e300
                    for pair in range(model.first_pair[s], model.first_pair[s + 1]):
                        q = value(model, pair, v, gamma, parameter, x, orders)
                        best, worst = max(best, q), min(worst, q)
                    if best > -1e300:
                        best += parameter * (worst - best) if hedges else 0.0
                        change, v[s] = max(change, abs(best - v[s])), best
        return values

    return solve


@cache
def fitted_iteration(criterion: str) -> Any:
    """`lspi`, given the features and their pseudo-inverse."""
    value, sorts = action_value(criterion), criterion in ["cvar", "robust-l1", "robust-interval"]

    @parallel
    def solve(parameters: Array, model: Model, gamma: float, features: Array, inverse: Array) -> Array:
        values, states = np.zeros((len(parameters), len(model.first_pair) - 1)), len(features)
        for run in numba.prange(len(parameters)):
            parameter, v, fresh, policy = parameters[run], values[run], np.zeros(states), np.zeros(states, np.int64)
            (x, orders), is_greedy, earlier = scratch(model, sorts), True, [0]
            while True:
                for s in range(states):
                    fresh[s] = -1e300
                    for pair in range(model.first_pair[s], model.first_pair[s + 1]):
                        if is_greedy or pair == policy[s]:
                            q = value(model, pair, v, gamma, parameter, x, orders)
                            if q > fresh[s]:
                                fresh[s], policy[s] = q, pair
                fitted = features @ (inverse @ fresh)
                change, v[:states] = np.abs(fitted - v[:states]).max(), fitted
                if is_greedy:
                    earlier.append(int((policy * np.arange(1, states + 1) ** 2).sum()))
                if change > 1e100 or earlier[-1] in earlier[:-1]:
                    break
                is_greedy = change < 0.5e-6 * (1 - gamma)
        return values

    return solve
