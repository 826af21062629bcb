"""Whether a Gymnasium environment does what its table `P` says. Some rules are only in `step`, or in a wrapper."""

from __future__ import annotations

import copy
import math
import random
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

STEPS = 12_000
# Chance alone strays this many standard deviations less than once in a billion times.
DEVIATIONS = 7


def check_table(env: Any, name: str) -> None:
    """Raises ValueError if `P` is not the whole of `env`, which is left as it was."""
    inner = getattr(env, "unwrapped", env)
    while env is not inner and hasattr(env, "env"):
        if {"RewardWrapper", "ActionWrapper"} & {kind.__name__ for kind in type(env).__mro__}:
            raise ValueError(
                f"{name} is wrapped in {type(env).__name__}, whose changes are not in its table P; pass env.unwrapped "
                "to read it without them"
            )
        env = env.env
    # With no `step` of its own, the table is all there is.
    if hasattr(inner, "step") and hasattr(inner, "reset"):
        with suppress(NotImplementedError):
            if difference := _difference(inner):
                raise ValueError(
                    f"{name} does not follow its table P: {difference}; write out the model that it does follow, and "
                    "use Mdp.from_frame"
                )


def _difference(env: Any) -> str | None:
    # The surplus of each action's first, second, ... outcome over its expected count, and the variance of that.
    surplus, variance = defaultdict[tuple[int, int], float](float), defaultdict[tuple[int, int], float](float)
    for state, action, (following, reward, ends) in _play(_twin(env)):
        is_listed = False
        outcomes = [outcome for outcome in env.P[state][action] if outcome[0] > 0]
        fits = [
            to == following and bool(end) == bool(ends) and math.isclose(pay, reward, rel_tol=1e-6, abs_tol=1e-12)
            for _, to, pay, end in outcomes
        ]
        for place, outcome in enumerate(outcomes):
            chance = sum(other[0] for other in outcomes if other[1:] == outcome[1:])
            surplus[action, place] += fits[place] - chance
            variance[action, place] += chance * (1 - chance)
            is_listed = is_listed or fits[place]
        if not is_listed:
            ending = " and ended the episode" if ends else ""
            return f"action {action} in state {state} led to {following} for {reward}{ending}, which P does not list"
    for (action, place), excess in surplus.items():
        if abs(excess) > DEVIATIONS * (math.sqrt(max(variance[action, place], 0)) + 2):
            return f"the outcomes of action {action} do not come with the probabilities that P gives them"
    return None


def _twin(env: Any) -> Any:
    twin = copy.copy(env)
    for name, value in vars(env).items():
        # A window cannot be copied, and playing does not touch it.
        with suppress(Exception):
            vars(twin)[name] = value if name == "P" else copy.deepcopy(value)
    vars(twin)["render_mode"] = None
    return twin


def _play(env: Any) -> Iterator[tuple[int, int, Any]]:
    """Random steps, as the state, the action and what followed."""
    chance, seen, steps = random.Random(0), dict[int, None](), 0
    env.reset(seed=0)
    while steps < STEPS:
        state, length = env.reset()[0], 200
        # Gymnasium's own environments keep their state in `s`. Resuming from a seen state explores further.
        if seen and getattr(env, "s", None) == state:
            env.s = state = chance.choice([*seen])
            length = 20
        for _ in range(length):
            steps += 1
            if not env.P.get(state):
                break
            seen[state], action = None, chance.choice([*env.P[state]])
            following, reward, ends, is_cut, _ = env.step(action)
            yield state, action, (following, reward, ends)
            if ends or is_cut:
                break
            state = following
