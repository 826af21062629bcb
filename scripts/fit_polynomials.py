"""Prints the polynomial coefficients of src/num/real.rs: Chebyshev fits, made with mpmath at 60 digits."""

import struct
from collections.abc import Callable

import mpmath as mp

mp.mp.dps = 60


def expm1_tail(r: mp.mpf) -> mp.mpf:
    """P in expm1(r) = r + r²·P(r)."""
    return (mp.expm1(r) - r) / r**2 if abs(r) > 1e-20 else mp.mpf(1) / 2


def log_tail(z: mp.mpf) -> mp.mpf:
    """P in log((1 + s) / (1 - s)) = 2s + s·z·P(z), with z = s²."""
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def show(name: str, tail: Callable[[mp.mpf], mp.mpf], interval: list[mp.mpf], terms: int, code: str) -> None:
    fit = reversed(mp.chebyfit(tail, interval, terms))
    print(name, [struct.unpack(code, struct.pack(code, float(c)))[0] for c in fit])


if __name__ == "__main__":
    half_octave, largest_z = mp.log(2) / 2, (3 - 2 * mp.sqrt(2)) ** 2
    for width, code, expm1_terms, log_terms in [("f64", "d", 10, 7), ("f32", "f", 5, 3)]:
        show(f"{width} EXPM1", expm1_tail, [-half_octave, half_octave], expm1_terms, code)
        show(f"{width} LOG", log_tail, [0, largest_z], log_terms, code)
