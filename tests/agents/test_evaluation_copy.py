"""`for_evaluation`: what was learned stays as it is, inference goes on, and nothing explores."""

import pickle

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import aifgym
from aifgym.agents import Agent, GenerativeModel, Softmax
from aifgym.rollouts.loop import play_episode


class Echo(gym.Env):
    """Four steps, each of which pays `pay` times its action."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, self.pay * action, self.steps == 4, False, {}


class Tally(Agent):
    """Counts its steps in life, which it keeps, and in the episode, which it does not."""

    def start(self, p, observation):
        return {"life": 0.0, "episode": 0.0}

    def resume(self, p, state, observation):
        return state | {"episode": 0.0}

    def policy(self, p, state):
        return Softmax(jnp.array([state["life"], state["episode"]]))

    def update(self, p, state, step):
        return {"life": state["life"] + 1, "episode": state["episode"] + 1}


class Fading(Tally):
    def resume(self, p, state, observation):
        return {"life": state["life"] / 2, "episode": 0 * state["episode"]}


class Consolidating(Tally):
    def resume(self, p, state, observation):
        return {"life": state["life"] + state["episode"], "episode": 0.0}

    def update(self, p, state, step):
        return state | {"episode": state["episode"] + 1}


class Caching(Tally):
    def update(self, p, state, step):
        life = state["life"] + 1
        return {"life": life, "episode": 2 * life}


class Entangled(Tally):
    def resume(self, p, state, observation):
        life = state["life"] + state["episode"]
        return {"life": life, "episode": life}


def trained(model, env, /, episodes=1, **settings):
    agent = aifgym.make_agent(model, env, seed=0, **settings)
    for seed in range(episodes):
        play_episode(env, agent, seed)
    return agent


@pytest.mark.parametrize(
    ("model", "episodes", "keep_learning", "life"),
    [
        (Tally, 1, False, 4),
        (Tally, 1, True, 8),
        (Tally, 0, False, 4),  # with no training to freeze, it learns in each episode
        (Fading, 1, False, 2),
        (Consolidating, 1, False, 4),
    ],
)
def test_each_episode_starts_from_the_training_and_only_infers(
    model, episodes, keep_learning, life
):
    agent = trained(model, Echo(), episodes)
    twin = agent.for_evaluation(keep_learning)
    for seed in range(3):
        play_episode(Echo(), twin, seed)
        assert twin.beliefs == {"life": life, "episode": 4}
    play_episode(Echo(), agent, 0)
    assert agent.beliefs["life"] == {Fading: 6, Consolidating: 4}.get(model, 4 * episodes + 4)


def test_a_latest_action_and_a_random_key_go_on_although_resume_keeps_them():
    class Careless(Tally):
        def start(self, p, observation):
            return {"life": 0.0, "episode": 0.0, "draw": 0.0, "key": jax.random.key(0)}

        def resume(self, p, state, observation):
            return state

        def update(self, p, state, step):
            key, drawn = jax.random.split(state["key"])
            random = {"key": key, "draw": jax.random.uniform(drawn)}
            return {"life": state["life"] + 1, "episode": step.action} | random

    twin, draws = trained(Careless, Echo()).for_evaluation(), set()
    twin.reset(0)
    for action in (0, 1, 0):
        twin.observe(action, 0, 0.0, False, False)
        assert (twin.beliefs["life"], twin.beliefs["episode"]) == (4, action)
        draws.add(twin.beliefs["draw"])
    assert len(draws) == 3


class Latching(Tally):
    def resume(self, p, state, observation):
        return state

    def update(self, p, old, moved):  # the names of the arguments are the user's
        return old | {"episode": jnp.where(moved.action > 0, moved.reward, old["episode"])}


@pytest.mark.parametrize("model", [Caching, Entangled, Latching])
def test_learning_that_cannot_be_told_from_inference_is_refused_until_it_is_told(model):
    with pytest.raises(aifgym.AifgymError, match=r"'episode'.*update_frozen"):
        trained(model, Echo()).for_evaluation()

    class Told(model):
        def update_frozen(self, p, state, step):
            return state | {"episode": -1.0}

    play_episode(Echo(), twin := trained(Told, Echo()).for_evaluation(), 0)
    assert twin.beliefs["episode"] == -1


@pytest.mark.parametrize("name", ["q-learning", "sarsa", "efe-tabular"])
def test_a_table_keeps_its_policy_however_badly_that_pays_in_evaluation(name):
    twin = trained(name, Echo(), 50).for_evaluation()
    twin.reset(0)
    twin = pickle.loads(pickle.dumps(twin))
    assert twin.act() == 1
    for _ in range(100):
        twin.observe(1, 0, -50.0, False, False)
    assert twin.act() == 1


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("q-learning", {"tau": 1.0, "epsilon": 0.5, "discount": 0}),
        (aifgym.model("sarsa", bounds={"tau": (0.1, 5)}, fix={"epsilon": 0.5}), {"discount": 0}),
        ("efe-tabular", {"precision": 0.1}),
    ],
)
def test_it_is_greedy_whatever_noise_it_trained_with_and_however_small_the_pay(name, settings):
    env = Echo(pay=1e-9)
    twin = trained(name, env, 50, **settings).for_evaluation()
    twin.reset(0)
    assert twin.log_prob(0) < -30


def test_a_bandit_learner_that_keeps_its_values_still_learns_within_its_episode():
    class Lasting(aifgym.model("m1").agent):
        def resume(self, p, state, observation):
            return state

    env = gym.make("aifgym/CounterfactualBandit-v0")
    agent = trained(Lasting, env)
    twin = agent.for_evaluation()
    assert play_episode(env, twin.copy(1), 1) == play_episode(env, agent.copy(1), 1)


def test_slots_are_frozen_each_at_its_own_training():
    envs = gym.vector.SyncVectorEnv([Echo] * 2)

    def play(agents, steps):
        agents.reset(envs.reset(seed=0)[0])
        for _ in range(steps):
            agents.observe(np.ones(2, int), *envs.step(np.ones(2, int)))
        return agents.beliefs["q"][:, 0, 1].tolist()

    agents = aifgym.make_agent("q-learning", envs, alpha=[0.5, 0.25], discount=0)
    assert play(agents, 1) == play(agents.for_evaluation(), 12) == [0.5, 0.25]
    assert play(agents.for_evaluation(keep_learning=True), 6) == [0.75, 0.4375]
    assert play(agents, 1) == [0.75, 0.4375]


def test_a_discrete_agent_keeps_its_counts_and_still_follows_the_state():
    moves = np.array([[[3.0, 1.0], [2.0, 1.0]], [[1.0, 4.0], [1.0, 2.0]]])
    model = GenerativeModel(A=[np.ones((1, 2))], b=[moves])
    agent = trained("discrete", Echo(), model=model)
    twin, counts = agent.for_evaluation(), agent.beliefs["b_0"]
    twin.reset(0)
    for action in (0, 1, 1):
        expected = counts[..., action] / counts[..., action].sum(0) @ twin.beliefs["belief"]
        twin.observe(action, 0, 0.0, False, False)
        np.testing.assert_allclose(twin.beliefs["belief"], expected)
        np.testing.assert_array_equal(twin.beliefs["b_0"], counts)
