"""One large model, from SciPy arrays to its policy as an array, beside QuantEcon and mdpsolver."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

ACTIONS, OUTCOMES, TOLERANCE = 5, 20, 1e-3
Policy = NDArray[np.integer[Any]]


class Arrays:
    """A model in QuantEcon's form, with a row for each state-action pair."""

    def __init__(self, following: NDArray[Any], weights: NDArray[Any], rewards: NDArray[Any]) -> None:
        pairs = len(rewards)
        self.states, self.rewards = pairs // ACTIONS, rewards
        self.s_indices, self.a_indices = np.divmod(np.arange(pairs), ACTIONS)
        entries = (weights / weights.sum(1, keepdims=True)).ravel(), following.astype(np.int32).ravel()
        offsets = np.arange(pairs + 1, dtype=np.int32) * OUTCOMES
        self.matrix = sparse.csr_matrix((*entries, offsets), shape=(pairs, self.states))
        self.matrix.sum_duplicates()


def random_model(states: int) -> Arrays:
    """Each action leads to random states, so the model mixes within a few steps."""
    random, pairs = np.random.default_rng(1), states * ACTIONS
    following = random.integers(states, size=(pairs, OUTCOMES), dtype=np.int32)
    return Arrays(following, random.random((pairs, OUTCOMES)), random.random(pairs))


def queue(states: int) -> Arrays:
    """Up to 19 jobs arrive in a step, and 6 to 14 are served. Waiting and faster service both cost. It mixes slowly."""
    length, action = np.divmod(np.arange(states * ACTIONS, dtype=np.int32), ACTIONS)
    arrivals = np.arange(OUTCOMES, dtype=np.int32)
    following = np.clip((length - 6 - 2 * action)[:, None] + arrivals, 0, states - 1)
    weights = np.broadcast_to(np.exp(-((arrivals - 9.3) ** 2) / 30), following.shape)
    return Arrays(following, weights, -np.sqrt(length) - 0.05 * action**2)


def ours(model: Arrays, gamma: float, algo: str, **criterion: Any) -> Policy:
    import risksweep

    mdp = risksweep.Mdp.from_arrays(model.matrix, model.rewards, s_indices=model.s_indices, a_indices=model.a_indices)
    settings: Any = dict(algo=algo, gamma=gamma, tolerance=TOLERANCE, save="policy", no_evaluate=True, backend="cpu")
    return risksweep.run(env=mdp, **settings, **criterion).policy["action"].to_numpy()


def quantecon(model: Arrays, gamma: float) -> Policy:
    from quantecon.markov import DiscreteDP

    problem = DiscreteDP(model.rewards, model.matrix, gamma, model.s_indices, model.a_indices)
    return np.asarray(problem.solve("modified_policy_iteration", epsilon=TOLERANCE, max_iter=10**6).sigma)


def mdpsolver_model(model: Arrays, gamma: float) -> Any:
    """Only its solve is to be timed. It takes nested lists, which take far longer to make and to load."""
    import mdpsolver

    def nested(entries: NDArray[Any]) -> list[list[list[Any]]]:
        rows = [row.tolist() for row in np.split(entries, model.matrix.indptr[1:-1])]
        return [rows[first : first + ACTIONS] for first in range(0, len(rows), ACTIONS)]

    solver = mdpsolver.model()
    rewards, probabilities = model.rewards.reshape(-1, ACTIONS).tolist(), nested(model.matrix.data)
    solver.mdp(discount=gamma, rewards=rewards, tranMatProbs=probabilities, tranMatColumns=nested(model.matrix.indices))
    return solver


def timed(repeats: int, work: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work(*arguments, **keywords)
        times.append(time.perf_counter() - began)
    return min(times), result


def compare(repeats: int, sizes: list[int]) -> None:
    print("\n| model | states | γ | `vi` | `pi` | QuantEcon | mdpsolver | speed ratio | `entropic` | same actions |")
    print("|---" * 10 + "|")
    for warm_up in (quantecon, lambda *small: ours(small[0], small[1], "vi")):
        warm_up(random_model(100), 0.9)
    for states in sizes:
        for name, make in [("random", random_model), ("queue", queue)]:
            model, tries = make(states), repeats if states < 10**6 else 1
            for gamma in (0.95, 0.99) if name == "random" or states < 10**6 else (0.95,):
                own = {algo: timed(tries, ours, model, gamma, algo, criterion="neutral") for algo in ("vi", "pi")}
                best = min(own, key=lambda algo, own=own: own[algo][0])  # type: ignore[misc]
                entropic, _ = timed(tries, ours, model, gamma, best, lambda_=-0.5)
                peer, policy = timed(tries, quantecon, model, gamma)
                # At a million states its lists would take more than 10 GB, and on the queue at 0.99 it takes minutes.
                has_other = states < 10**6 and (name, gamma) != ("queue", 0.99)
                other = timed(1, mdpsolver_model(model, gamma).solve, tolerance=TOLERANCE)[0] if has_other else np.inf
                times = " | ".join(
                    f"{x:.3g} s" if x < np.inf else "" for x in (own["vi"][0], own["pi"][0], peer, other)
                )
                ratio, same = min(peer, other) / own[best][0], np.mean(policy == own[best][1])
                print(
                    f"| {name} | {states:,} | {gamma} | {times} | {ratio:.2f}× | {entropic:.3g} s | {same:.2%} |",
                    flush=True,
                )
