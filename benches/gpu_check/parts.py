"""What gpu-check does: the checks, the timings, the peers and the profiles."""

from __future__ import annotations

import csv
import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..headline import ROOT, evenly
from .runner import OutOfTime, Report, Runner, Skipped, Steps

README_SWEEP = "--env river --algo vi,ql --lambda -1.5:1.5:0.1 --alpha 0.1,0.2"
# The kernels that have barriers. racecheck is too slow for more.
WITH_BARRIERS = (
    "--algo vi,vi-damped,dqn --size 3 --net cnn,mlp --max-iterations 5 --episodes 1 --warmup 1 --max-steps 8"
)


@dataclass
class Workload:
    """A sweep in growing sizes, so that a slow device still gives a figure. The last fills a large GPU."""

    flags: str
    sizes: Sequence[str]
    # The column of runs.csv that counts its work, or None to count runs.
    work: str | None
    # The start of its kernel's name.
    kernel: str


def learning(algo: str, precision: str, episodes: int = 300) -> Workload:
    sizes = ["--seeds 1 --episodes 3 --max-steps 500"]
    sizes += [f"--seeds {seeds} --episodes {episodes} --max-steps 10000" for seeds in [256, 4096, 65536]]
    flags = f"--algo {algo} --precision {precision} --lambda {evenly(30)} --no-evaluate"
    return Workload(flags, sizes, "updates", f"{algo.replace('-', '_')}_{precision}")


def planning(precision: str) -> Workload:
    sizes = [f"--lambda -1.5:1.5:{step}" for step in ["0.1", "0.0001", "0.00001", "0.000003"]]
    return Workload(f"--algo vi --precision {precision} --no-evaluate", sizes, None, f"vi_{precision}")


def evaluated_learning() -> Workload:
    """With the default episodes and precision."""
    sizes = ["--seeds 1 --episodes 3 --max-steps 500", *(f"--seeds {seeds}" for seeds in [256, 4096, 32768])]
    return Workload(f"--algo ql --lambda {evenly(30)}", sizes, "updates", "ql_f64")


def evaluated_planning(flags: str = "") -> Workload:
    sizes = [f"--lambda -1.5:1.5:{step}" for step in ["1", "0.0003", "0.00002", "0.000003"]]
    return Workload(f"--algo vi --size 30 {flags}", sizes, None, "vi_f64")


def deep(flags: str) -> Workload:
    sizes = ["--lambda -0.5 --episodes 1 --max-steps 8 --warmup 1"]
    sizes += [
        f"--lambda -1.5:1.5:0.1 --seeds {seeds} --episodes {count}" for seeds, count in [(1, 15), (17, 15), (17, 150)]
    ]
    return Workload(f"--algo dqn {flags} --no-evaluate", sizes, "updates", "dqn")


WORKLOADS = {
    "ql f32": learning("ql", "f32"),
    "ql f64": learning("ql", "f64"),
    "ql f64, evaluated": evaluated_learning(),
    "vi f64": planning("f64"),
    "vi 30×30, evaluated": evaluated_planning(),
    "dqn table": deep("--targets table"),
    "dqn direct": deep("--targets direct"),
    "dqn mlp": deep("--net mlp"),
    "vi 30×30, horizon 200": evaluated_planning("--horizon 200"),
    "vi f32": planning("f32"),
    "mc f32": learning("mc", "f32"),
    "ql-replay f32": learning("ql-replay", "f32", episodes=30),
}
PROFILED = ["ql f32", "ql f64", "vi 30×30, evaluated", "dqn table", "dqn mlp"]
TUNED = ["ql f32", "ql f64, evaluated", "vi 30×30, evaluated"]
# More than any kernel has.
MOST_LAYOUTS = 12

# Each peer's workload and its command. The slowest to compile come last.
PEERS = {
    "JAX ql f32": ("ql f32", "tabular_jax --precision f32 --runs 245760"),
    "JAX ql f64": ("ql f64", "tabular_jax --precision f64 --runs 245760"),
    "PyTorch vmap, table": ("dqn table", "dqn_torch --device cuda --mode vmap --targets table --runs 527"),
    "PyTorch vmap, direct": ("dqn direct", "dqn_torch --device cuda --mode vmap --targets direct --runs 527"),
    "JAX dqn": ("dqn direct", "dqn_jax --runs 527"),
    "PyTorch compiled, table": (
        "dqn table",
        "dqn_torch --device cuda --mode vmap --compile --targets table --runs 527",
    ),
}

