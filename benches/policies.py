"""The tail, limits, the long run, given policies and measures, each beside its peer.

risksweep is timed from Python, from the model's file to its table of runs. The peers start from arrays in memory.
"""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse.linalg import spsolve

from .large_models import ACTIONS, Arrays, mdpsolver_model, queue, random_model, timed
from .models import FOLDER, exported, random
from .peers import static_numba, tables_arrow

# A file, its start counted from 0, the discount and the horizon.
TAIL_CASES = [("ruin", 7, 0.95, 200), ("inventory1", 0, 0.9, 100), ("riverswim", 0, 0.98, 100)]
# HiGHS is timed on so many of the values of a limit, and scaled to all of them.
SAMPLED_LIMITS = 3


def run(**settings: Any) -> Any:
    import risksweep

    return risksweep.run(**settings, backend="cpu").runs


def report(job: str, ours: float, peer: str, theirs: float) -> None:
    print(f"| {job} | {ours:.3g} s | {peer}: {theirs:.3g} s | {theirs / ours:.2f}× |", flush=True)


def agree(job: str, ours: Any, theirs: Any, tolerance: float) -> None:
    if not np.allclose(ours, theirs, rtol=tolerance, atol=0):
        raise RuntimeError(f"{job}: risksweep has {ours}, and its peer {theirs}")


def tail(repeats: int, others: Path) -> None:
    for name, start, gamma, horizon in TAIL_CASES:
        path = others / f"dra-q-la/{name}.csv"
        settings = dict(env=path, start=start + 1, gamma=gamma, horizon=horizon, criterion="static-cvar")
        peer = partial(static_numba.best_cvar, tables_arrow.read(path), start, gamma, horizon)
        peer(0.1)
        for levels in [[0.1], [level / 20 for level in range(1, 20)]]:
            ours, rows = timed(repeats, run, **settings, level=levels)
            theirs, values = timed(repeats, lambda peer=peer, levels=levels: [*map(peer, levels)])
            agree(name, rows["v_policy"], values, 2e-4)
            report(f"`static-cvar` on `{name}`, {len(levels)} of `--level`", ours, "Numba", theirs)


def with_cost(path: Path) -> Path:
    """A copy of a model with a random cost for each outcome."""
    table, copy = pyarrow.csv.read_csv(path), path.with_name(f"{path.stem}-fuel.csv")
    tables_arrow.write(
        table.append_column("fuel", pa.array(np.random.default_rng(2).random(len(table)).round(3))), copy
    )
    return copy


def occupancy_program(path: Path, start: int, gamma: float) -> Any:
    """Takes a limit on the fuel, and returns the best mean by HiGHS."""
    table = pyarrow.csv.read_csv(path)
    state, action, following, chance, reward, fuel = (table[name].to_numpy() for name in [*range(5), "fuel"])
    pairs, pair = np.unique(np.stack([state, action], axis=1), axis=0, return_inverse=True)
    shape = (max(state.max(), following.max()) + 1, len(pairs))
    leaving = sparse.csr_matrix((np.ones(len(pairs)), (pairs[:, 0], np.arange(len(pairs)))), shape)
    acting = np.unique(state)
    flows = (leaving - gamma * sparse.csr_matrix((chance, (following, pair)), shape))[acting]
    rewards, costs = (np.bincount(pair, chance * amounts) for amounts in (reward, fuel))
    return lambda limit: -linprog(-rewards, costs[None], [limit], flows, 1.0 * (acting == start), method="highs").fun


def limits(repeats: int, binary: str) -> None:
    for problem in [exported(binary, "river", 100, 100), random(2000, 4, 3)]:
        path = with_cost(problem.path)
        settings = dict(env=path, start=problem.start, gamma=problem.gamma, criterion="neutral")
        least, most = run(**settings, limit={"fuel": [0, 1e9]})[["least_fuel", "total_fuel"]].max()
        values, peer = np.linspace(least, most, 102)[1:-1], occupancy_program(path, problem.start, problem.gamma)
        sampled = (np.arange(SAMPLED_LIMITS) * 2 + 1) * len(values) // (2 * SAMPLED_LIMITS)
        times, optima = zip(*(timed(1, peer, limit) for limit in values[sampled]), strict=True)
        ours = [timed(repeats, run, **settings, limit={"fuel": limit})[0] for limit in values[sampled]]
        report(f"one `--limit` on {problem.name}", float(np.mean(ours)), "HiGHS", float(np.mean(times)))
        all_ours, rows = timed(1, run, **settings, limit={"fuel": values})
        agree(problem.name, rows["v_policy"][sampled], optima, 1e-5)
        report(f"100 of `--limit` on {problem.name}", all_ours, "HiGHS", float(np.mean(times)) * len(values))


