"""Baseline: the EVaR of the whole return on an MDP file, by Numba, all cores.

usage: evar_numba.py FILE [--level 0.1] [--gamma 0.9] [--horizon 100]
It halves each interval of 1/|λ| that could still beat the best by 1e-4 of it, and solves ERM by backward induction at
each new point. Prints one JSON line. Compilation and reading are left out of the time.
"""

import argparse
import json
import math
import time

import numba
import numpy as np
from backups_numba import read
from river import Array


@numba.njit(parallel=True, fastmath=True, error_model="numpy")
def erm(
    pairs: Array, terms: Array, nxt: Array, p: Array, reward: Array, gamma: float, steps: int, taus: Array
) -> Array:
    values = np.zeros(len(taus))
    for run in numba.prange(len(taus)):
        v, fresh, x = np.zeros(len(pairs) - 1), np.zeros(len(pairs) - 1), np.zeros(np.diff(terms).max())
        for step in range(steps - 1, -1, -1):
            beta = gamma**step / taus[run]
            for s in range(len(v)):
                best = -1e300
                for pair in range(pairs[s], pairs[s + 1]):
                    first, n, worst, total = terms[pair], terms[pair + 1] - terms[pair], 1e300, 0.0
                    for i in range(n):
                        x[i] = reward[first + i] + gamma * v[nxt[first + i]]
                        worst = min(worst, x[i])
                    for i in range(n):
                        total += p[first + i] * math.exp(beta * (worst - x[i]))
                    best = max(best, worst - math.log(total) / beta)
                fresh[s] = best
            v, fresh = fresh, v
        values[run] = v[0]
    return values


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("file")
    parser.add_argument("--level", type=float, default=0.1)
    parser.add_argument("--gamma", type=float, default=0.9)
    parser.add_argument("--horizon", type=int, default=100)
    a = parser.parse_args()
    model, cost = read(a.file), -math.log(a.level)
    erm(*model, a.gamma, 1, np.ones(2))

    began = time.perf_counter()
    taus = np.abs(model[-1]).max() * 4.0 ** np.arange(-7, 5)
    values = erm(*model, a.gamma, a.horizon, taus)
    while True:
        best = (values - cost * taus).max()
        (open,) = np.nonzero(values[1:] - cost * taus[:-1] > best + 1e-4 * abs(best))
        if not len(open):
            break
        middles = np.sqrt(taus[open] * taus[open + 1])
        taus, values = (
            np.insert(taus, open + 1, middles),
            np.insert(values, open + 1, erm(*model, a.gamma, a.horizon, middles)),
        )
    print(json.dumps({"work": 1, "solves": len(taus), "seconds": time.perf_counter() - began, "v_start": best}))


if __name__ == "__main__":
    main()
