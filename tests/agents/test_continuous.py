"""`efe-continuous`: its parts against closed forms, and the whole in a world that it must learn."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

import aifgym
from aifgym.agents.continuous.agent import ContinuousEfeAgent
from aifgym.agents.continuous.contacts import _upper_limit
from aifgym.agents.continuous.encoding import ActionCode, ObservationCode, Scaling
from aifgym.agents.continuous.memory import Memory, Transition
from aifgym.agents.continuous.outcomes import _walls
from aifgym.agents.continuous.regression import linear_regression, logistic_step
from aifgym.rollouts.loop import play_episode
from aifgym.task import Task

LINE = spaces.Box(-np.inf, np.inf, (1,), np.float64)


class TwoExits(gym.Env):
    """A line with an exit that pays 1 after 3 steps to the left, and 100 after 40 to the right."""

    observation_space = spaces.Tuple([LINE, spaces.Discrete(2, start=5)])
    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, unit=1.0, origin=0.0, pay=1.0, wage=0.0, exits=True):
        self.unit, self.origin, self.pay, self.wage, self.exits = unit, origin, pay, wage, exits

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.uniform(-0.2, 0.2), 0
        return self.observation(), {}

    def observation(self):
        return np.array([self.origin + self.unit * self.place]), 5 + int(self.place > 10)

    def step(self, action):
        assert action in self.action_space
        self.place, self.steps = self.place + action, self.steps + 1
        reward = 1.0 * (self.place < -2.5) + 100.0 * (self.place > 39.5)
        ended = self.exits and reward > 0
        return self.observation(), self.wage + self.pay * reward, ended, self.steps == 80, {}


def trained(env, steps, seed=0, **settings):
    agent = aifgym.make_agent("efe-continuous", env, seed=seed, **settings)
    recorder, used = aifgym.record(env, agent), 0
    while used < steps:
        used += len(play_episode(recorder, agent, None if used else 0, steps - used))
    return agent, recorder.episodes().steps


def test_novelty_finds_the_large_reward_behind_the_small_one():
    assert trained(TwoExits(), 400)[1].rewards.max() == 100
    assert trained(TwoExits(), 400, novelty_weight=0)[1].rewards.max() == 1


class Unmarked(TwoExits):
    """The same line, without the mark past 10, whose jump the agent's smooth model cannot fit."""

    def observation(self):
        return super().observation()[0], 5


@pytest.mark.parametrize("seed", range(3))
def test_it_learns_to_walk_straight_to_the_large_reward(seed):
    twin = trained(Unmarked(), 400, seed)[0].for_evaluation()
    for episode in range(3):
        rewards = play_episode(Unmarked(), twin, episode)
        assert sum(rewards) == 100 and len(rewards) <= 44  # the shortest way is 40 steps


def test_in_evaluation_it_learns_nothing_and_has_no_lapses():
    agent = trained(Unmarked(), 400)[0]
    twin = agent.for_evaluation()
    assert sum(play_episode(Unmarked(pay=1e6), twin, 0)) == 1e8
    assert twin.beliefs["reward_range"] == agent.beliefs["reward_range"]
    for copy in (twin, agent.copy(novelty_weight=0)):
        copy.reset(Unmarked().reset(seed=0)[0])
        assert min(map(copy.log_prob, (-1, 0, 1))) < -50
        assert copy.parameters["action_noise"] == 0
    assert agent.copy(novelty_weight=0, lapse=0.5).parameters["lapse"] == 0.5


@pytest.mark.parametrize(("exits", "wage"), [(True, 0.0), (False, -7.0)])
def test_units_change_no_action(exits, wage):
    _, plain = trained(TwoExits(exits=exits), 60)
    _, other = trained(TwoExits(1e-3, 40.0, 1e4, wage, exits), 60)
    np.testing.assert_array_equal(other.actions, plain.actions)
    np.testing.assert_allclose(other.beliefs["epistemic"], plain.beliefs["epistemic"], rtol=1e-3)


def test_beliefs_are_the_terms_of_g_and_seeds_differ():
    _, steps = trained(TwoExits(), 20, novelty_weight=3)
    G, pragmatic, epistemic, reward_range = (
        steps.beliefs[name] for name in ("G", "pragmatic", "epistemic", "reward_range")
    )
    assert G.shape == (20,)
    assert (epistemic[1:] > 0).all()
    np.testing.assert_allclose(G, -(pragmatic + 3 * reward_range * epistemic))
    assert (trained(TwoExits(), 20, seed=1, novelty_weight=3)[1].actions != steps.actions).any()


@jax.enable_x64(True)
def test_known_dynamics_and_preferences_give_the_discounted_sum_and_nothing_to_learn():
    agent = ContinuousEfeAgent(
        Task.of(TwoExits()),
        preferences=lambda o: o[0][0] + 100 * (o[1] == 6),
        dynamics=lambda o, action: (o[0] + action, jnp.where(o[0][0] + action > 10, 6, 5)),
    )
    start = agent.given.observations.encode((np.array([8.5]), 0))
    model = agent.start(None, (np.array([8.5]), 0)).knowledge.model
    right = jnp.array([[0, 0, 1]], jnp.float32)
    path = model.imagine(agent.given, jnp.array(0.5), start[None], lambda *_: right, [3])
    assert path.reward.item() == pytest.approx(9.5 + 110.5 / 2 + 111.5 / 4)
    assert path.information_gain.item() == 0