def toolbox_gain(model: Arrays) -> Any:
    """Returns the call to time. The constructor is slow on many states, so the model goes in afterwards."""
    from mdptoolbox.example import forest
    from mdptoolbox.mdp import RelativeValueIteration

    solver = RelativeValueIteration(*forest(), epsilon=1e-6, max_iter=10**6)
    solver.S, solver.A, solver.R = model.states, ACTIONS, model.rewards.reshape(-1, ACTIONS).T.copy()
    solver.P = [model.matrix[action::ACTIONS] for action in range(ACTIONS)]

    def solve() -> float:
        solver.V, solver.iter, solver.gain = np.zeros(model.states), 0, 0
        solver.run()
        return float(solver.average_reward)

    return solve


def long_run(repeats: int) -> None:
    import risksweep

    for name, model in [("random", random_model(1000)), ("random", random_model(100_000)), ("queue", queue(1000))]:
        mdp = risksweep.Mdp.from_arrays(
            model.matrix, model.rewards, s_indices=model.s_indices, a_indices=model.a_indices
        )
        ours, rows = timed(repeats, run, env=mdp, algo="rvi", criterion="neutral")
        theirs, gain = timed(repeats, toolbox_gain(model))
        agree(name, rows["v_start"], gain, 1e-5)
        job = f"`rvi` on {name}, {model.states:,} states"
        report(job, ours, "pymdptoolbox", theirs)
        solves = (mdpsolver_model(model, 0.99).solve for _ in range(repeats))
        report(job, ours, "mdpsolver", min(timed(1, own, criterion="average", tolerance=1e-6)[0] for own in solves))


def given_policies(repeats: int, binary: str) -> None:
    """The mean of the uniform policy at twenty discounts."""
    problem, gammas = exported(binary, "cliff", 100, 100), np.linspace(0.8, 0.99, 20)
    state, _, following, chance, reward = (own.to_numpy() for own in pyarrow.csv.read_csv(problem.path).columns[:5])
    size = following.max() + 1
    moves, rewards = (
        sparse.csc_matrix((chance / 4, (state, following)), (size, size)),
        np.bincount(state, chance * reward, size) / 4,
    )
    theirs, values = timed(
        repeats, lambda: [spsolve(sparse.identity(size) - g * moves, rewards)[problem.start] for g in gammas]
    )
    settings = dict(
        env=problem.path, start=problem.start, gamma=gammas, algo="evaluate", policy="uniform", no_evaluate=True
    )
    ours, rows = timed(repeats, run, **settings, criterion="neutral")
    agree("evaluate", rows["v_start"], values, 1e-9)
    report(f"`evaluate` at 20 discounts on {problem.name}", ours, "SciPy's `spsolve`", theirs)


def measures(repeats: int) -> None:
    """On the README's sweep."""
    sweep = dict(env="river", algo=["vi", "ql"], lambda_="-1.5:1.5:0.1", alpha=[0.1, 0.2], seeds=100)
    plain = timed(repeats, run, **sweep)[0]
    for items in ["mean,sd", "cvar:0.05"]:
        seconds, rows = timed(repeats, run, **sweep, measure=items)
        # Policies that differ only where they never go are the same policy, and have the same readings.
        distinct = rows[items.split(",")[0].replace(":", "_")].nunique()
        each = f"{1000 * (seconds - plain) / distinct:.2f} ms for each of {distinct} distinct results"
        print(f"| `--measure {items}` on the README's sweep | {seconds:.3g} s | without: {plain:.3g} s | {each} |")


def compare(repeats: int, binary: str, others: Path, only: str) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    print("\n| job | risksweep | against | speed ratio |\n|---|---|---|---|")
    parts = {
        "tail": partial(tail, repeats, others),
        "limits": partial(limits, repeats, binary),
        "long-run": partial(long_run, repeats),
        "evaluate": partial(given_policies, repeats, binary),
        "measures": partial(measures, repeats),
    }
    for name, part in parts.items():
        if re.search(only, name):
            part()
