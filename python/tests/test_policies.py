"""Given policies, costs and agents."""

import copy
import pickle

import gymnasium
import numpy as np
import pandas as pd
import pytest
import risksweep
from scipy import sparse
from scipy.optimize import linprog

S, A, GAMMA = 5, 3, 0.8
random = np.random.default_rng(3)
P, R = random.dirichlet(np.ones(S), (A, S)), random.integers(-3, 6, (A, S, S)).astype(float)
FUEL = random.random((A, S, S))
MODEL = risksweep.Mdp.from_arrays(P, R, costs={"fuel": FUEL})


def total(chances, amounts=R):
    moves, each = np.einsum("sa,ast->st", chances, P), np.einsum("sa,ast,ast->s", chances, P, amounts)
    return np.linalg.solve(np.eye(S) - GAMMA * moves, each)[0]


def evaluate(policy, env=MODEL):
    return risksweep.run(env=env, gamma=GAMMA, algo="evaluate", policy=policy).runs["v_policy"].to_numpy()


def test_a_policy_is_an_array_a_dict_or_a_frame():
    actions, chances = [2, 0, 1, 1, 0], random.dirichlet(np.ones(A), S)
    table = pd.DataFrame({"state": range(S), "action": actions})
    for policy in [actions, np.array(actions), dict(enumerate(actions)), pd.Series(actions), table, table[["action"]]]:
        assert evaluate(policy) == pytest.approx([total(np.eye(A)[actions])], rel=1e-12)
    nested = {state: dict(enumerate(row)) for state, row in enumerate(chances)}
    for policy in [chances, chances.tolist(), nested, pd.DataFrame(chances)]:
        assert evaluate(policy) == pytest.approx([total(chances)], rel=1e-12)
    assert evaluate([chances, "uniform"]) == pytest.approx([total(chances), total(np.full((S, A), 1 / A))])

    named = risksweep.Mdp.from_arrays(P, R, states="vwxyz", actions=["a", "b", "c"])
    assert evaluate([np.array(actions), dict(zip("vwxyz", "cabba", strict=True))], named) == pytest.approx(
        evaluate(actions)[0]
    )
    with pytest.raises(ValueError, match="lacks a row of state z"):
        evaluate(actions[:4], named)


def test_the_policies_of_a_result_can_be_evaluated_again():
    trained = risksweep.run(env=MODEL, gamma=GAMMA, limit={"fuel": [2.2, 2.3]}, save="policy")
    assert evaluate(trained.policy) == pytest.approx(trained.runs["v_policy"].to_numpy(), rel=1e-10)


def test_a_limit_matches_highs_with_a_cost_in_any_shape():
    flows = np.repeat(np.eye(S)[:, None], A, 1).reshape(S, -1) - GAMMA * P.reshape(-1, S).T
    by_pair = dict(s_indices=np.tile(range(S), A), a_indices=np.repeat(range(A), S))
    expected, matrix = (P * FUEL).sum(2), sparse.csr_matrix(P.reshape(-1, S))
    best = linprog(-(P * R).sum(2).ravel(), [expected.ravel()], [1.7], flows, np.eye(S)[0])
    for model in [
        pickle.loads(pickle.dumps(MODEL)),
        risksweep.Mdp.from_arrays(P, R, costs={"fuel": expected.T}),
        risksweep.Mdp.from_arrays(P, R, costs={"fuel": [*map(sparse.csr_matrix, FUEL)]}),
        risksweep.Mdp.from_arrays(matrix, R.reshape(-1, S), **by_pair, costs={"fuel": expected.ravel()}),
        risksweep.Mdp.from_arrays(
            matrix, R.reshape(-1, S), **by_pair, costs={"fuel": sparse.csr_matrix(FUEL.reshape(-1, S))}
        ),
    ]:
        row = risksweep.run(env=model, gamma=GAMMA, limit={"fuel": 1.7}).runs.iloc[0]
        assert [row.v_policy, row.total_fuel, row.price_fuel] == pytest.approx(
            [-best.fun, 1.7, -best.ineqlin.marginals[0]]
        )
    with pytest.warns(UserWarning, match="least total of fuel"):
        assert risksweep.run(env=MODEL, limit="fuel=0").runs["status"][0] == "infeasible"
    with pytest.raises(ValueError, match="the cost fuel must be"):
        risksweep.Mdp.from_arrays(P, R, costs={"fuel": [1, 2]})


def returns_of(agent, state, steps):
    """Each return that the agent can have, with its probability."""
    if steps == 0:
        return [(0.0, 1.0)]
    action, found = agent.act(state), []
    for following in range(S):
        later, reward = copy.copy(agent), R[action, state, following]
        later.observe(reward)
        rest = returns_of(later, following, steps - 1)
        found += [(reward + GAMMA * amount, P[action, state, following] * mass) for amount, mass in rest]
    return found


@pytest.mark.parametrize("save", ["policy", None])
def test_an_agent_earns_the_cvar_of_its_run(save):
    result = risksweep.run(env=MODEL, gamma=GAMMA, horizon=5, criterion="static-cvar", level=[0.1, 0.4], save=save)
    agent = result.agent(1)
    agent.observe(7)
    agent.reset()
    amounts, masses = np.array(returns_of(agent, 0, 5)).T
    cvar = max(target - masses @ np.maximum(target - amounts, 0) / 0.4 for target in np.unique(amounts))
    assert cvar == pytest.approx(result.runs["v_policy"][1], rel=1e-10)
    assert pickle.loads(pickle.dumps(result.returns(1))).cvar(0.4) == pytest.approx(cvar, rel=1e-8)


def test_an_agent_draws_as_often_as_its_policy_says():
    named = risksweep.Mdp.from_arrays(P, R, states="vwxyz", actions=["a", "b", "c"])
    agent = risksweep.run(env=named, algo="evaluate", policy=np.tile([0.7, 0, 0.3], (S, 1))).agent(seed=1)
    drawn = [agent.act("w") for _ in range(10_000)]
    assert {*drawn} == {"a", "c"} and abs(drawn.count("c") - 3000) < 4 * 46
    with pytest.raises(ValueError, match="no state 'u'"):
        agent.act("u")


def test_a_folder_remembers_where_a_models_episodes_end(tmp_path):
    lake = pickle.loads(pickle.dumps(risksweep.Mdp.from_gymnasium(gymnasium.make("FrozenLake-v1"))))
    row = risksweep.run(
        env=lake, gamma=1, algo="evaluate", policy="uniform", measure=["reach:15", "mean"], out=tmp_path
    ).runs.iloc[0]
    assert row["reach_15"] == pytest.approx(row["mean"]) and row["mean"] > 0.01
