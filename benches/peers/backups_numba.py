"""Baseline: value iteration on an MDP file under each criterion, for many values of its parameter, by Numba.

usage: backups_numba.py FILE CRITERION --values=LIST [--gamma 0.9]
Prints one JSON line. Compilation and reading are left out of the time. It sweeps in place and stops as risksweep does.
"""

import argparse
import json
import math
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from river import Array

TOLERANCE = 1e-6
inline = numba.njit(fastmath=True, inline="always", error_model="numpy")


@inline
def neutral(x: Array, p: Array, n: int, _: float, __: Array) -> float:
    total = 0.0
    for i in range(n):
        total += p[i] * x[i]
    return total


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


def build(backup: Callable[..., float], hedges: bool) -> Any:
    @numba.njit(parallel=True, fastmath=True, error_model="numpy")
    def solve(
        pairs: Array, terms: Array, nxt: Array, p: Array, reward: Array, gamma: float, parameters: Array
    ) -> tuple[Array, Array]:
        sweeps, values = np.zeros(len(parameters), np.int64), np.zeros(len(parameters))
        for run in numba.prange(len(parameters)):
            parameter, v, x = parameters[run], np.zeros(len(pairs) - 1), np.zeros(np.diff(terms).max())
            orders = np.arange(len(nxt)) - np.repeat(terms[:-1], np.diff(terms))
            change = 1.0
            while change > TOLERANCE * (1 - gamma) / gamma:
                change = 0.0
                for s in range(len(v)):
                    best, worst = -1e300, 1e300
                    for pair in range(pairs[s], pairs[s + 1]):
                        first, n = terms[pair], terms[pair + 1] - terms[pair]
                        for i in range(n):
                            x[i] = reward[first + i] + gamma * v[nxt[first + i]]
                        q = backup(x, p[first:], n, parameter, orders[first:])
                        best, worst = max(best, q), min(worst, q)
                    if s == 0:
                        values[run] = best
                    if hedges:
                        best += parameter * (worst - best)
                    change, v[s] = max(change, abs(best - v[s])), best
                sweeps[run] += 1
        return sweeps, values

    return solve


def read(path: str) -> tuple[Array, Array, Array, Array, Array]:
    """A file whose states are numbered without gaps and all have actions, with its columns in the usual order."""
    rows = np.loadtxt(path, delimiter=",", skiprows=1)
    rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
    _, terms = np.unique(rows[:, :2], axis=0, return_index=True)
    _, pairs = np.unique(rows[terms, 0], return_index=True)
    nxt = (rows[:, 2] - rows[0, 0]).astype(np.uint32)
    return np.append(pairs, len(terms)), np.append(terms, len(rows)), nxt, rows[:, 3].copy(), rows[:, 4].copy()


def main() -> None:
    backups = {
        "piecewise": piecewise,
        "worst-case": worst_case,
        "pessimistic": neutral,
        "cvar": cvar,
        "robust-l1": robust_l1,
        "robust-l2": robust_l2,
        "robust-kl": robust_kl,
        "robust-interval": robust_interval,
    }
    parser = argparse.ArgumentParser()
    parser.add_argument("file")
    parser.add_argument("criterion", choices=backups)
    parser.add_argument("--values", required=True, help="the parameter's, separated by commas")
    parser.add_argument("--gamma", type=float, default=0.9)
    a = parser.parse_args()
    model, solve = read(a.file), build(backups[a.criterion], a.criterion == "pessimistic")
    # In random order, which spreads slow runs over the threads.
    parameters = np.random.default_rng(0).permutation(np.array(a.values.split(","), float))
    solve(*model, a.gamma, parameters[:2])
    began = time.perf_counter()
    sweeps, values = solve(*model, a.gamma, parameters)
    seconds = time.perf_counter() - began
    print(json.dumps({"work": int(sweeps.sum()), "seconds": seconds, "mean_v_start": values.mean()}))


if __name__ == "__main__":
    main()
