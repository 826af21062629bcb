"""Checks the kernels on a GPU, times them beside the CPU backend and the peers, and profiles them.

What the machine lacks is named and skipped. A step that fails or hangs loses no other step.
"""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from ..headline import ROOT
from .parts import PARTS, Check
from .runner import Report, Runner

parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
parser.add_argument("binary", nargs="?", type=Path, default=ROOT / "target/release/risksweep")
parser.add_argument("--out", type=Path, default=Path("gpu-check.md"), help="the report [default: gpu-check.md]")
parser.add_argument("--seconds", type=float, default=450, help="the time for everything [default: 450]")
parser.add_argument("--parts", default=",".join(PARTS), help=f"some of {','.join(PARTS)}")
parser.add_argument("--smallest", action="store_true", help="take only the smallest size of each sweep, to rehearse")
arguments = parser.parse_args()
if unknown := set(arguments.parts.split(",")) - PARTS.keys():
    parser.error(f"there is no part {unknown.pop()}, only {', '.join(PARTS)}")
if not arguments.binary.is_file():
    parser.error(f"there is no {arguments.binary}; run `cargo build --release`, or give the path of a binary")

# So that the step in progress is stopped too.
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
chosen = [part for name, part in PARTS.items() if name in arguments.parts.split(",")]
runner, report = Runner(arguments.seconds), Report(arguments.out)
with tempfile.TemporaryDirectory() as scratch:
    check = Check(str(arguments.binary.resolve()), Path(scratch), runner, arguments.smallest)
    if not check.describe_machine(report):
        sys.exit("gpu-check: there is no GPU to check; `scripts/on-ptx -- scripts/gpu-check` rehearses without one")
    for index, part in enumerate(chosen):
        report.section(part.title)
        share = part.weight / sum(later.weight for later in chosen[index:])
        runner.take(part.steps(check), share, report)
report.section(f"In all: {runner.elapsed():.0f} s, and {len(report.failed)} steps failed or did not finish")
sys.exit(1 if report.failed else 0)
