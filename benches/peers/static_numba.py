"""Baseline: the best CVaR of the whole return over a horizon, in Numba, by the method of `static-cvar`.

It has the same grids, bounds, cones of targets and refinement, and shares out the states among the threads. It finds
only the value, and neither builds the policy nor evaluates it.
"""

import math
from typing import Any

import numpy as np
from numba import njit, prange

from .river import Array
from .tables_arrow import Model


@njit
def outlooks(model: Any, gamma: float, horizon: int) -> Array:
    """The worst, the best and the mean return of the neutral policy, by step and state."""
    states = len(model.first_pair) - 1
    found = np.zeros((horizon + 1, states, 3))
    for step in range(horizon - 1, -1, -1):
        for state in range(states):
            for pair in range(model.first_pair[state], model.first_pair[state + 1]):
                worst, best, mean = np.inf, -np.inf, 0.0
                for outcome in range(model.first_outcome[pair], model.first_outcome[pair + 1]):
                    later, reward = found[step + 1, model.following[outcome]], model.reward[outcome]
                    worst, best = min(worst, reward + gamma * later[0]), max(best, reward + gamma * later[1])
                    mean += model.chance[outcome] * (reward + gamma * later[2])
                if pair == model.first_pair[state] or mean > found[step, state, 2]:
                    found[step, state] = worst, best, mean
    return found


@njit
def cone(model: Any, gamma: float, outlook: Array, live: Array, start: int, window: Any, spacing: float) -> Array:
    """The first and the last node that a pass needs, by step and state."""
    nodes = np.empty_like(live)
    nodes[..., 0], nodes[..., 1] = 1 << 60, -(1 << 60)
    nodes[0, start] = window
    for step in range(len(live) - 1):
        for state in range(live.shape[1]):
            low, high = nodes[step, state]
            if low > high or outlook[step, state, 0] == outlook[step, state, 1]:
                continue
            pairs = model.first_pair[state], model.first_pair[state + 1]
            for outcome in range(model.first_outcome[pairs[0]], model.first_outcome[pairs[1]]):
                following, whole = (
                    model.following[outcome],
                    math.floor(-(gamma**step) * model.reward[outcome] / spacing),
                )
                first = max(low + whole, live[step + 1, following, 0] - 1)
                last = min(high + whole, live[step + 1, following, 1] + 1)
                if first <= last:
                    own = nodes[step + 1, following]
                    own[0], own[1] = min(own[0], first - 1), max(own[1], last + 1)
    return nodes


