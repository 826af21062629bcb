"""What the matrix times, and the peer of each case. A peer's time includes reading the model, but not compiling."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv

from .interfaces import Task, timed, total
from .models import Problem
from .peers import learners_numba, neutral_packages, planners_numba, tables_arrow, whole_return_numba
from .peers.river import Array

Store = Callable[[Task], Path]
Peer = Callable[[], tuple[float, float, float]]
"""Gives its seconds to prepare, its seconds to work, and its count of `Case.unit`."""


@dataclass
class Case:
    name: str
    runs: int
    peer_name: str
    prepare: Callable[[Store], tuple[Task, Peer]]
    """Takes a function that runs a sweep, and returns its folder."""
    unit: str | None = None
    """The column that counts the work, where the two sides do different amounts by chance."""


# The overflowing rivals of `entropic` get a λ that keeps their runs alive.
AXES = {
    **dict.fromkeys(["entropic", "sitd", "erm"], ("lambda", "-1", "1")),
    **dict.fromkeys(["eeu", "etd"], ("lambda", "-0.005", "0.005")),
    **dict.fromkeys(["neutral", "worst-case"], ("tolerance", "0.000001", "0.00000101")),
    **dict.fromkeys(["cvar", "evar"], ("level", "0", "1")),
    **dict.fromkeys(["robust-l1", "robust-kl"], ("radius", "0", "0.5")),
    **dict.fromkeys(["robust-l2", "robust-interval"], ("radius", "0", "0.2")),
    "piecewise": ("kappa", "-0.9", "0.9"),
    "pessimistic": ("beta", "0", "0.5"),
}
LEARNERS, PLANNERS = ["ql", "ql-replay", "sarsa", "expected-sarsa", "td0", "mc"], ["vi", "pi", "lspi"]
# One criterion of each family with all the algorithms that take it, and the other updates with `ql`.
FAMILIES = {
    **dict.fromkeys(["neutral", "entropic", "eeu", "piecewise"], [*PLANNERS, "vi-damped", *LEARNERS]),
    **dict.fromkeys(["cvar", "robust-kl"], PLANNERS),
    **dict.fromkeys(["etd", "sitd", "worst-case"], ["ql"]),
    "pessimistic": ["vi", "pi", "ql", "ql-replay"],
    "erm": ["vi"],
}
COUNTS, FEATURES = [1, 100, 100_000], 16
HORIZON, MAX_STEPS, STEPS_IN_ALL = 100, 200, {1: 4e6, 100: 2e7, 100_000: 4e7}

model_of = cache(tables_arrow.read)


def spread(criterion: str, count: int) -> tuple[dict[str, str], Array]:
    """Even values of the criterion's parameter, as a setting and as numbers."""
    axis, low, high = AXES[criterion]
    step = (Decimal(high) - Decimal(low)) / count
    first = Decimal(low) + step / 4
    values = float(first) + float(step) * np.arange(count)
    return {"criterion": criterion, axis: f"{first:f}:{first + step * (count - 1):f}:{step:f}"}, values


