"""The package against the command that it installs."""

import inspect
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import risksweep

COMMAND = os.path.join(os.path.dirname(sys.executable), "risksweep")


def test_the_numbers_are_the_commands(tmp_path):
    flags = "--algo vi,ql --lambda -1:1:0.25 --seeds 3 --max-steps 200 --episodes 20 --save values,policy,curves"
    subprocess.run([COMMAND, "run", *flags.split(), "--out", tmp_path], check=True)
    saved = ["values", "policy", "curves"]
    result = risksweep.run(
        algo=["vi", "ql"],
        lambda_=np.linspace(-1, 1, 9),
        seed=range(3),
        max_steps=np.int64(200),
        episodes=20,
        save=saved,
    )
    for table in ["runs", "summary", *saved]:
        expected = pd.read_csv(tmp_path / f"{table}.csv", dtype=str)
        for ours in [getattr(result, table), getattr(risksweep.load(tmp_path), table)]:
            assert list(ours.columns) == list(expected.columns)
            for column in ours.select_dtypes("number"):
                numbers = [float(cell) for cell in expected[column]]
                np.testing.assert_array_equal(ours[column].to_numpy(float, na_value=np.nan), numbers)
    assert result.runs["seed"].dtype == "Int64" and result.runs["algo"].tolist() == ["vi"] * 9 + ["ql"] * 27
    assert "alpha_decay" in inspect.signature(risksweep.run).parameters and "λ" in risksweep.run.__doc__


def test_a_result_without_out_cleans_up_after_itself():
    path = risksweep.run().path
    assert not path.exists()
    assert len(pickle.loads(pickle.dumps(risksweep.run(lambda_=[0, 1]))).runs) == 2