@njit(parallel=True, fastmath={"contract"})
def step_back(
    model: Any, discounts: Any, spacing: float, outlook: Array, live: Array, nodes: Array, later: Array, acts: bool
) -> Array:
    """The estimate and its two errors, by state and node. The arrays by step hold this one and the next."""
    layer = np.empty((nodes.shape[1], 3, max(1, (nodes[0, :, 1] - nodes[0, :, 0]).max() + 1)))
    for state in prange(len(layer)):
        low, count = nodes[0, state, 0], nodes[0, state, 1] - nodes[0, state, 0] + 1
        if count <= 0:
            continue
        worst, best_case, mean = outlook[0, state] * discounts[0]
        is_planned = acts and worst < best_case
        sums, best, kept = np.empty((3, count)), np.full(count, np.inf), np.full((4, count), np.inf)
        q, under, over = sums[0], sums[1], sums[2]
        for pair in range(model.first_pair[state], model.first_pair[state + 1] if is_planned else 0):
            sums[:] = 0
            for outcome in range(model.first_outcome[pair], model.first_outcome[pair + 1]):
                following, p, reward = (
                    model.following[outcome],
                    model.chance[outcome],
                    discounts[0] * model.reward[outcome],
                )
                whole = math.floor(-reward / spacing)
                part, source = -reward / spacing - whole, low + whole - nodes[1, following, 0]
                first = min(max(live[1, following, 0] - 1 - whole - low, 0), count)
                last = min(max(live[1, following, 1] + 2 - whole - low, 0), count)
                values, unders, overs, ahead = (
                    later[following, 0],
                    later[following, 1],
                    later[following, 2],
                    int(part > 0),
                )
                for node in range(np.uint64(first), np.uint64(last)):
                    at = np.uint64(source + np.int64(node))
                    one, other = np.uint64(1), at + np.uint64(ahead)
                    kink = (values[at + one] - 2 * values[at] + values[at - one]) * (p * part * (1 - part))
                    q[node] += p * (1 - part) * values[at] + p * part * values[at + one]
                    under[node] += p * max(unders[at], unders[other]) + max(kink, 0.0)
                    over[node] += p * max(overs[at], overs[other]) + max(-kink, 0.0)
                base = low * spacing - reward - discounts[1] * outlook[1, following, 2]
                for node in range(np.uint64(last), np.uint64(count)):
                    q[node] += p * (node * spacing + base)
            for node in range(count):
                before = q[max(node - 1, 0)]
                kept[0, node] = min(kept[0, node], q[node] - under[node])
                kept[1, node] = min(kept[1, node], before - under[node])
                if q[node] < best[node]:
                    best[node], kept[2, node], kept[3, node] = q[node], q[node] + over[node], before + over[node]
        before = 0.0
        for node in range(count):
            line, (first, last) = (low + node) * spacing - mean, live[0, state] - low
            here = 0.0 if node < first else line if node > last else best[node] if is_planned else max(line, 0.0)
            at_kink = before + (before - here) * (line - spacing) / spacing if 0 < line < spacing else 0.0
            most, most_over = max(before - max(line - spacing, 0.0), here - max(line, 0.0), at_kink), 0.0
            if first < node <= last and is_planned:
                most = min(most, max(here - kept[0, node], before - kept[1, node]))
                most_over = max(kept[2, node] - here, kept[3, node] - before)
            elif first < node <= last:
                most_over = (best_case - worst) / 4
            layer[state, 0, node], layer[state, 1, node], layer[state, 2, node], before = here, most, most_over, here
    return layer


def best_cvar(model: Model, start: int, gamma: float, horizon: int, level: float, tolerance: float = 1e-4) -> float:
    outlook, lower, upper = outlooks(model, gamma, horizon), -np.inf, np.inf
    window, widest = outlook[0, start, :2], np.ptp(outlook[0, :, :2], axis=1).max()
    spacing = 0.7390851332151607 * 2.0 ** math.floor(math.log2((window[1] - window[0]) / 64))
    while True:
        depth = min(horizon, math.ceil(math.log(spacing / 4 / widest, gamma)))
        discounts, own = gamma ** np.arange(depth + 2), np.concatenate([outlook, outlook[-1:]])[: depth + 2]
        ends = own[..., :2] * discounts[:, None, None] / spacing
        live = np.stack([np.floor(ends[..., 0]), np.ceil(ends[..., 1])], axis=2).astype(np.int64)
        first, last = math.floor(window[0] / spacing) - 1, math.ceil(window[1] / spacing) + 1
        nodes, layer = cone(model, gamma, own, live, start, (first, last), spacing), np.empty((0, 3, 0))
        for step in range(depth, -1, -1):
            both = slice(step, step + 2)
            layer = step_back(model, discounts[both], spacing, own[both], live[both], nodes[both], layer, step < depth)
        (values, under, over), targets = layer[start, :, : last - first + 1], np.arange(first + 1, last) * spacing
        hopes = targets - (values[1:-1] - np.maximum(under[1:-1], under[2:])) / level
        lower, upper = max(lower, (targets - (values + over)[1:-1] / level).max()), min(upper, hopes.max())
        if upper - lower <= tolerance * abs(lower):
            return float(lower)
        window = targets[hopes >= lower][[0, -1]] + [-spacing, spacing]
        spacing /= min(
            max(2 ** math.floor(math.log2(2.2 * math.sqrt((upper - lower) / tolerance / abs(lower)))), 2), 16
        )