def compiled(problem: Problem, solve: Callable[..., Any], values: Array, *rest: Any, most: int = 10**9) -> Peer:
    """Past the `most` values, it is timed on an even sample of them, and scaled."""
    count = min(len(values), most)
    sample = np.sort(values)[(np.arange(count) * 2 + 1) * len(values) // (2 * count)]
    # In a random order, which spreads slow runs over the threads.
    sample, scale = np.random.default_rng(0).permutation(sample), len(values) / count

    def once() -> tuple[float, float, float]:
        arguments, found = (model_of(problem.path), problem.gamma, *rest), list[Array]()
        if hasattr(solve, "compile"):
            solve(sample[:0], *arguments)
        reading = timed(lambda: tables_arrow.read(problem.path))
        return reading, scale * timed(lambda: found.append(solve(sample, *arguments))), scale * found[0].sum()

    return once


def planned(problem: Problem, solve: Callable[..., Any], values: Array, *rest: Any) -> Peer:
    """With as many values as take seconds."""
    return compiled(problem, solve, values, *rest, most=max(8, 200_000 // len(model_of(problem.path).chance)))


def planner(problem: Problem, algo: str, criterion: str, precision: str, runs: int, evaluate: bool = False) -> Case:
    def prepare(_: Store) -> tuple[Task, Peer]:
        settings, values = spread(criterion, runs)
        settings |= problem.settings() | {"algo": algo, "precision": precision}
        settings |= {} if evaluate else {"no-evaluate": "true"}
        if criterion in ["erm", "evar"]:
            peer = (planned if criterion == "erm" else compiled)(
                problem, getattr(whole_return_numba, criterion), values, HORIZON
            )
            return Task("run", settings | {"horizon": str(HORIZON)}), peer
        if algo == "vi-damped":
            if settings.pop("tolerance", None):
                settings["threshold"] = f"0.001:{Decimal('0.001') + Decimal('1e-10') * (runs - 1):f}:0.0000000001"
            return Task("run", settings), planned(problem, learners_numba.damped(criterion), values)
        if algo == "lspi":
            features = features_of(problem)
            path = problem.path.with_name(f"{problem.name}-features.csv")
            np.savetxt(path, features, delimiter=",", header=",".join(f"f{i}" for i in range(FEATURES)), comments="")
            acting = features[np.diff(model_of(problem.path).first_pair)[:-1] > 0]
            peer = planned(problem, planners_numba.fitted_iteration(criterion), values, acting, np.linalg.pinv(acting))
            return Task("run", settings | {"features": str(path)}), peer
        # The exact evaluation is set against one solve to nearly its digits.
        tolerance = 1e-10 if evaluate else 1e-6
        return Task("run", settings), planned(problem, planners_numba.value_iteration(criterion), values, tolerance)

    name = f"{algo} {criterion} {precision} {problem.name}{' evaluated' * evaluate}"
    return Case(name, runs, "Numba", prepare, "iterations" if algo == "vi-damped" else None)


def features_of(problem: Problem) -> Array:
    """Whether each state is in each of some even ranges. A fit to these cannot blow up."""
    states = len(model_of(problem.path).first_pair) - 2
    return np.eye(FEATURES)[np.arange(states) * FEATURES // states]


def learner(problem: Problem, algo: str, criterion: str, precision: str, runs: int, evaluate: bool = False) -> Case:
    def prepare(store: Store) -> tuple[Task, Peer]:
        has_axis = AXES[criterion][0] != "tolerance"
        settings, values = spread(criterion, min(runs, 10) if has_axis else 1)
        settings.pop("tolerance", None)
        steps = STEPS_IN_ALL[runs] / (20 if algo == "ql-replay" else 1)
        episodes, real = max(1, int(steps / runs / MAX_STEPS)), np.float64 if precision == "f64" else np.float32
        settings |= problem.settings() | {"algo": algo, "precision": precision, "seeds": str(runs // len(values))}
        settings |= {"max-steps": str(MAX_STEPS)} | ({"policy": "uniform"} if algo in ["td0", "mc"] else {})
        # Where episodes end early, a trial shows how many more it takes.
        trial = store(Task("run", settings | {"episodes": str(episodes), "no-evaluate": "true"}))
        episodes = max(1, round(episodes * steps / total(trial, "steps")))
        settings |= {"episodes": str(episodes)} | ({} if evaluate else {"no-evaluate": "true"})
        train = (learners_numba.predictor if "policy" in settings else learners_numba.learner)(algo, criterion, real)
        learn = compiled(problem, train, np.resize(values, runs), problem.start, episodes, MAX_STEPS)
        if not evaluate:
            return Task("run", settings), learn
        optimum = planned(problem, planners_numba.value_iteration(criterion), values, 1e-10)

        def peer() -> tuple[float, float, float]:
            """It finds the optimal values, but does not evaluate the policies."""
            reading, seconds, work = learn()
            return reading + optimum()[1], seconds, work

        return Task("run", settings), peer

    name = f"{algo} {criterion} {precision} {problem.name}{' evaluated' * evaluate}"
    return Case(name, runs, "Numba", prepare, "updates" if algo == "ql-replay" else "steps")


def alone(work: Callable[[], object]) -> Peer:
    return lambda: (0.0, timed(work), 0)


def package(problem: Problem, name: str) -> Case:
    def prepare(store: Store) -> tuple[Task, Peer]:
        task = Task("run", problem.settings() | {"criterion": "neutral", "no-evaluate": "true"})
        solve = getattr(neutral_packages, name)(model_of(problem.path), problem.gamma)
        ours = pyarrow.csv.read_csv(store(task) / "runs.csv")["v_start"][0].as_py()
        if not abs(solve()[problem.start] - ours) < 1e-4:
            raise RuntimeError(f"{name} and risksweep disagree on {problem.name}")
        return task, lambda: (timed(lambda: tables_arrow.read(problem.path)), timed(solve), 0)

    return Case(f"vi neutral f64 {problem.name}", 1, name, prepare)


def reading(problem: Problem) -> Case:
    task = Task("read", problem.settings())
    return Case(
        f"read {problem.name}", 1, "Arrow, unchecked", lambda _: (task, alone(lambda: tables_arrow.read(problem.path)))
    )


def analyses(problem: Problem) -> Iterator[Case]:
    solve = planners_numba.value_iteration("entropic")

    def frontier(_: Store) -> tuple[Task, Peer]:
        return Task("frontier", problem.settings()), planned(problem, solve, spread("entropic", 2049)[1], 1e-10)

    def returns(store: Store) -> tuple[Task, Peer]:
        folder = store(Task("run", problem.settings() | {"lambda": "-0.1", "save": "policy"}))
        model, saved = model_of(problem.path), pyarrow.csv.read_csv(folder / "policy.csv")
        states, policy = saved["state"].to_numpy() - problem.first, model.first_pair.copy()
        policy[states] += (saved["action"].to_numpy() - problem.first).astype(np.uint32)
        peer = compiled(problem, learners_numba.returns, np.arange(10), problem.start, policy, 100_000)
        return Task("returns", folders=[folder]), peer

    if len(model_of(problem.path).chance) <= 50_000:
        yield Case(f"frontier {problem.name}", 1, "Numba, the first grid", frontier)
    yield Case(f"returns {problem.name}", 1, "Numba, 10⁶ episodes", returns)


def stages(problem: Problem, runs: int) -> Iterator[Case]:
    """On a sweep of one short episode a run, so that the tables are nearly all of its work."""
    sweep = problem.settings() | spread("entropic", min(runs, 100))[0] | {"algo": "ql", "episodes": "1"}
    sweep |= {"max-steps": "50", "seeds": str(max(1, runs // 100))}

    def writing(form: str, store: Store) -> tuple[Task, Peer]:
        settings = sweep | {"save": "values", "no-evaluate": "true"}
        folder = store(Task("run", settings))
        tables = [pyarrow.csv.read_csv(folder / f"{name}.csv") for name in ["runs", "values"]]

        def write() -> None:
            for table in tables:
                tables_arrow.write(table, folder / f"peer.{form}")

        return Task("run", settings | {"format": form}), alone(write)

    def merge(store: Store) -> tuple[Task, Peer]:
        shards = [store(Task("run", sweep | {"shard": f"{shard}/4"})) for shard in range(4)]
        tables = [shard / "runs.csv" for shard in shards]
        return Task("merge", folders=shards), alone(lambda: tables_arrow.merge(tables, shards[0].parent / "peer.csv"))

    def report(store: Store) -> tuple[Task, Peer]:
        folder = store(Task("run", sweep))
        return Task("report", folders=[folder]), alone(lambda: tables_arrow.summarise(folder / "runs.csv", ["lambda"]))

    for form in ["csv", "parquet"]:
        yield Case(f"write {form} {problem.name}", runs, "Arrow, writing only", partial(writing, form))
    if runs > 1:
        yield Case(f"merge {problem.name}", runs, "Arrow, no summary", merge)
    yield Case(f"report {problem.name}", runs, "Arrow, no figures", report)


def on_every_model(problem: Problem) -> Iterator[Case]:
    """With as many runs as take seconds."""
    outcomes = len(model_of(problem.path).chance)
    yield reading(problem)
    yield from (package(problem, name) for name in ["mdpax", "pymdptoolbox"])
    yield from analyses(problem)
    for runs in COUNTS:
        size = runs * outcomes
        if size <= 2e7:
            yield from (planner(problem, algo, "entropic", "f64", runs) for algo in ["vi", "pi"])
            yield planner(problem, "vi", "entropic", "f64", runs, evaluate=True)
            yield learner(problem, "ql", "entropic", "f64", runs, evaluate=True)
        if size <= 1e6:
            yield planner(problem, "vi-damped", "entropic", "f64", runs)
            yield from (planner(problem, "vi", own, "f64", runs) for own in [*planners_numba.BACKUPS, "erm", "evar"])
        # So many runs are too short to replay.
        for algo in LEARNERS if runs < 100_000 else [own for own in LEARNERS if own != "ql-replay"]:
            yield from [learner(problem, algo, "entropic", "f64", runs)] * (size <= 4e8)


def in_every_precision(problem: Problem) -> Iterator[Case]:
    for precision in ["f64", "f32", "f16", "bf16"]:
        # Rounding to 16 bits is the same step under every criterion.
        families = FAMILIES if precision in ["f64", "f32"] else {"entropic": FAMILIES["entropic"]}
        for criterion, algos in families.items():
            for algo in algos:
                yield (learner if algo in LEARNERS else planner)(problem, algo, criterion, precision, 100)


def cases(problems: list[Problem]) -> Iterator[Case]:
    """Some come twice."""
    by_name = {problem.name: problem for problem in problems}
    for problem in problems:
        yield from on_every_model(problem)
    for runs in COUNTS:
        yield from stages(by_name["river-5x5"], runs)
    yield from in_every_precision(by_name["cliff-10x20"])