@jax.enable_x64(True)
def test_the_regression_agrees_with_its_gaussian_process():
    generator = np.random.default_rng(0)
    features, targets = generator.normal(size=(12, 5)), generator.normal(size=(12, 2))
    new, ridge = generator.normal(size=(1, 5)), 0.7
    fit = jax.jit(linear_regression)(features, targets, np.ones(12), ridge)

    def covariance(rows):
        return np.eye(len(rows)) + rows @ rows.T / ridge

    def log_evidence(rows):
        normals = (
            multivariate_normal(cov=noise * covariance(rows)) for noise in fit.noise.tolist()
        )
        return sum(normal.logpdf(y) for normal, y in zip(normals, targets.T, strict=True))

    dual = np.linalg.solve(covariance(features), targets)
    np.testing.assert_allclose(new @ fit.mean, new @ features.T @ dual / ridge, rtol=1e-3)
    np.testing.assert_allclose(fit.noise, (targets * dual).mean(0), rtol=1e-3)
    before, after = (np.linalg.det(covariance(x)) for x in (features, np.vstack([features, new])))
    assert fit.information_gain(new).item() == pytest.approx(np.log(after / before) / 2, rel=1e-3)
    nudge = 1e-6 * generator.normal(size=features.shape)
    gradient = fit.evidence_gradient(features, targets, np.ones(12))
    change = log_evidence(features + nudge) - log_evidence(features)
    assert (gradient * nudge).sum().item() == pytest.approx(change, rel=1e-3)


@jax.enable_x64(True)
def test_newton_steps_reach_the_most_probable_logistic_model():
    generator = np.random.default_rng(0)
    features, labels = generator.normal(size=(30, 3)), generator.random(30) < 0.3
    counts, coefficients = generator.integers(1, 4, 30).astype(float), np.zeros(3)

    def cost(w):
        return counts @ (np.logaddexp(0, features @ w) - labels * (features @ w)) + w @ w / 2

    for _ in range(20):
        coefficients = jax.jit(logistic_step)(
            features, labels, counts, 1.0, features @ coefficients
        )
    np.testing.assert_allclose(coefficients, minimize(cost, np.zeros(3)).x, atol=1e-4)


def test_a_limit_is_a_largest_value_that_was_reached_from_two_others():
    # The columns: a wall at 5, a record that was set once, and an indicator.
    before = np.array([[3, 3, 0], [4, 4, 0], [5, 1, 1]], np.float32)
    after = np.array([[5, 4, 1], [5, 5, 1], [2, 2, 1]], np.float32)
    limits = jax.jit(_upper_limit)(before, after, np.ones((3, 1), bool))
    assert limits.tolist() == [5, np.inf, np.inf]


def test_an_ending_that_is_a_record_by_chance_makes_no_wall():
    places = np.array([[-1, -1], [1, 1], [-2, 3], [0, 2], [0, -3]], np.float32)
    ended = np.arange(5) > 1
    walled, walls = jax.jit(_walls)(places, ended, ~ended)
    assert walled
    assert walls.tolist() == [1000, 1.5, 1000, 2]
    places[-1] = 0  # an ending among the survivors
    assert not jax.jit(_walls)(places, ended, ~ended)[0]


@jax.enable_x64(True)
def test_a_full_memory_keeps_the_count_and_the_rare_transitions():
    places, steps = np.random.default_rng(0).normal(size=(2000, 1)), np.arange(2000)
    rows = Transition(places, np.zeros((2000, 1), "f"), places, 9.0 * (steps == 3), steps == 5)

    def add(memory, row):
        return memory.add(row, Scaling(jnp.zeros(1), jnp.ones(1)), 9.0), None

    memory, _ = jax.lax.scan(add, Memory.empty(32, 1, 1), rows)
    assert memory.counts.sum() == 2000
    assert memory.counts @ memory.rows.reward == 9
    assert memory.counts @ memory.rows.terminated == 1


@jax.enable_x64(True)
def test_codes_keep_the_worlds_own_values():
    space = spaces.Dict(a=spaces.MultiDiscrete([2, 3], start=[1, -1]), b=spaces.Box(0, 1, (1, 2)))
    code, observation = ObservationCode(space), {"a": np.array([2, -1]), "b": np.array([[0.5, 1]])}
    vector = code.encode(observation, from_zero=False)
    assert vector.tolist() == [0, 1, 1, 0, 0, 0.5, 1]
    np.testing.assert_equal(jax.tree.map(np.array, code.decode(vector)), observation)
    actions = ActionCode(spaces.Box(2, 10, (1,)))
    assert actions.encode(np.array([4.0])).tolist() == [-0.5]
    assert actions.decode(np.array([0.5])).tolist() == [8]


@pytest.mark.parametrize(
    ("observations", "actions", "options", "message"),
    [
        (spaces.Box(0, 255, (96, 96, 3), np.uint8), spaces.Discrete(2), {}, "512.*images of shape"),
        (spaces.Box(0, 1, (513,)), spaces.Discrete(2), {}, "512 numbers.* 513 numbers"),
        (spaces.Discrete(10**9), spaces.Discrete(2), {}, "efe-tabular"),
        (LINE, spaces.MultiDiscrete([6, 6]), {}, "1 to 32 .* has 36"),
        (LINE, LINE, {}, "real bounds"),
        (LINE, spaces.Discrete(2), {"horizon": 0}, "horizon must be"),
        (LINE, spaces.Discrete(2), {"preferences": np.cos}, "preferences must .* jax.numpy"),
        (LINE, spaces.Discrete(2), {"dynamics": lambda o, a: jnp.zeros(2)}, "dynamics must be"),
    ],
)
def test_refusals_name_the_limit(observations, actions, options, message):
    env = TwoExits()
    env.observation_space, env.action_space = observations, actions
    with pytest.raises(aifgym.AifgymError, match=message):
        aifgym.make_agent("efe-continuous", env, **options)