STALLS = ["long_scoreboard", "short_scoreboard", "barrier", "math_pipe_throttle", "wait"]
METRICS = {
    "gpu__time_duration.sum": "time",
    "launch__grid_size": "blocks",
    "launch__registers_per_thread": "registers",
    "sm__warps_active.avg.pct_of_peak_sustained_active": "occupancy",
    "sm__throughput.avg.pct_of_peak_sustained_elapsed": "compute",
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": "DRAM",
    "smsp__inst_executed.sum": "warp instructions",
    "smsp__thread_inst_executed_per_inst_executed.ratio": "active lanes",
    "l1tex__t_sector_hit_rate.pct": "L1 hits",
    "lts__t_sector_hit_rate.pct": "L2 hits",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum": "bank conflicts",
} | {f"smsp__average_warps_issue_stalled_{stall}_per_issue_active.ratio": f"stalled on {stall}" for stall in STALLS}


@dataclass
class Check:
    binary: str
    scratch: Path
    runner: Runner
    only_smallest: bool
    # The best work a second so far, by workload and backend.
    rates: dict[tuple[str, str], float] = field(default_factory=dict)

    def describe_machine(self, report: Report) -> bool:
        """Returns whether it has a GPU."""
        version, devices = (self.runner.output([self.binary, word]).strip() for word in ["--version", "devices"])
        report.write(f"# gpu-check of {version}, {time.strftime('%Y-%m-%d')}\n")
        for line in devices.splitlines():
            report.write(f"- {line}")
        if "stand-in" in devices:
            report.write("\n**This is a rehearsal on the stand-in driver. No figure here is that of a GPU.**")
        return "cuda: none" not in devices

    def command(self, flags: str, backend: str) -> list[str]:
        return [self.binary, "run", *flags.split(), "--backend", backend]

    def sweep(self, flags: str, backend: str, variables: Mapping[str, str] = {}) -> tuple[Path, float]:
        """Its folder, and the seconds of the whole process, which has these further environment variables."""
        out = self.scratch / backend
        shutil.rmtree(out, ignore_errors=True)
        began = time.perf_counter()
        self.runner.output([*self.command(flags, backend), "--out", str(out)], variables=variables)
        return out, time.perf_counter() - began

    def growing(self, sizes: Sequence[str], attempt: Callable[[str], str]) -> str:
        """The result of each size that there is time for."""
        results: list[str] = []
        for size in sizes[:1] if self.only_smallest else sizes:
            had = self.runner.left()
            try:
                results.append(attempt(size))
            except OutOfTime as cause:
                if not results:
                    raise
                results.append(f"the next size did not finish {cause}")
            if self.runner.left() < 0.75 * had:
                break
        return "; ".join(results)

    def checks(self) -> Steps:
        selftest = [self.binary, "selftest", "--require-gpu", "--no-rates"]

        def passes(words: list[str]) -> str:
            self.runner.output(words)
            return "ok"

        def same_bytes(size: str, layouts: Sequence[int | None] = (None,)) -> str:
            cpu = self.sweep(f"{README_SWEEP} {size}", "cpu")[0]
            for layout in layouts:
                variables = {} if layout is None else {"RISKSWEEP_LAYOUT": str(layout)}
                cuda = self.sweep(f"{README_SWEEP} {size}", "cuda", variables)[0]
                for table in ["runs.csv", "summary.csv"]:
                    if (cuda / table).read_bytes() != (cpu / table).read_bytes():
                        raise RuntimeError(f"{table} differs with {size}, in layout {layout}")
            return f"equal with {size}"

        sanitizer = ["compute-sanitizer", "--error-exitcode", "1", "--tool"]
        return {
            "selftest": partial(passes, selftest),
            "the README's sweep beside the CPU": partial(self.growing, ["--seeds 2", "--seeds 100"], same_bytes),
            "the same in each layout": partial(same_bytes, "--seeds 2 --episodes 20", range(MOST_LAYOUTS)),
            "memcheck": partial(passes, [*sanitizer, "memcheck", *selftest]),
            "racecheck": partial(passes, [*sanitizer, "racecheck", *self.command(WITH_BARRIERS, "cuda")]),
        }

    def beside_cuda(self, name: str, rate: float) -> str:
        ours = self.rates.get((name, "cuda"))
        return f" (cuda is {ours / rate:.3g}× that)" if ours else ""

    def timings(self, backend: str) -> Steps:
        def timed(name: str, size: str) -> str:
            workload = WORKLOADS[name]
            out, seconds = self.sweep(f"{workload.flags} {size}", backend)
            # No cell of these sweeps is quoted, and the csv module would take longer than the sweep.
            header, *rows = (out / "runs.csv").read_bytes().splitlines()
            last = header.decode().split(",")[::-1].index(workload.work) + 1 if workload.work else 0
            counts = [int(row.rsplit(b",", last)[-last]) for row in rows] if last else [1] * len(rows)
            rate = sum(counts) / seconds
            self.rates[name, backend] = max(rate, self.rates.get((name, backend), 0))
            return f"{len(counts):,} runs in {seconds:.2f} s, {rate:.3g} {workload.work or 'runs'}/s"

        def step(name: str) -> str:
            results = self.growing(WORKLOADS[name].sizes, partial(timed, name))
            return results + (self.beside_cuda(name, self.rates[name, backend]) if backend == "cpu" else "")

        return {name: partial(step, name) for name in WORKLOADS}

    def starts(self) -> Steps:
        def seconds(flags: str, backend: str, variables: Mapping[str, str] = {}) -> str:
            out, taken = self.sweep(flags, backend, variables)
            return f"{taken:.2f} s on {json.loads((out / 'manifest.json').read_bytes())['backend']}"

        tiny, learning = f"{README_SWEEP} --episodes 1 --max-steps 9", WORKLOADS["ql f64, evaluated"]
        return {
            "a tiny sweep, compiling its kernels": partial(seconds, tiny, "cuda", {"CUDA_CACHE_DISABLE": "1"}),
            "a tiny sweep, with them cached": partial(seconds, tiny, "cuda"),
            "auto, on ql in growing sizes": partial(
                self.growing, learning.sizes, lambda size: seconds(f"{learning.flags} {size}", "auto")
            ),
        }

    def layouts(self) -> Steps:
        def timed(name: str) -> str:
            workload, cache = WORKLOADS[name], self.scratch / "cache"
            shutil.rmtree(cache, ignore_errors=True)
            size = workload.sizes[0 if self.only_smallest else 2]
            self.sweep(f"{workload.flags} {size}", "cuda", {"XDG_CACHE_HOME": str(cache)})
            kernels = [own for file in cache.glob("risksweep/*.json") for own in json.loads(file.read_bytes()).items()]
            if not kernels:
                raise Skipped("the sweep did not fill the GPU for long enough")
            return "".join(
                f"\n  - {kernel}: " + "; ".join(f"{layout} {rate:.3g}" for layout, rate in rates.items())
                for kernel, rates in kernels
            )

        return {name: partial(timed, name) for name in TUNED}

    def peers(self) -> Steps:
        def rate(name: str, words: list[str]) -> str:
            result = json.loads(self.runner.output(words).splitlines()[-1])
            # JAX falls back to the CPU by itself.
            if "cuda" not in result.get("device", "cuda"):
                raise Skipped(f"it ran on {result['device']}")
            own = result["work"] / result["seconds"]
            return f"{own:.3g} updates/s{self.beside_cuda(name, own)}"

        def plain(precision: str) -> str:
            built, source = self.scratch / "tabular_plain", ROOT / "benches/peers/tabular_plain.cu"
            if not built.exists():
                self.runner.output(["nvcc", "-O3", "--use_fast_math", "-arch=native", str(source), "-o", str(built)])
            return rate(f"ql {precision}", [str(built), precision, str(30 * 32768)])

        def python(name: str, command: str) -> str:
            module, *flags = command.split()
            return rate(name, [sys.executable, "-m", f"benches.peers.{module}", *flags])

        # JAX would take three quarters of the memory, whatever it needs.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        kernels = {f"the plain kernel, ql {precision}": partial(plain, precision) for precision in ["f32", "f64"]}
        return kernels | {peer: partial(python, *job) for peer, job in PEERS.items()}

    def profiles(self) -> Steps:
        def profile(workload: Workload) -> str:
            ncu = ["ncu", "--clock-control", "none", "--csv", "--metrics", ",".join(METRICS), "--kill", "yes"]
            ncu += ["--kernel-name", f"regex:^{workload.kernel}", "--launch-count", "1"]
            flags = f"{workload.flags} {workload.sizes[0 if self.only_smallest else 2]}"
            # ncu ends the sweep after one launch, so the exit code says nothing.
            lines = self.runner.output([*ncu, *self.command(flags, "cuda")], may_fail=True).splitlines()
            rows = list(csv.DictReader(line for line in lines if line.startswith('"')))
            if not rows:
                raise RuntimeError("ncu gave no metrics: " + " / ".join(lines[-3:]))
            figures = {row["Metric Name"]: f"{row['Metric Value']} {row['Metric Unit']}".strip() for row in rows}
            return f"{rows[0]['Kernel Name']}: " + "; ".join(f"{METRICS[key]} {figures.get(key)}" for key in METRICS)

        return {name: partial(profile, WORKLOADS[name]) for name in PROFILED}


@dataclass
class Part:
    title: str
    # Its share of the time.
    weight: int
    steps: Callable[[Check], Steps]


PARTS = {
    "checks": Part("Checks", 10, Check.checks),
    "layouts": Part("Each layout, in steps or sweeps a second", 2, Check.layouts),
    "starts": Part("Starting a GPU", 2, Check.starts),
    "cuda": Part("The kernels, as whole processes with results written", 16, lambda check: check.timings("cuda")),
    "cpu": Part("The CPU backend, likewise", 10, lambda check: check.timings("cpu")),
    "peers": Part("The peers on the GPU, without starting and compiling", 13, Check.peers),
    "profiles": Part("The first launch of each main kernel, by ncu", 6, Check.profiles),
}
