"""Times the release command beside its peers, on the same cores and the same work.

usage: compare.py [--binary target/release/risksweep] [--repeats 3] [JOB...]

risksweep is timed as a whole process with its results written. The peers time only their loops, after compiling.
Each figure is the best of the repeats. The peers need the packages of peers/requirements.txt.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
MAIN_JOB = "--algo vi,ql --lambda -1.5:1.5:0.1 --alpha 0.1,0.2 --seeds 100 --backend cpu"


def evenly(count: int) -> str:
    """The peers' values of λ."""
    return ",".join(f"{-1.5 + 3 * i / (count - 1):.7f}" for i in range(count))


def ql(seeds: int) -> str:
    return f"--algo ql --lambda {evenly(30)} --seeds {seeds} --episodes 300 --max-steps 10000 --no-evaluate"


@dataclass
class Timing:
    seconds: float
    work: int

    @property
    def rate(self) -> float:
        return self.work / self.seconds


@dataclass
class Bench:
    binary: str
    repeats: int

    def ours(self, flags: str, work: str = "updates") -> Timing:
        def once() -> Timing:
            with tempfile.TemporaryDirectory() as out:
                began = time.perf_counter()
                subprocess.run([self.binary, "run", *flags.split(), "--out", out], check=True, capture_output=True)
                seconds = time.perf_counter() - began
                with open(Path(out) / "runs.csv", newline="") as table:
                    return Timing(seconds, sum(int(row[work] or 0) for row in csv.DictReader(table)))

        return self.best(once)

    def peer(self, command: str) -> Timing:
        program, *flags = command.split()
        words = [sys.executable, str(PEERS / program)] if program.endswith(".py") else [program]

        def once() -> Timing:
            report = json.loads(subprocess.run([*words, *flags], check=True, stdout=subprocess.PIPE).stdout)
            return Timing(report["seconds"], report["work"])

        return self.best(once)

    def best(self, once: Callable[[], Timing]) -> Timing:
        return max((once() for _ in range(self.repeats)), key=lambda timing: timing.rate)

    def instruction_sets(self) -> list[str]:
        listed = subprocess.run([self.binary, "devices"], check=True, capture_output=True, text=True).stdout
        return listed.splitlines()[0].split("; ")[1].split(", ")[:-1]


def show(job: str, ours: str, other: str, ratio: float) -> None:
    print(f"| {job} | {ours} | {other} | {ratio:.2f}× |", flush=True)


def show_rates(job: str, ours: Timing, peer: Timing, name: str) -> None:
    show(job, f"{ours.rate / 1e6:.0f} M steps/s", f"{name} {peer.rate / 1e6:.0f} M steps/s", ours.rate / peer.rate)


def q_learning(bench: Bench) -> None:
    for precision in ["f64", "f32"]:
        peer = bench.peer(f"tabular_numba.py ql --precision {precision}")
        for isa in bench.instruction_sets():
            ours = bench.ours(f"{ql(1024)} --precision {precision} --backend cpu --isa {isa}")
            show_rates(f"`ql`, {precision}, {isa}", ours, peer, "Numba")


def value_iteration(bench: Bench) -> None:
    # In f32 the peer never meets its stopping rule, so there is only f64.
    peer = bench.peer("tabular_numba.py vi --lambdas 10000").seconds
    for name, flags in [("", "--no-evaluate"), (", with the exact evaluation", "")]:
        ours = bench.ours(f"--lambda {evenly(10_000)} --backend cpu {flags}", "iterations").seconds
        show(f"`vi`, 10,000 λ{name}", f"{ours:.3f} s", f"Numba {peer:.3f} s", peer / ours)


def overheads(bench: Bench) -> None:
    one, two = (bench.ours(f"{ql(1024)} --backend cpu --threads {threads}").seconds for threads in [1, 2])
    show("`ql` on two threads", f"{two:.2f} s", f"one thread {one:.2f} s", one / two)
    judged, bare = (bench.ours(f"{MAIN_JOB} {flags}").seconds for flags in ["", "--no-evaluate"])
    show("the README's sweep", f"{judged:.2f} s", f"`--no-evaluate` {bare:.2f} s", bare / judged)


def on_gpu(bench: Bench) -> None:
    seeds = 65_536
    for precision in ["f64", "f32"]:
        ours = bench.ours(f"{ql(seeds)} --precision {precision} --backend cuda")
        for name, command in [
            ("plain kernel", f"tabular_plain {precision} {30 * seeds}"),
            ("JAX", f"tabular_jax.py --precision {precision} --runs 245760"),
        ]:
            try:
                show_rates(f"`ql`, {precision}, cuda", ours, bench.peer(command), name)
            except (OSError, subprocess.CalledProcessError) as error:
                print(f"| `ql`, {precision}, cuda | {ours.rate / 1e6:.0f} M steps/s | {name} did not run: {error} | |")


JOBS = {"ql": q_learning, "vi": value_iteration, "overheads": overheads, "gpu": on_gpu}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["ql", "vi", "overheads"], help=", ".join(JOBS))
    parser.add_argument("--binary", default="target/release/risksweep")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("| job | risksweep | against | speed ratio |\n|---|---|---|---|")
    for job in arguments.jobs:
        JOBS[job](Bench(arguments.binary, arguments.repeats))


if __name__ == "__main__":
    main()
