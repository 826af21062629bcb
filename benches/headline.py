"""The headline figures: the command beside the fastest peer on the 10×10 river, each as a process of its own."""

import csv
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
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


Trial = Callable[[], Timing]


@dataclass
class Bench:
    binary: str
    repeats: int
    torch_python: str

    def ours(self, flags: str, work: str = "updates") -> Trial:
        def once() -> Timing:
            with tempfile.TemporaryDirectory() as out:
                began = time.perf_counter()
                subprocess.run([self.binary, "run", *flags.split(), "--out", out], check=True, capture_output=True)
                seconds = time.perf_counter() - began
                with open(Path(out) / "runs.csv", newline="") as table:
                    return Timing(seconds, sum(int(row[work] or 0) for row in csv.DictReader(table)))

        return once

    def peer(self, command: str) -> Trial:
        program, *flags = command.split()
        python = self.torch_python if "torch" in program else sys.executable
        words = [python, "-m", f"benches.peers.{program}"]

        def once() -> Timing:
            report = json.loads(subprocess.run([*words, *flags], check=True, stdout=subprocess.PIPE, cwd=ROOT).stdout)
            return Timing(report["seconds"], report["work"])

        return once

    def best(self, *trials: Trial) -> list[Timing]:
        """Each one's best. They take turns, so that a busy spell on the machine is less likely to hit just one."""
        rounds = [[trial() for trial in trials] for _ in range(self.repeats)]
        return [max(timings, key=lambda timing: timing.rate) for timings in zip(*rounds, strict=True)]

    def instruction_sets(self) -> list[str]:
        listed = subprocess.run([self.binary, "devices"], check=True, capture_output=True, text=True).stdout
        return listed.splitlines()[0].split("; ")[1].split(", ")[:-1]


def show(job: str, ours: str, other: str, ratio: float) -> None:
    print(f"| {job} | {ours} | {other} | {ratio:.2f}× |", flush=True)


def show_rates(job: str, ours: Timing, peer: Timing, name: str) -> None:
    scale, unit = (1e6, "M steps/s") if ours.rate > 1e7 else (1, "steps/s")
    show(job, f"{ours.rate / scale:,.0f} {unit}", f"{name} {peer.rate / scale:,.0f} {unit}", ours.rate / peer.rate)


def show_times(job: str, ours: Timing, peer: Timing) -> None:
    show(job, f"{ours.seconds:.3f} s", f"Numba {peer.seconds:.3f} s", peer.seconds / ours.seconds)


def q_learning(bench: Bench) -> None:
    for precision in ["f64", "f32"]:
        sets = bench.instruction_sets()
        trials = [bench.ours(f"{ql(1024)} --precision {precision} --backend cpu --isa {isa}") for isa in sets]
        peer, *timings = bench.best(bench.peer(f"tabular_numba ql --precision {precision}"), *trials)
        for isa, ours in zip(sets, timings, strict=True):
            show_rates(f"`ql`, {precision}, {isa}", ours, peer, "Numba")


def value_iteration(bench: Bench) -> None:
    # In f32 the peer never meets its stopping rule, so there is only f64.
    cases = {"": "--no-evaluate", ", and the exact evaluation": ""}
    trials = [bench.ours(f"--lambda {evenly(10_000)} --backend cpu {flags}", "iterations") for flags in cases.values()]
    peer, *timings = bench.best(bench.peer("tabular_numba vi --lambdas 10000"), *trials)
    for name, ours in zip(cases, timings, strict=True):
        show_times(f"`vi`, 10,000 λ{name}", ours, peer)


def learners(bench: Bench) -> None:
    common = f"--lambda {evenly(30)} --seeds 256 --no-evaluate --backend cpu"
    cases = {
        "`sarsa`": "--algo sarsa --episodes 1000",
        "`expected-sarsa`": "--algo expected-sarsa --episodes 1000",
        "`td0`": "--algo td0",
        "`mc`": "--algo mc",
        "`ql` with `--alpha-decay`": "--algo ql --episodes 300 --alpha-decay 0.1",
    }
    trials = [bench.ours(f"{common} {flags}", "steps") for flags in ["--algo ql --episodes 1000", *cases.values()]]
    base, *timings = bench.best(*trials)
    for name, ours in zip(cases, timings, strict=True):
        show_rates(name, ours, base, "`ql`")


def overheads(bench: Bench) -> None:
    for job, other, flags, change in [
        ("`ql` on two threads", "one thread", f"{ql(1024)} --backend cpu", ("--threads 2", "--threads 1")),
        ("the README's sweep", "`--no-evaluate`", MAIN_JOB, ("", "--no-evaluate")),
    ]:
        this, that = (timing.seconds for timing in bench.best(*(bench.ours(f"{flags} {part}") for part in change)))
        show(job, f"{this:.2f} s", f"{other} {that:.2f} s", that / this)


def scaling(bench: Bench) -> None:
    for what, flags, small, large in [
        ("runs", "--env bandit --algo ql --episodes 100 --seeds", "100000", "1000000"),
        ("states", "--lambda -0.5 --horizon 20 --size", "100x1000", "1000x1000"),
        ("episodes", "--algo ql --lambda -0.5 --seeds 128 --episodes", "10000", "100000"),
    ]:
        trials = (bench.ours(f"{flags} {size} --backend cpu", "run") for size in [small, large])
        one, ten = (timing.seconds for timing in bench.best(*trials))
        show(f"ten times the {what}", f"{ten:.2f} s", f"ten times {one:.3f} s", 10 * one / ten)


def best_dqn_peer(bench: Bench, targets: str, flags: str) -> tuple[str, Timing]:
    modes = ["loop", "vmap", "loop --compile", "vmap --compile"]
    peers = {f"PyTorch {mode}": f"dqn_torch --targets {targets} --mode {mode}" for mode in modes}
    peers |= {"JAX": "dqn_jax"} if targets == "direct" else {}
    timings = {name: bench.peer(f"{command} {flags}")() for name, command in peers.items()}
    name = max(timings, key=lambda name: timings[name].rate)
    again = bench.best(bench.peer(f"{peers[name]} {flags}"))
    return name, max([timings[name], *again], key=lambda timing: timing.rate)


def dqn(bench: Bench) -> None:
    for targets in ["table", "direct"]:
        name, peer = best_dqn_peer(bench, targets, "--steps 40")
        for isa in bench.instruction_sets():
            flags = f"--algo dqn --targets {targets} --lambda -0.5,0.5 --seeds 8 --backend cpu --isa {isa}"
            show_rates(f"`dqn`, {targets}, whole runs, {isa}", bench.ours(flags)(), peer, name)
        if targets == "table":
            command = ["cargo", "bench", "--quiet", "--bench", "plain_step"]
            for line in subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=ROOT).stdout.splitlines():
                report = json.loads(line)
                share = f"{report['share_of_peak']:.0%} of {report['peak_flops'] / 1e9:.0f} GFLOP/s"
                job = f"plain CNN step, {report['isa']} ({share})"
                show_rates(job, Timing(1, report["per_second"]), peer, name)


JOBS = {
    "ql": q_learning,
    "vi": value_iteration,
    "learners": learners,
    "overheads": overheads,
    "scaling": scaling,
    "dqn": dqn,
}
