"""The keywords of a sweep, and their types. scripts/renew-kernels generates this file from the Rust source."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, TypeAlias, TypedDict

from ._keywords import Environments, Integers, Limits, Location, Numbers, Policies, Values

Algo: TypeAlias = Literal[
    "vi",
    "vi-damped",
    "pi",
    "lspi",
    "ql",
    "ql-replay",
    "sarsa",
    "td0",
    "mc",
    "dqn",
    "expected-sarsa",
    "evaluate",
    "rvi",
]
Criterion: TypeAlias = Literal[
    "neutral",
    "entropic",
    "eeu",
    "eeu-trunc",
    "etd",
    "etd-trunc",
    "sitd",
    "piecewise",
    "worst-case",
    "pessimistic",
    "cvar",
    "robust-l1",
    "robust-l2",
    "robust-kl",
    "robust-interval",
    "erm",
    "evar",
    "shortfall",
    "static-cvar",
    "static-var",
]
Net: TypeAlias = Literal[
    "cnn",
    "mlp",
]
Targets: TypeAlias = Literal[
    "table",
    "direct",
]
Precision: TypeAlias = Literal[
    "f64",
    "f32",
    "f16",
    "bf16",
]


class Settings(TypedDict, total=False):
    env: Environments | None
    """The environment: river, bandit, cliff or an MDP file [default: river]."""
    model: Values | None
    """The models to take from an MDP file that has the column idoutcome [default: all]."""
    start: Values | None
    """Where episodes begin: a state, uniform, or a CSV file of state, probability. By default, a file's
    lowest number or first name."""
    size: Values | None
    """The grid of the river or the cliff, as 10 or as rows x columns [default: 10, 10x20 for cliff]."""
    cost: Numbers | None
    """What a step on the river costs [default: 1]."""
    slip: Numbers | None
    """The chance of drifting south in the river, or of a random move on the cliff [default: 0.25, 0.1 for
    cliff]."""
    r0: Numbers | None
    """The reward of the bandit's sure arm [default: 0]."""
    r1: Numbers | None
    """The mean reward of the bandit's risky arm [default: 0]."""
    spread: Integers | None
    """The width of the bandit's risky arm, from its lowest reward to its highest [default: 2]."""
    gamma: Numbers | None
    """The discount γ [default: 0.99, 1 for rvi]."""
    algo: Algo | str | Iterable[Algo | str] | None
    """The algorithm: vi, vi-damped, pi, lspi, ql, ql-replay, sarsa, td0, mc, dqn, expected-sarsa, evaluate,
    rvi [default: vi]."""
    criterion: Criterion | str | Iterable[Criterion | str] | None
    """The risk criterion. cvar is nested, which means that it applies afresh at each step. The CVaR of the
    whole return is static-cvar: neutral, entropic, eeu, eeu-trunc, etd, etd-trunc, sitd, piecewise,
    worst-case, pessimistic, cvar, robust-l1, robust-l2, robust-kl, robust-interval, erm, evar, static-cvar,
    static-var [default: entropic]."""
    lambda_: Numbers | None
    """The risk factor λ. Below 0 is averse, above 0 seeking. For entropic, eeu, eeu-trunc, etd, etd-trunc,
    sitd, erm [default: 0]."""
    kappa: Numbers | None
    """How much more gains weigh than losses. Below 0 is averse. For piecewise."""
    beta: Numbers | None
    """The weight of the bad side, from 0 to 1. For pessimistic."""
    level: Numbers | None
    """The worst part that counts: of each step's outcomes for the nested cvar, and of the whole return for
    static-cvar and the others. 1 is neutral. For cvar, evar, static-cvar, static-var."""
    radius: Numbers | None
    """How far the probabilities may stray. For robust-l1, robust-l2, robust-kl, robust-interval."""
    horizon: Integers | None
    """The steps after which vi and evaluate take the episode to end. The best policy then depends on the step."""
    limit: Limits | None
    """The most that the expected discounted total of a cost may be, for vi and pi on the mean. Repeat it for
    several costs."""
    alpha: Numbers | None
    """The step size α of the learners and of vi-damped [default: 0.1]."""
    alpha_decay: Numbers | None
    """The power P that makes the step of an entry's n-th update α/n^P [default: 0]."""
    epsilon: Numbers | None
    """A learner's chance ε of a random action, unless it follows a given policy [default: 0.3]."""
    episodes: Integers | None
    """A learner's number of episodes. But for dqn, the default grows on a model with more than 800
    state-action pairs [default: 3000, 300 for ql-replay, 300 for dqn]."""
    max_steps: Integers | None
    """The steps after which a learner's episode is cut [default: 1000]."""
    q_init: Values | None
    """What a learner's table starts at: a number, optimistic, or saved values as FILE or FILE#RUN [default:
    0, optimistic for worst-case]."""
    buffer: Integers | None
    """The transitions that ql-replay and dqn remember [default: 1000, 50000 for dqn]."""
    warmup: Integers | None
    """The step from which ql-replay and dqn replay [default: 1000]."""
    batch: Integers | None
    """The transitions that ql-replay and dqn draw at a time [default: 100]."""
    policy: Policies | None
    """The policy that evaluate, td0 and mc follow: optimal, uniform, or a table as FILE, FILE#RUN or FILE#all
    [default: optimal]."""
    tolerance: Numbers | None
    """The error bound at which a planner stops, unless a horizon makes it exact. It is relative for values
    below 1, for evar and for the static criteria [default: 1e-6, 1e-4 for evar, 1e-4 for static-cvar, 1e-4
    for static-var]."""
    threshold: Numbers | None
    """The change in V below which vi-damped stops. It is relative for values below 1 [default: 1e-3]."""
    max_iterations: Integers | None
    """The iterations after which a planner with no horizon gives up [default: 1000000]."""
    features: Values | None
    """The features of lspi: one-hot, poly:DEGREE or rbf:COUNT on a grid, or a CSV file with a row for each
    state [default: one-hot]."""
    net: Net | str | Iterable[Net | str] | None
    """The network of dqn: cnn, mlp [default: cnn, mlp for bandit, mlp for file]."""
    hidden: Values | None
    """The widths of the hidden layers of dqn with --net mlp [default: 24x12]."""
    targets: Targets | str | Iterable[Targets | str] | None
    """What dqn fits its network to: table, direct [default: table]."""
    learning_rate: Numbers | None
    """The rate of Adam in dqn [default: 1e-3]."""
    sync: Integers | None
    """The updates of dqn between refreshes of its frozen copy, or 0 for the end of each episode [default: 0]."""
    precision: Precision | str | Iterable[Precision | str] | None
    """The number type. That of dqn is always f32, and that of evaluate, rvi, the static criteria and runs
    with limits always f64: f64, f32, f16, bf16 [default: f64, f32 for dqn]."""
    seed: Integers | None
    """The random seed of a learner [default: 0]."""
    seeds: int | str | None
    """The seeds 0 to N-1."""
    out: Location | None
    """Where the results go. Without it, only the summary is printed."""
    format: str | None
    """The format of the tables: csv, parquet [default: csv]."""
    shard: str | None
    """Run only the I-th of N parts of about equal work, from 0. `merge` puts them together."""
    reuse: Location | None
    """Take the rows that this results folder already holds."""
    save: str | Iterable[str] | None
    """Extras to write: values, policy, curves, weights."""
    measure: str | Iterable[str] | None
    """Columns about each run's policy: mean, sd, var:LEVEL, cvar:LEVEL, evar:LEVEL and below:AMOUNT of its
    return, reach:STATE, total:COST."""
    no_evaluate: bool | None
    """Leave out the exact evaluation: v_optimal, v_policy, regret."""
    backend: str | None
    """What to run on: auto, cuda, cpu, scalar [default: auto]."""
    isa: str | None
    """The CPU's instruction set: avx512, avx2, neon [default: the widest that it has]."""
    threads: int | str | None
    """CPU threads [default: every core]."""
    devices: Integers | None
    """The GPUs to use, such as 0,1 [default: all]."""
    memory: int | str | None
    """The memory to stay within, such as 8GiB [default: three quarters of what is free]."""
