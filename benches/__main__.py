"""Times risksweep beside its peers, on the same cores and the same work. The peers need peers/requirements.txt."""

import argparse
import sys
from pathlib import Path

from .headline import JOBS, ROOT, Bench

parser = argparse.ArgumentParser(prog="python -m benches", description=__doc__)
everything = [*JOBS, "large", "policies", "matrix"]
parser.add_argument("jobs", nargs="*", default=everything, help=", ".join(everything))
parser.add_argument("--binary", default=str(ROOT / "target/release/risksweep"))
parser.add_argument("--repeats", type=int, default=3, help="each figure is the best of so many tries")
parser.add_argument("--torch-python", default=sys.executable, help="where PyTorch has an environment of its own")
parser.add_argument("--only", default="", metavar="REGEX", help="matrix and policies: the cases whose names match")
parser.add_argument("--through", default="command,rust,python", help="matrix: the interfaces to time")
parser.add_argument("--models", type=Path, default=ROOT.parent / "shared/mdps", help="others' MDP files")
parser.add_argument("--states", type=int, nargs="+", default=[10**5, 10**6], help="large: the sizes of its models")
arguments = parser.parse_args()

for job in arguments.jobs:
    if job == "matrix":
        from .matrix import compare

        compare(arguments.binary, arguments.through.split(","), arguments.only, arguments.repeats, arguments.models)
    elif job == "policies":
        from . import policies

        policies.compare(arguments.repeats, arguments.binary, arguments.models, arguments.only)
    elif job == "large":
        from . import large_models

        large_models.compare(arguments.repeats, arguments.states)
    else:
        print(f"\n| {job} | risksweep | against | speed ratio |\n|---|---|---|---|")
        JOBS[job](Bench(arguments.binary, arguments.repeats, arguments.torch_python))
