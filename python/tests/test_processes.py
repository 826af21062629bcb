"""Children made by fork, by spawn and by joblib."""

import multiprocessing
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pytest
import risksweep


def use_everything(lambda_):
    chances = np.random.default_rng(0).dirichlet(np.ones(150), (2, 150))
    model = risksweep.Mdp.from_arrays(chances, np.arange(300.0).reshape(150, 2) % 7)
    result = risksweep.run(env=model, gamma=0.1, lambda_=[lambda_, 0], save="policy")
    assert risksweep.load(result.path).report().exists() and len(result.policy) == 300
    found = risksweep.frontier(size=3, lambda_=(lambda_, 0))
    return model, result, result.returns(), found.table


@pytest.mark.parametrize("method", ["fork", "spawn", "joblib"])
def test_a_child_gives_what_its_parent_does(method, monkeypatch, pytestconfig):
    # A child that is no fork imports this file by its path from there.
    monkeypatch.syspath_prepend(pytestconfig.rootpath)
    model, result, returns, table = use_everything(-1)
    if method == "joblib":
        made = joblib.Parallel(2, timeout=60)([joblib.delayed(use_everything)(-1)])[0]
    else:
        with multiprocessing.get_context(method).Pool(1) as pool:
            made = pool.apply_async(use_everything, [-1]).get(timeout=60)
    assert made[0].name == model.name and made[1].runs.equals(result.runs) and made[3].equals(table)
    assert made[2].atoms == returns.atoms


def test_a_forked_child_leaves_its_parent_s_results_alone():
    program = """
import os, sys, risksweep
result = risksweep.run()
if os.fork() == 0:
    sys.exit()
os.wait()
print(len(result.runs))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "1\n"


@pytest.mark.parametrize("settings", [{}, {"horizon": 9}, {"criterion": "erm", "start": "uniform"}])
def test_returns_outlive_their_folder_in_a_pickle(settings):
    returns = risksweep.run(size=4, gamma=0.9, lambda_=-0.5, **settings).returns()
    copy = pickle.loads(pickle.dumps(returns))
    for ask in [lambda own: (own.mean, own.sd, own.error, own.atoms), lambda own: (own.cvar(0.2), own.evar(0.2))]:
        assert ask(copy) == ask(returns)
