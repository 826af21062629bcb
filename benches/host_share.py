"""What the host spends on each further run of a sweep on a GPU, as a share of what the CPU backend spends on it.

usage: python -m benches.host_share [BINARY]
The GPU is the stand-in driver, whose own time is left out. It takes some minutes.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from .headline import ROOT

BINARY = sys.argv[1] if len(sys.argv) > 1 else str(ROOT / "target/release/risksweep")
REPEATS = 3


def planning(flags: str) -> Callable[[int], str]:
    return lambda runs: f"--algo vi --size 30 --lambda log:0.1:1.5:{runs} {flags}"


# Each sweep's flags for a number of runs, and two such numbers.
SWEEPS: dict[str, tuple[Callable[[int], str], int, int]] = {
    "`ql` on the river": (lambda runs: f"--algo ql --lambda -1,-0.5,0.5,1 --seeds {runs // 4}", 128, 1152),
    "`vi` on a 30×30 river": (planning(""), 64, 1088),
    "the same with `--horizon 200`": (planning("--horizon 200"), 64, 576),
    "`ql` on the bandit, 100 episodes": (
        lambda runs: f"--env bandit --algo ql --episodes 100 --seeds {runs}",
        100_000,
        700_000,
    ),
}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(flags: str, backend: str) -> tuple[float, int]:
    """The host's CPU time, and the bytes that came back from the device."""
    with tempfile.TemporaryDirectory() as scratch:
        counts, before = Path(scratch, "counts.json"), children_seconds()
        words = [BINARY, "run", *flags.split(), "--backend", backend, "--out", f"{scratch}/out"]
        if backend == "cpu":
            subprocess.run(words, check=True, capture_output=True)
            return children_seconds() - before, 0
        # One multiprocessor is soon full, so its warps are too. Its clock stands still, so no launch is cut short.
        variables = os.environ | {"STANDIN_MULTIPROCESSORS": "1", "STANDIN_TICK": "0", "XDG_CACHE_HOME": scratch}
        # The first touch of a huge page takes so uneven a time that it would hide the rest.
        variables["MIMALLOC_ALLOW_THP"] = "0"
        on_ptx = [str(ROOT / "scripts/on-ptx"), "--counts", str(counts), "--"]
        subprocess.run(on_ptx + words, check=True, capture_output=True, env=variables)
        totals = json.loads(counts.read_bytes())
        return totals["host_seconds"], totals["bytes_from_device"]


for name, (flags, few, many) in SWEEPS.items():
    further = {}
    for backend in ["cpu", "cuda"]:
        small, large = (min(measure(flags(runs), backend) for _ in range(REPEATS)) for runs in [few, many])
        further[backend] = [(after - before) / (many - few) for before, after in zip(small, large, strict=True)]
    (on_cpu, _), (on_host, fetched) = further["cpu"], further["cuda"]
    print(
        f"| {name} | {on_host * 1e6:.2f} µs of {on_cpu * 1e6:.2f}, {on_host / on_cpu:.1%} | {fetched:.0f} |", flush=True
    )
