"""Runs dqn on the 10×10 river, and prints how each group's policies compare with the exact one.

usage: dqn_learning.py BINARY FLAGS...
"""

import csv
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path


def main() -> None:
    binary, *flags = sys.argv[1:]
    with tempfile.TemporaryDirectory() as out:
        subprocess.run([binary, "run", "--algo", "vi,dqn", *flags, "--out", out], check=True, capture_output=True)
        with open(Path(out) / "runs.csv", newline="") as table:
            rows = list(csv.DictReader(table))
    exact = {row["lambda"]: row for row in rows if row["algo"] == "vi"}
    runs = [row for row in rows if row["algo"] == "dqn"]
    columns = list(runs[0])
    axes = [name for name in columns[1 : columns.index("seed")] if len({run[name] for run in runs} - {""}) > 1]
    groups = defaultdict(list)
    for run in runs:
        groups[tuple(run[name] for name in axes)].append(run)

    headings = [*axes, "proper", "safe steps (exact)", "v_start (exact)", "regret"]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for key, group in groups.items():
        best, finished = exact[group[0]["lambda"]], [run for run in group if run["status"] == "ok"]
        steps, value, regret = (
            statistics.median([float(run[name]) for run in finished] or [float("nan")])
            for name in ["safe_steps", "v_start", "regret"]
        )
        proper = f"{sum(run['proper'] == 'true' for run in group)}/{len(group)}"
        medians = f"{steps:g} ({best['safe_steps']}) | {value:.1f} ({float(best['v_start']):.1f}) | {regret:.2f}"
        print(f"| {' | '.join([*key, proper, medians])} |")


if __name__ == "__main__":
    main()
