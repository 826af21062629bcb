"""The criteria as functions of arrays, for your own training loops."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from . import _native

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray


def backup(
    outcomes: ArrayLike, probabilities: ArrayLike, lambda_: ArrayLike, *, criterion: str = "entropic"
) -> NDArray[np.float64]:
    """What the gambles along the last axis are worth for sure: (1/λ)·log Σ p·exp(λx), without overflow.

    The arguments broadcast. Under another `criterion`, `lambda_` is that one's own parameter.
    """
    import numpy as np

    own = np.asarray(lambda_, float)[..., None]
    x, p, own = np.broadcast_arrays(np.asarray(outcomes, float), np.asarray(probabilities, float), own)
    if not x.shape[-1]:
        raise ValueError("a gamble needs at least one outcome")
    rows = (x[..., 0].size, x.shape[-1])
    return _native.backup(criterion, own[..., 0].reshape(-1), x.reshape(rows), p.reshape(rows)).reshape(x.shape[:-1])[
        ()
    ]


def update(
    q: ArrayLike, target: ArrayLike, lambda_: ArrayLike, alpha: ArrayLike, *, criterion: str = "entropic"
) -> NDArray[np.float64]:
    """A learner's step from `q` toward `target`: (1/λ)·log((1-α)·exp(λq) + α·exp(λ·target)), without overflow.

    The arguments broadcast. Under another `criterion`, `lambda_` is that one's own parameter.
    """
    import numpy as np

    arrays = np.broadcast_arrays(*(np.asarray(array, float) for array in (lambda_, alpha, q, target)))
    return _native.update(criterion, *(array.reshape(-1) for array in arrays)).reshape(arrays[0].shape)[()]


def calibrate(gamble: Mapping[float, float] | Iterable[tuple[float, float]], worth: float) -> float:
    """The λ at which a gamble, given as outcomes with their probabilities, is `worth` so much for sure."""
    return _native.calibrate([(x, p) for x, p in (gamble.items() if isinstance(gamble, Mapping) else gamble)], worth)
