"""Models from arrays and from Gymnasium, against value iteration and simulation in NumPy."""

import pickle

import gymnasium
import numpy as np
import pandas as pd
import pytest
import risksweep
from risksweep import Mdp
from scipy import sparse


def random_model():
    random = np.random.default_rng(1)
    P = random.random((3, 6, 6)) * (random.random((3, 6, 6)) < 0.5) + 0.1 * np.eye(6)
    return P / P.sum(-1, keepdims=True), random.normal(size=(3, 6, 6))


def entropic_values(P, R, gamma, lambda_):
    v = np.zeros(P.shape[-1])
    for _ in range(400):
        v = (np.log((P * np.exp(lambda_ * (R + gamma * v))).sum(-1)) / lambda_).max(0)
    return v


def test_every_shape_of_pymdptoolbox():
    P, R = random_model()
    sparse_p, sparse_r = ([sparse.csr_matrix(own) for own in array] for array in (P, R))
    by_pair, by_state = R[:, :, 0].T, R[0, :, 0]
    for given_p, given_r, full in [
        (P, R, R),
        (P.tolist(), R.tolist(), R),
        (sparse_p, sparse_r, R),
        (np.array([sparse.coo_array(own) for own in P], object), R, R),
        (sparse_p, by_pair, R[:, :, :1]),
        (P, sparse.csr_matrix(by_pair), R[:, :, :1]),
        (P, by_state.tolist(), R[:1, :, :1]),
    ]:
        runs = risksweep.run(env=Mdp.from_arrays(given_p, given_r), gamma=0.9, lambda_=-0.7, start=range(6)).runs
        np.testing.assert_allclose(runs["v_start"], entropic_values(P, full, 0.9, -0.7), atol=1e-6)


def test_repeated_entries_are_summed():
    P, R = random_model()
    rows, columns = np.tile(np.indices((6, 6)).reshape(2, -1), 2)
    halves = [[sparse.coo_matrix((own[rows, columns] / 2, (rows, columns))) for own in array] for array in (P, R)]
    runs = risksweep.run(env=Mdp.from_arrays(*halves), gamma=0.9, lambda_=-0.7, start=range(6)).runs
    np.testing.assert_allclose(runs["v_start"], entropic_values(P, R, 0.9, -0.7), atol=1e-6)
    assert halves[0][0].nnz == 72


def test_a_row_of_zeros_or_an_infinite_penalty_forbids_an_action():
    P, R = random_model()
    P[:, :, 5], R = 0, R[:, :, 0].T
    P[:, :, 4] += 1 - P.sum(-1)
    is_allowed = np.array([[0, 1, 1], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 0], [0, 0, 0]], bool)
    v = np.zeros(6)
    for _ in range(400):
        v[:4] = np.where(is_allowed, R + 0.9 * (P @ v).T, -np.inf).max(1)[:4]
    ending, forbidding = P * is_allowed.any(1)[:, None], P * is_allowed.T[:, :, None]
    penalties = np.where(is_allowed, R, -np.inf)
    for given in [(forbidding, R), (ending, penalties), ([*map(sparse.csr_array, forbidding)], penalties)]:
        result = risksweep.run(env=Mdp.from_arrays(*given, start=np.full(6, 1 / 6)), gamma=0.9, save="values")
        assert result.runs["v_start"][0] == pytest.approx(v.mean(), abs=1e-6)
        assert result.values[["state", "action"]].to_numpy().tolist() == np.argwhere(is_allowed).tolist()


def test_quantecons_pairs_in_any_order_give_the_same_model():
    P, R = random_model()
    pairs = np.random.default_rng(2).permutation(np.argwhere(np.ones((6, 3))))
    s, a = pairs.T
    for given_p, given_r, full in [
        (P[a, s], R[a, s, 0], R[:, :, :1]),
        (sparse.csr_matrix(P[a, s]), R[a, s], R),
        (sparse.coo_array(P[a, s]), sparse.csr_array(R[a, s] * (P[a, s] > 0)), R),
    ]:
        model = Mdp.from_arrays(given_p, given_r, s_indices=s, a_indices=a)
        runs = risksweep.run(env=model, gamma=0.9, lambda_=-0.7, start=range(6)).runs
        np.testing.assert_allclose(runs["v_start"], entropic_values(P, full, 0.9, -0.7), atol=1e-6)
        assert model.name == Mdp.from_arrays(P, np.broadcast_to(full, P.shape)).name
    for indices, clue in [
        ((s * 0, a), "two rows"),
        ((s + 1, a), "no state 6"),
        ((s - 1, a), "0 or more"),
        ((s, None), "both"),
    ]:
        with pytest.raises(ValueError, match=clue):
            Mdp.from_arrays(P[a, s], R[a, s], s_indices=indices[0], a_indices=indices[1])


