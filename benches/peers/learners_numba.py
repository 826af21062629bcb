"""Baselines: the tabular learners and `vi-damped` on any model, by Numba on all cores, at risksweep's defaults.

A learner returns each run's count of updates and its table. Outcomes are drawn by bisection.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np

from .planners_numba import action_value, inline, parallel, scratch
from .river import Array
from .tables_arrow import Model

ALPHA, EPSILON, BUFFER, WARMUP, BATCH = 0.1, 0.3, 1000, 1000, 100
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def rule(criterion: str, real: Any) -> Any:
    """The update of q toward y."""
    alpha, one, keep, take = real(ALPHA), real(1), real(math.log(1 - ALPHA)), real(math.log(ALPHA))

    def entropic(q: float, y: float, lam: float) -> Any:
        a, b = lam * q + keep, lam * y + take
        return (max(a, b) + math.log(one + math.exp(-abs(a - b)))) / lam

    rules: dict[str, Callable[[float, float, float], Any]] = {
        "neutral": lambda q, y, _: q + alpha * (y - q),
        "pessimistic": lambda q, y, _: q + alpha * (y - q),
        "entropic": entropic,
        "eeu": lambda q, y, lam: math.log((one - alpha) * math.exp(lam * q) + alpha * math.exp(lam * y)) / lam,
        "etd": lambda q, y, lam: q + math.copysign(alpha, lam) * (math.exp(lam * (y - q)) - one),
        "sitd": lambda q, y, lam: q + (alpha + alpha) * (y - q) / (one + math.exp(lam * (q - y))),
        "piecewise": lambda q, y, kappa: q + alpha * (y - q) * (one + kappa if y > q else one - kappa),
        "worst-case": lambda q, y, _: min(q, y),
    }
    return inline(rules[criterion])


@inline
def bits_of(counter: Any) -> Any:
    """56 bits of SplitMix64."""
    z = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(8))


@numba.njit
def thresholds(model: Model) -> Array:
    """The chance of each outcome and those before it in its action, in units of 2⁻²⁴."""
    below = np.zeros(len(model.chance), np.int32)
    for pair in range(len(model.first_outcome) - 1):
        total = 0.0
        for i in range(model.first_outcome[pair], model.first_outcome[pair + 1]):
            total += model.chance[i]
            below[i] = total * 2**24
    return below


@inline
def sample(model: Model, below: Array, pair: Any, bits: Any) -> Any:
    low, high = model.first_outcome[pair], np.uint32(model.first_outcome[pair + 1] - 1)
    while low < high:
        middle = np.uint32((low + high) >> 1)
        low, high = (low, middle) if bits & 0xFFFFFF < below[middle] else (np.uint32(middle + 1), high)
    return low


@inline
def ended(model: Model, s: Any) -> Any:
    return model.first_pair[s] == model.first_pair[s + 1]


@inline
def choose(model: Model, q: Array, s: Any, bits: Any) -> Any:
    first, last = model.first_pair[s], model.first_pair[s + 1]
    if (bits >> 24) & 0xFFFF < EPSILON * 2**16:
        return np.uint32(first + ((bits >> 40) * np.int64(last - first) >> 16))
    best, ties = first, 0
    for pair in range(first, last):
        ties = 1 if q[pair] > q[best] else ties + (q[pair] == q[best])
        best = np.uint32(pair) if q[pair] > q[best] else best
    left, tied = (bits >> 40) * ties >> 16, q[best]
    while left:
        best = np.uint32(best + 1)
        left -= q[best] == tied
    return best


@cache
def learner(algo: str, criterion: str, real: Any) -> Any:
    """`ql`, `sarsa`, `expected-sarsa` or `ql-replay`."""
    update, hedges, is_sarsa, expects, replays = (
        rule(criterion, real),
        criterion == "pessimistic",
        *(algo == name for name in ["sarsa", "expected-sarsa", "ql-replay"]),
    )

    @inline
    def worth(model: Model, q: Array, s: Any, beta: float) -> Any:
        if ended(model, s):
            return real(0)
        best = worst = q[model.first_pair[s]]
        total = real(0)
        for pair in range(model.first_pair[s], model.first_pair[s + 1]):
            best, worst, total = max(best, q[pair]), min(worst, q[pair]), total + q[pair]
        if expects:
            return best + real(EPSILON) * (total / real(model.first_pair[s + 1] - model.first_pair[s]) - best)
        return best + beta * (worst - best) if hedges else best

    @parallel
    def train(parameters: Array, model: Model, discount: float, start: int, episodes: int, most: int) -> Array:
        updates, gamma, below = np.zeros(len(parameters), np.int64), real(discount), thresholds(model)
        reward, policies = model.reward.astype(real), np.zeros((len(parameters), len(model.first_pair)), np.uint32)
        for run in numba.prange(len(parameters)):
            parameter, q = real(parameters[run]), np.zeros(len(model.first_outcome), real)
            counter, steps, replayed = np.uint64(run + 1) * np.uint64(0xD1342543DE82EF95), 0, 0
            ring, order = np.zeros((BUFFER if replays else 0, 2), np.uint32), np.arange(BUFFER if replays else 0)
            for _ in range(episodes):
                s, pair = np.uint32(start), np.uint32(0)
                for step in range(most):
                    counter += GOLDEN
                    bits = bits_of(counter)
                    if not is_sarsa or step == 0:
                        pair = choose(model, q, s, bits)
                    outcome = sample(model, below, pair, bits)
                    s, steps = model.following[outcome], steps + 1
                    if is_sarsa:
                        taken, pair = pair, np.uint32(len(q) - 1) if ended(model, s) else choose(model, q, s, bits)
                        q[taken] = update(q[taken], reward[outcome] + gamma * q[pair], parameter)
                    elif not replays:
                        q[pair] = update(q[pair], reward[outcome] + gamma * worth(model, q, s, parameter), parameter)
                    else:
                        ring[steps % BUFFER, 0], ring[steps % BUFFER, 1] = pair, outcome
                        is_due = steps >= WARMUP and (step % 4 == 3 or step == most - 1 or ended(model, s))
                        for drawn in range(BATCH if is_due else 0):
                            counter += GOLDEN
                            pick = drawn + ((bits_of(counter) & 0xFFFFFFFF) * (BUFFER - drawn) >> 32)
                            order[drawn], order[pick] = order[pick], order[drawn]
                            old, seen = ring[order[drawn], 0], ring[order[drawn], 1]
                            ahead = worth(model, q, model.following[seen], parameter)
                            q[old], replayed = update(q[old], reward[seen] + gamma * ahead, parameter), replayed + 1
                    if ended(model, s):
                        break
            for state in range(len(model.first_pair) - 1):
                policies[run, state] = choose(model, q, state, 0xFFFF << 24)
            updates[run] = replayed if replays else steps
        return updates

    return train


@cache
def predictor(algo: str, criterion: str, real: Any) -> Any:
    """`td0` or `mc`, of the policy that acts at random. It counts steps."""
    update, looks_back = rule(criterion, real), algo == "mc"

    @parallel
    def train(parameters: Array, model: Model, discount: float, start: int, episodes: int, most: int) -> Array:
        steps, gamma, below = np.zeros(len(parameters), np.int64), real(discount), thresholds(model)
        reward, states = model.reward.astype(real), len(model.first_pair)
        for run in numba.prange(len(parameters)):
            parameter, v, latest = real(parameters[run]), np.zeros(states, real), np.zeros(states, np.int32)
            counter, count = np.uint64(run + 1) * np.uint64(0xD1342543DE82EF95), 0
            firsts, rewards = np.zeros(most, np.int32), np.zeros(most, real)
            for episode in range(1, episodes + 1):
                s, length = np.uint32(start), 0
                while length < most and not ended(model, s):
                    counter += GOLDEN
                    bits = bits_of(counter)
                    outcome = sample(model, below, choose(model, v, s, bits & ~(0xFFFF << 24)), bits)
                    if looks_back:
                        firsts[length], rewards[length] = -1 if latest[s] == episode else s, reward[outcome]
                        latest[s] = episode
                    else:
                        v[s] = update(v[s], reward[outcome] + gamma * v[model.following[outcome]], parameter)
                    s, length = model.following[outcome], length + 1
                ahead, count = v[s], count + length
                for step in range(length - 1 if looks_back else -1, -1, -1):
                    ahead = rewards[step] + gamma * ahead
                    if firsts[step] >= 0:
                        v[firsts[step]] = update(v[firsts[step]], ahead, parameter)
            steps[run] = count
        return steps

    return train


@cache
def damped(criterion: str) -> Any:
    """`vi-damped`. It counts sweeps."""
    # These take the update toward the backup. The others take the mean of the updates toward each outcome.
    update, backs_up = rule(criterion, np.float64), criterion in ["neutral", "entropic", "eeu"]
    value = action_value(criterion if backs_up else "neutral")

    @parallel
    def solve(parameters: Array, model: Model, gamma: float) -> Array:
        sweeps = np.zeros(len(parameters), np.int64)
        for run in numba.prange(len(parameters)):
            parameter, v, q = parameters[run], np.zeros(len(model.first_pair) - 1), np.zeros(len(model.first_outcome))
            (x, orders), change = scratch(model, False), 1.0
            while change >= 1e-3:
                for pair in range(len(q) - 1):
                    if backs_up:
                        q[pair] = update(q[pair], value(model, pair, v, gamma, parameter, x, orders), parameter)
                        continue
                    mean = 0.0
                    for i in range(model.first_outcome[pair], model.first_outcome[pair + 1]):
                        y = model.reward[i] + gamma * v[model.following[i]]
                        mean += model.chance[i] * update(q[pair], y, parameter)
                    q[pair] = mean
                change = 0.0
                for s in range(len(v)):
                    best = q[model.first_pair[s]]
                    for pair in range(model.first_pair[s], model.first_pair[s + 1]):
                        best = max(best, q[pair])
                    if not ended(model, s):
                        change, v[s] = max(change, abs(best - v[s])), best
                sweeps[run] += 1
        return sweeps

    return solve


@parallel
def returns(firsts: Array, model: Model, gamma: float, start: int, policy: Array, episodes: int) -> Array:
    """The discounted returns of so many `episodes` for each of the seeds in `firsts`, until the rest is below 1e-4."""
    found, below = np.zeros((len(firsts), episodes)), thresholds(model)
    for part in numba.prange(len(firsts)):
        counter = np.uint64(firsts[part] + 1) * np.uint64(0xD1342543DE82EF95)
        for episode in range(episodes):
            s, weight = np.uint32(start), 1.0
            while weight > 1e-4 and not ended(model, s):
                counter += GOLDEN
                outcome = sample(model, below, policy[s], bits_of(counter))
                found[part, episode] += weight * model.reward[outcome]
                s, weight = model.following[outcome], weight * gamma
    return found
