"""Rehearses scripts/gpu-check on the stand-in driver, with made-up tools in place of NVIDIA's."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "scripts"
BINARY = Path(sys.executable).with_name("risksweep")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in driver is for Linux")

NCU = """
echo '==PROF== Connected to process 1'
echo '"ID","Kernel Name","Section Name","Metric Name","Metric Unit","Metric Value"'
echo '"0","some_kernel","Command line profiler metrics","launch__grid_size","","3,840"'
exit 9
"""


def rehearse(folder, flags, tools, **settings):
    for name, script in tools.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"} | settings
    words = [SCRIPTS / "on-ptx", "--", SCRIPTS / "gpu-check", BINARY, "--smallest", *flags.split()]
    code = subprocess.run(words, cwd=folder, env=environment, check=False).returncode
    report = (folder / "gpu-check.md").read_text()
    return code, report, [line[2:].split(": ", 1) for line in report.splitlines() if line.startswith("- ")]


def test_a_failure_in_one_part_loses_no_other(tmp_path):
    tools = {"compute-sanitizer": "echo 'ERROR SUMMARY: 3 errors'; exit 1", "ncu": NCU, "nvcc": "exit 1"}
    code, report, steps = rehearse(tmp_path, "--seconds 3000", tools)
    results = dict(steps)
    assert code == 1 and "No figure here is that of a GPU" in report and len(report) < 10_000
    assert (results["selftest"], results["the README's sweep beside the CPU"]) == ("ok", "equal with --seeds 2")
    assert results["memcheck"] == "FAILED: exit code 1: ERROR SUMMARY: 3 errors"
    assert results["JAX dqn"].startswith("SKIPPED")
    assert results["the same in each layout"].startswith("equal")
    assert results["a tiny sweep, with them cached"].endswith("on cuda")
    for name in ["ql f64", "vi 30×30, evaluated", "dqn table"]:
        on_cuda, on_cpu, profile = [result for step, result in steps if step == name][-3:]
        assert on_cuda.endswith("/s") and "cuda is" in on_cpu and "blocks 3,840" in profile


def test_a_tool_that_hangs_is_stopped(tmp_path):
    code, _, steps = rehearse(tmp_path, "--seconds 3 --parts profiles", {"ncu": "sleep 1000 & sleep 1000"})
    assert code == 1 and [result.split(" in ")[0] for _, result in steps[2:]] == ["NOT FINISHED"] * 5


def test_it_fails_where_there_is_no_gpu(tmp_path):
    code, report, _ = rehearse(tmp_path, "", {}, STANDIN_DEVICES="0")
    assert code == 1 and "found no GPU" in report