NAMED = 'idstatefrom,idaction,idstateto,probability,reward\n=a,+go,007,1,1\n007,"x,y",5,1,2\n5,1,end,1,2\n'


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize(
    "settings",
    [
        {"size": 3, "algo": ["vi", "ql", "td0"], "policy": ["optimal", "uniform"], "gamma": [0.9, 1], "horizon": 3},
        {"env": "named.csv", "algo": ["pi", "ql"], "seed": [0, 2**64 - 1]},
        {"env": ["bandit", "named.csv"], "algo": "ql", "q_init": [0.5, "optimistic"], "seeds": 300},
        {"size": 3, "algo": "ql", "criterion": ["etd", "entropic"], "lambda_": [-500, 0]},
        {"env": "bandit", "algo": "dqn", "seeds": 2, "save": "values,policy,curves,weights"},
    ],
)
def test_tables_in_memory_are_those_of_a_folder(settings, form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "named.csv").write_text(NAMED)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    settings = {"episodes": 4, "save": "values,policy,curves", "format": form, **settings}
    result, stored = risksweep.run(**settings), risksweep.run(**settings, out="out")
    for table in ["runs", "summary", "values", "policy", "curves"]:
        pd.testing.assert_frame_equal(getattr(result, table), getattr(stored, table), check_exact=True)
    assert "in memory" in repr(result) and not os.listdir(tmp_path / "temporary")

    def files(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*") if path.suffix != ".json"}

    # Changing a DataFrame must not change the folder that is made afterwards.
    result.runs.loc[0, "run"] = 99
    assert files(result.path) == files(stored.path)
    for path in stored.path.glob("*.parquet"):
        table, ours = pq.read_table(path), getattr(stored, path.stem)
        assert table.to_pydict() == {name: [None if pd.isna(x) else x for x in ours[name].tolist()] for name in ours}
    assert result.manifest | {"seconds": 0} == stored.manifest | {"seconds": 0}


@pytest.mark.filterwarnings("ignore")
def test_tables_too_large_for_memory_go_to_a_temporary_folder():
    result = risksweep.run(algo="ql", episodes=1, seeds=200, save="values", memory="16MiB")
    assert "in memory" not in repr(result) and len(result.values) == 200 * 396


def test_codes_keep_their_zeros(tmp_path):
    model = tmp_path / "model.csv"
    model.write_text("idstatefrom,idaction,idstateto,probability,reward\n001,0,010,1,1\n010,1,100,1,2\n")
    policy = risksweep.run(env=model, save="policy").policy
    assert policy["state"].tolist() == ["001", "010"] and policy["action"].tolist() == [0, 1]


def test_parquet_is_typed_and_holds_raw_names(tmp_path):
    model = tmp_path / "model.csv"
    model.write_text("idstatefrom,idaction,idstateto,probability,reward\n=a,+go,b,1,1\nb,'x,end,1,2\n")
    settings = {"env": model, "algo": ["vi", "ql"], "seed": [0, 2**64 - 1], "save": "policy"}
    result = risksweep.run(**settings, format="parquet", out=tmp_path / "out")
    runs = pq.read_table(tmp_path / "out/runs.parquet")
    types = {"run": pa.int64(), "lambda": pa.float64(), "proper": pa.bool_(), "status": pa.string()}
    assert all(runs.schema.field(name).type == type for name, type in types.items())
    assert runs["seed"].to_pylist() == [None, 0, 2**64 - 1] and runs["start"].to_pylist() == ["=a"] * 3
    assert runs["v_start"].to_pylist() == result.runs["v_start"].tolist()
    assert pq.read_table(tmp_path / "out/policy.parquet")["action"].to_pylist()[:2] == ["+go", "'x"]
    pd.testing.assert_frame_equal(result.policy, risksweep.run(**settings).policy)
    followed = risksweep.run(env=model, algo="td0", policy=f"{tmp_path}/out/policy.parquet#0")
    assert followed.runs["v_policy"][0] == pytest.approx(2.98)


def test_errors_are_ordinary_and_have_the_commands_messages(tmp_path):
    with pytest.raises(ValueError, match="--gamma: '1.5' is not valid; use a number from 0 to 1"):
        risksweep.run(gamma=1.5)
    with pytest.raises(TypeError, match="no setting 'lamda'"):
        risksweep.run(lamda=1)
    with pytest.raises(ValueError, match="--save curves"):
        _ = risksweep.run().curves
    with pytest.raises(ValueError, match="no results"):
        risksweep.load(tmp_path)
    with pytest.warns(UserWarning, match="vi cannot run sitd"):
        risksweep.run(criterion=["entropic", "sitd"])
    assert subprocess.run([COMMAND, "run", "--gamma", "2"], check=False).returncode == 2


def test_other_threads_go_on_and_ctrl_c_stops_it(tmp_path, capsys):
    # The timer can only fire if the sweep has let go of the GIL.
    threading.Timer(1.0, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        risksweep.run(algo="ql", episodes=10**9, out=tmp_path, progress=True)
    assert "0/1" in capsys.readouterr().err
    with pytest.raises(ValueError, match="unfinished"):
        risksweep.load(tmp_path)


def test_the_command_stops_quietly_on_ctrl_c(tmp_path):
    words = [COMMAND, "run", "--algo", "ql", "--episodes", "1e9", "--out", tmp_path]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "manifest.json").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130 and "Traceback" not in process.stderr.read()
    assert not json.loads((tmp_path / "manifest.json").read_text())["complete"]


def test_the_criteria_over_arrays():
    random = np.random.default_rng(0)
    x, p, lambdas = random.normal(size=(5, 3, 4)), random.dirichlet(np.ones(4), 3), random.normal(size=(5, 1))
    expected = np.log((p * np.exp(lambdas[..., None] * x)).sum(-1)) / lambdas
    np.testing.assert_allclose(risksweep.backup(x, p, lambdas), expected, rtol=1e-11)
    assert risksweep.backup([-1000, 0, -1e9], [0.5, 0.5, 0], -10) == pytest.approx(-1000 + np.log(2) / 10, abs=1e-12)
    assert risksweep.backup([-10, 0], [0.05, 0.95], 0.1, criterion="cvar") == pytest.approx(-5)

    q, target = x[..., 0], x[..., 1]
    expected = np.log(0.9 * np.exp(lambdas * q) + 0.1 * np.exp(lambdas * target)) / lambdas
    np.testing.assert_allclose(risksweep.update(q, target, lambdas, 0.1), expected, rtol=1e-11)
    assert risksweep.update(0, -1e6, -1, 0.5) == pytest.approx(-1e6 + np.log(2), abs=1e-9)
    assert np.isnan(risksweep.update(0, -1e6, -1, 0.5, criterion="eeu"))
    with pytest.raises(ValueError, match="sum to 0.9"):
        risksweep.backup([0, 1], [0.5, 0.4], 1)


def test_from_a_gamble_to_a_frontier_and_its_returns(tmp_path):
    lambda_ = risksweep.calibrate({0: 0.5, 100: 0.5}, 40)
    assert np.log(0.5 + 0.5 * np.exp(100 * lambda_)) / lambda_ == pytest.approx(40, abs=1e-12)
    frontier = risksweep.frontier(lambda_=(-1.5, 1.5), require="cvar>=-25", out=tmp_path)
    row = frontier.table.iloc[frontier.pick]
    assert frontier.is_met and row["mean"] == frontier.table.query("cvar >= -25")["mean"].max()
    returns = risksweep.load(tmp_path).returns(frontier.pick)
    assert (returns.mean, returns.cvar(0.05)) == (row["mean"], row["cvar"]) and returns.evar() <= returns.cvar()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    "flags",
    [
        "size=150 algo=ql,sarsa criterion=neutral,entropic,etd,sitd precision=f64,f32,f16,bf16 max_steps=10",
        "size=100 algo=mc policy=uniform max_steps=500000 seeds=4",
        "size=200 epsilon=1 algo=ql-replay buffer=1000000 warmup=999990 max_steps=1000000 seeds=4",
    ],
)
def test_memory_stays_within_the_limit(flags):
    script = """
import re, sys, risksweep
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
risksweep.run()
before = peak()
risksweep.run(**dict(word.split("=") for word in sys.argv[1:]), episodes=1, threads=1, memory="96MiB", no_evaluate=True)
print(peak() - before)
"""
    said = subprocess.run([sys.executable, "-c", script, *flags.split()], check=True, capture_output=True)
    assert int(said.stdout) < 96 * 1024


def test_the_keywords_have_types_and_help():
    for function in (risksweep.run, risksweep.frontier):
        parameters = inspect.signature(function).parameters
        assert parameters["lambda_"].annotation == "Numbers | None"
        assert parameters["no_evaluate"].annotation == "bool | None"
        assert "max_steps: The steps after which" in function.__doc__