def test_names_and_endings(tmp_path):
    # Working pays 1 and breaks the machine half of the time. Selling it pays 1.5.
    P = np.array([[[0.5, 0.5], [1, 0]], [[0, 1], [1, 0]]])
    R = np.array([[1, 1.5], [100, 100]])
    names = dict(states=["sound", "gone"], actions=["work", "sell"])
    for terminal in [["gone"], [1], "gone", [False, True], [0, 1], np.broadcast_to([0, 1], P.shape)]:
        model = pickle.loads(pickle.dumps(Mdp.from_arrays(P, R, terminal=terminal, **names)))
        result = risksweep.run(env=model, gamma=1, lambda_=[0, -5], start="sound", save="policy")
        assert result.runs["action_start"].tolist() == ["work", "sell"]
        assert result.runs["v_start"].tolist() == pytest.approx([2, 1.5])
    risksweep.run(env=Mdp.from_arrays(P, R, terminal=[1], start=[1, 0], **names), gamma=0.5, out=tmp_path)
    assert risksweep.load(tmp_path).returns(0).mean == 1.5
    for wrong, clue in [
        (dict(states=["a", "a"]), "two states are called 'a'"),
        (dict(actions=["a"]), "1 names for 2 actions"),
        (dict(terminal=["lost"]), "'lost', which the model lacks"),
        (dict(terminal=[True]), "a flag for each"),
        (dict(start=[0.5, 0.4]), "sum to 0.9"),
    ]:
        with pytest.raises(ValueError, match=clue):
            Mdp.from_arrays(P, R, **wrong)


def test_a_series_goes_by_its_index_and_a_name_can_be_a_tuple():
    P, R = np.roll(np.eye(3), 1, axis=1)[None], np.ones(3)

    def value(**given):
        return risksweep.run(env=Mdp.from_arrays(P, R, **given), gamma=0.9).runs["v_start"][0]

    assert value(states="abc", terminal=pd.Series({"a": False, "c": True, "b": False})) == 1.9
    assert value(states="abc", terminal=["c"], start=pd.Series({"b": 1.0})) == 1
    assert value(states=[(0, 0), (0, 1), (1, 1)], terminal=[(1, 1)]) == 1.9
    assert value(terminal=[2], start=pd.Series([0, 1, 0])) == 1
    with pytest.raises(ValueError, match="the index of start"):
        value(start=pd.Series({1: 1, 0: 0, 2: 0}))


def test_a_gymnasium_environment_can_be_the_env():
    env = newest("FrozenLake")
    assert risksweep.run(env=env).runs.equals(risksweep.run(env=Mdp.from_gymnasium(env)).runs)


def newest(name, **settings):
    return gymnasium.make(max(id for id in gymnasium.registry if id.startswith(f"{name}-v")), **settings)


def test_an_environment_that_does_more_than_its_table_says_is_refused():
    class Steadier(type(newest("FrozenLake").unwrapped)):
        def step(self, action):
            if self.np_random.random() < 0.7:
                return super().step(action)
            _, self.s, reward, ends = self.P[self.s][action][1]
            return self.s, reward, ends, False, {}

    for env, clue in [
        (newest("Taxi", fickle_passenger=True), "Taxi.* does not follow its table P: action"),
        (Steadier(), "Steadier does not follow .* probabilities"),
        (gymnasium.wrappers.TransformReward(newest("FrozenLake"), lambda reward: reward - 1), "TransformReward"),
    ]:
        with pytest.raises(ValueError, match=clue):
            Mdp.from_gymnasium(env)
    for env in [newest("Taxi", is_rainy=True), newest("CliffWalking", is_slippery=True), newest("FrozenLake8x8")]:
        state, _ = env.reset(seed=1)
        stream = env.unwrapped.np_random.bit_generator.state
        Mdp.from_gymnasium(env)
        assert (env.unwrapped.s, env.unwrapped.np_random.bit_generator.state) == (state, stream)


