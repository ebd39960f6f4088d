import itertools

import gymnasium as gym
import numpy as np
import pytest
from scipy import special

import aifgym
from aifgym import AifgymError
from aifgym.agents import GenerativeModel, tmaze_model

MAZE, CUE = "aifgym/TMaze-v0", 3


def spaces_only(observations, actions):
    env = gym.Env()
    env.observation_space, env.action_space = observations, actions
    return env


def test_it_visits_the_cue_and_follows_it_only_for_the_state_gain():
    curious, blind = (aifgym.rollout(MAZE, "discrete", 1000, state_gain_weight=w) for w in (1, 0))
    first, second = curious.steps.actions.reshape(-1, 2).T
    assert (first == CUE).mean() > 0.99
    assert (second == curious.steps.observations[1::3, 2]).mean() > 0.99
    assert (blind.steps.actions[::2] == CUE).mean() == pytest.approx(0.25, abs=0.05)  # chance


def test_an_action_has_the_summed_probability_of_its_policies():
    policies, prior = [[[3, 0], [1, 0]], [[3, 0], [3, 0]], [[1, 0], [2, 0]]], [0.5, 0.2, 0.3]
    agent = aifgym.make_agent(
        "discrete", gym.make(MAZE), policies=policies, policy_prior=prior, precision=2
    )
    agent.reset([0, 0, 0])
    model = tmaze_model()
    q = special.softmax(np.log(prior) - 2 * model.evaluate(model.infer([0, 0, 0]), policies).G)
    np.testing.assert_allclose(
        np.exp([agent.log_prob(a) for a in range(4)]), [0, q[2], 0, q[0] + q[1]]
    )


def test_learning_equals_enumeration_over_paths():
    random, rate, kept = np.random.default_rng(0), 0.7, 0.9
    a, d = random.gamma(2, size=(3, 2, 3)), [random.gamma(2, size=n) for n in (2, 3)]
    b = [random.gamma(2, size=(n, n, 2)) for n in (2, 3)]
    env = spaces_only(gym.spaces.Discrete(3), gym.spaces.MultiDiscrete([2, 2]))
    agent = aifgym.make_agent(
        "discrete",
        env,
        model=GenerativeModel(a=[a], b=b, d=d),
        depth=1,
        learning_rate=rate,
        forgetting=1 - kept,
    )
    agent.reset(2)
    agent.observe([1, 0], 0, 0.0, True, False)

    first = a[2] / a.sum(0) * np.outer(*(x / x.sum() for x in d))
    first /= first.sum()
    a_then = a + rate * np.eye(3)[2][:, None, None] * first
    paths = np.zeros((2, 3, 2, 3))  # previous, then next
    for i, j, k, m in itertools.product(*map(range, paths.shape)):
        moves = b[0][k, i, 1] / b[0][:, i, 1].sum() * b[1][m, j, 0] / b[1][:, j, 0].sum()
        paths[i, j, k, m] = first[i, j] * moves * a_then[0, k, m] / a_then[:, k, m].sum()
    paths /= paths.sum()
    beliefs, belief = agent.beliefs, paths.sum((0, 1))
    np.testing.assert_allclose(beliefs["belief"], belief)
    np.testing.assert_allclose(
        beliefs["a_0"], a + kept * (a_then - a) + rate * np.eye(3)[0][:, None, None] * belief
    )
    np.testing.assert_allclose(
        beliefs["b_0"] - b[0], rate * paths.sum((1, 3)).T[..., None] * [0, 1], atol=1e-12
    )
    np.testing.assert_allclose(
        beliefs["b_1"] - b[1], rate * paths.sum((0, 2)).T[..., None] * [1, 0], atol=1e-12
    )
    np.testing.assert_allclose(beliefs["d_1"], d[1] + rate * paths.sum((0, 2, 3)))
    agent.reset(0)
    assert agent.beliefs["d_0"].sum() == pytest.approx(d[0].sum() + rate * (kept + 1))


@pytest.mark.parametrize("unknown", ["a", "b"])
def test_novelty_learns_an_unknown_array_in_fewer_episodes(unknown):
    """The arrays in question say where each move leads, and what each place looks like."""
    true = tmaze_model()
    counts = [
        np.full(getattr(true, unknown.upper())[0].shape, 0.1),
        *[None] * (2 if unknown == "a" else 1),
    ]
    model = GenerativeModel(true.A, true.B, None, true.D, **{unknown: counts})
    weights = {f"novelty_{unknown}_weight": np.repeat([1, 0], 8), "state_gain_weight": 0}
    episodes = aifgym.rollout(MAZE, "discrete", 16, 60, model=model, depth=1, **weights)
    learned = episodes.steps.beliefs[f"{unknown}_0"][::2].reshape(16, 60, 4, -1)
    errors = np.abs(
        learned / learned.sum(2, keepdims=True) - getattr(true, unknown.upper())[0].reshape(4, -1)
    )
    needed = (errors.mean((2, 3)) > 0.1).sum(1)
    assert needed[:8].mean() < 0.8 * needed[8:].mean()


def test_it_crosses_the_frozen_lake():
    env, B = gym.make("FrozenLake-v1", is_slippery=False), np.zeros((16, 16, 4))
    for state, action in itertools.product(range(16), range(4)):
        for probability, reached, *_ in env.unwrapped.P[state][action]:
            B[reached, state, action] += probability
    model = GenerativeModel(A=[np.eye(16)], B=[B], C=[np.eye(16)[15]], D=[np.eye(16)[0]])
    episodes = aifgym.rollout(env, "discrete", episodes=5, model=model, depth=6)
    assert episodes.returns.tolist() == [1] * 5 and episodes.lengths.tolist() == [6] * 5


def test_its_scalar_parameters_are_fitted():
    episodes = aifgym.rollout(MAZE, "discrete", episodes=400, precision=2, state_gain_weight=3)
    row = aifgym.fit(aifgym.model("discrete", free=["state_gain_weight"]), episodes).table.iloc[0]
    assert (row["precision"], row["state_gain_weight"]) == pytest.approx((2, 3), rel=0.25)


def test_an_impossible_observation_is_named_in_acting_and_in_replay():
    model = tmaze_model(cue_validity=1, reward_probability=1)
    message = r"impossible: A\[1\] \(reward\)"
    with pytest.raises(AifgymError, match=message):
        aifgym.rollout(MAZE, "discrete", episodes=50, model=model)
    with pytest.raises(AifgymError, match=message):
        aifgym.replay("discrete", aifgym.rollout(MAZE, "discrete", episodes=50), model=model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 40}, "policies, past the limit"),
        ({"model": GenerativeModel(A=[np.eye(2)], B=[np.eye(2)])}, "first axes of A"),
        ({"policy_prior": [0.5, 0.5]}, "for 16 policies"),
        ({"novelty": "tutorail"}, "Did you mean 'tutorial'"),
    ],
)
def test_bad_options_are_refused_at_once(options, message, within_caps):
    assert message in str(within_caps(aifgym.make_agent, "discrete", gym.make(MAZE), **options))
