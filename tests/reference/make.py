"""Writes elementary.csv and entropic.csv beside this file, with mpmath at 1,200 digits."""

import itertools
import math
import random
from collections.abc import Callable
from pathlib import Path

import mpmath as mp

mp.mp.dps = 1200
HERE = Path(__file__).parent
SMALLEST_NORMAL = 2.0**-1022


def elementary() -> list[str]:
    """Each true value as the sum of two doubles, `high` and `low`."""
    draw = random.Random(1)

    def scaled(low: float, high: float) -> float:
        return float(10 ** draw.uniform(low, high))

    cases: dict[str, tuple[Callable[[mp.mpf], mp.mpf], Callable[[], float]]] = {
        "exp": (mp.exp, lambda: draw.choice([draw.uniform(-745, 709.7), draw.uniform(-2, 2)])),
        "expm1": (mp.expm1, lambda: draw.choice([draw.uniform(-40, 700), draw.uniform(-1, 1), -scaled(-30, 0)])),
        "log": (mp.log, lambda: draw.choice([scaled(-320, 308), draw.uniform(0.4, 2.5)])),
        "log1p": (mp.log1p, lambda: draw.choice([draw.uniform(-1, 1.5), scaled(-30, 30), -scaled(-30, 0)])),
    }
    lines = ["function,x,high,low"]
    for name, (function, argument) in cases.items():
        for x in [argument() for _ in range(250)]:
            value = function(mp.mpf(x))
            lines.append(f"{name},{x!r},{float(value)!r},{float(value - float(value))!r}")
    return lines


def entropic() -> list[str]:
    """The backup of each gamble, written as probability:worth. The first probability is what the others leave."""
    gambles = [[(0.5, 0.0), (0.5, 1.0)], [(0.75, -2299.5), (0.25, -100.0)], [(0.5, 1000.0), (0.5, -1000.0)]]
    gambles += [[(0.5, 1.0), (0.25, -3.0), (0.25, 2.5)], [(0.5, 1e-200), (0.25, -3e-200), (0.25, 0.0)]]
    for small, far in itertools.product([1e-6, 1e-19, 1e-100, SMALLEST_NORMAL], [-720.0, 5.0, 1e200]):
        gambles.append([(1 - small, 0.0), (small, far)])
    lines = ["lambda,gamble,value"]
    sizes = [1e-300, 1e-100, 1e-17, 1e-12, 1e-3, 1.0, 1.5, 1e3, 1e100, 1e300]
    for gamble, size, sign in itertools.product(gambles, sizes, [-1, 1]):
        lam = mp.mpf(math.copysign(size, sign))
        chances = [1 - mp.fsum(p for p, _ in gamble[1:])] + [mp.mpf(p) for p, _ in gamble[1:]]
        exponents = [lam * x for _, x in gamble]
        top = max(exponents)
        total = mp.fsum(p * mp.exp(e - top) for p, e in zip(chances, exponents, strict=True) if e - top > -1e4)
        written = " ".join(f"{p!r}:{x!r}" for p, x in gamble)
        lines.append(f"{float(lam)!r},{written},{float((top + mp.log(total)) / lam)!r}")
    return lines


if __name__ == "__main__":
    for table in [elementary, entropic]:
        (HERE / f"{table.__name__}.csv").write_text("\n".join(table()) + "\n")