def test_bad_arrays_are_refused():
    P, R = random_model()
    for given_p, given_r, clue in [
        (P * 0.5, R, "state 0, action 0 sum to 0.5"),
        (P * 0, R, "all zeros"),
        (P, np.where(np.arange(6) == 2, -np.inf, 0), "every action of state 2"),
        (P, np.where(np.eye(6), -np.inf, R), "only some outcomes"),
        (P, np.where(np.eye(6), np.inf, R), "state 0, action 0 has a reward that is not finite"),
        (P.transpose(1, 0, 2), R, "P must be"),
        (P, R[0, :3], "R must be"),
        (P, 1.0, "R must be"),
        (P, R * np.nan, "reward that is not finite"),
    ]:
        with pytest.raises(ValueError, match=clue):
            Mdp.from_arrays(given_p, given_r)


@pytest.mark.parametrize("name", ["FrozenLake", "Taxi", "CliffWalking"])
def test_a_gymnasium_policy_earns_its_value_in_the_real_environment(name):
    env = newest(name, max_episode_steps=10**6)
    result = risksweep.run(env=Mdp.from_gymnasium(env), gamma=0.95, save="policy")
    policy, returns = dict(zip(result.policy["state"], result.policy["action"], strict=True)), []
    for seed in range(1500):
        (state, _), total, discount, ended = env.reset(seed=seed), 0.0, 1.0, False
        while not ended:
            state, reward, ended, _, _ = env.step(policy[state])
            total, discount = total + discount * reward, discount * 0.95
        returns.append(total)
    exact = result.returns()
    assert result.runs["v_start"][0] == pytest.approx(np.mean(returns), abs=4 * exact.sd / 1500**0.5 + 1e-6)
    assert exact.sd == pytest.approx(np.std(returns), rel=0.1, abs=1e-9)


def test_returns_agree_with_simulation():
    P, R = random_model()
    result = risksweep.run(env=Mdp.from_arrays(P, R), gamma=0.8, criterion="erm", lambda_=-2, horizon=25, save="policy")
    policy = result.policy.pivot(index="step", columns="state", values="action").to_numpy()
    assert len(np.unique(policy, axis=0)) > 1
    random, count = np.random.default_rng(2), 400_000
    state, total = np.zeros(count, int), np.zeros(count)
    for step in range(25):
        action = policy[step, state]
        following = (P[action, state].cumsum(1) < random.random((count, 1))).sum(1)
        state, total = following, total + 0.8**step * R[action, state, following]
    returns, close = result.returns(), {"abs": 0.015 * total.std()}
    assert returns.error < 0.01 * returns.sd
    assert (returns.mean, returns.sd) == pytest.approx((total.mean(), total.std()), **close)
    assert returns.quantile(0.1) == pytest.approx(np.quantile(total, 0.1), **close)
    for chances in [[0.1, 0.9], np.array([0.1, 0.9])]:
        assert returns.quantile(chances) == [returns.quantile(0.1), returns.quantile(0.9)]
    assert returns.cvar(0.1) == pytest.approx(np.sort(total)[: count // 10].mean(), **close)
    assert returns.chance_below(returns.mean) == pytest.approx((total < returns.mean).mean(), abs=0.004)
    assert result.runs["v_start"][0] == pytest.approx(np.log(np.exp(-2 * total).mean()) / -2, **close)
    evar = max(-(np.log(np.exp(-t * total).mean()) - np.log(0.5)) / t for t in np.geomspace(0.1, 10, 100))
    assert returns.evar(0.5) == pytest.approx(evar, **close)


def test_a_dataframe_is_a_model():
    import pandas as pd

    rows = [("rich", "keep", "home", 1, 1), ("rich", "bet", "home", 0.5, 3), ("rich", "bet", "home", 0.5, 0)]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward"])
    assert list(risksweep.run(env=table, lambda_=[-1, 0]).runs.action_start) == ["keep", "bet"]
    assert "2 states" in repr(risksweep.Mdp.from_frame(table))
    assert risksweep.run(env=table, save="policy").report().read_text().count("<title>bet</title>") == 1


@pytest.mark.parametrize(
    "name, settings",
    [("FrozenLake", {"map_name": size, "is_slippery": slips}) for size in ["4x4", "8x8"] for slips in [False, True]]
    + [("CliffWalking", {}), ("Taxi", {})],
)
def test_q_learning_learns_at_its_defaults(name, settings):
    runs = risksweep.run(env=Mdp.from_gymnasium(newest(name, **settings)), algo="ql", seeds=30).runs
    assert runs["regret"].median() < abs(runs["v_optimal"][0]) / 5
