"""What an agent keeps in its state, and the columns that it is given, reach it whole."""

import copy
import pickle

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import aifgym
from aifgym import AifgymError
from aifgym.agents import Agent, Parameter, Softmax
from aifgym.rollouts.loop import play_episode

MAZE = gym.make("aifgym/TMaze-v0", moves=3)


def keeping(first, change):
    class Keeping(Agent):
        parameters = {"tau": Parameter(1, 0, 5)}

        def start(self, p, observation):
            return first()

        def resume(self, p, state, observation):
            return state

        def policy(self, p, state):
            return Softmax(jnp.zeros(self.task.action_space.n))

        def update(self, p, state, step):
            return change(p, state, step)

    return Keeping


def after_an_episode(agent, env=MAZE):
    actor = aifgym.make_agent(agent, env, seed=0)
    play_episode(env, actor, 0)
    return actor


def test_integers_keep_every_bit():
    def first():
        return {"n": jnp.array([2**62 + 1, -(2**62) - 1]), "u": jnp.uint64(2**64 - 5)}

    agent = keeping(first, lambda p, state, step: {name: x + 1 for name, x in state.items()})
    beliefs = after_an_episode(agent).beliefs
    assert beliefs["n"].tolist() == [2**62 + 4, -(2**62) + 2] and beliefs["u"] == 2**64 - 2


def test_a_random_key_and_an_empty_array_can_be_kept():
    def change(p, state, step):
        key, used = jax.random.split(state["key"])
        return {"key": key, "none": state["none"], "drawn": jax.random.bits(used, dtype="uint32")}

    def first():
        return {"key": jax.random.key(7), "none": jnp.zeros((0, 2)), "drawn": jnp.uint32(0)}

    expected = first()
    for _ in range(3):
        expected = change(None, expected, None)
    beliefs = after_an_episode(agent := keeping(first, change)).beliefs
    assert beliefs["drawn"] == expected["drawn"] and beliefs["none"].shape == (0, 2)
    played = aifgym.rollout(MAZE, agent, episodes=2)
    assert played.steps.beliefs["drawn"][3] == expected["drawn"]
    replayed = aifgym.replay(agent, played)
    assert replayed.to_frame()["drawn"][3] == expected["drawn"]
    assert replayed.beliefs["none"].shape == (6, 0, 2)


def test_an_agent_with_a_custom_backward_rule_can_be_fitted():
    doubled = jax.custom_vjp(lambda x: 2 * x)
    doubled.defvjp(lambda x: (2 * x, None), lambda _, g: (2 * g,))
    agent = keeping(lambda: {"x": 0.0}, lambda p, state, step: {"x": doubled(p.tau)})
    agent.policy = lambda self, p, state: Softmax(state["x"] * jnp.arange(4))
    assert after_an_episode(agent).beliefs["x"] == 2
    data = aifgym.rollout(MAZE, agent, episodes=30, tau=0.3)
    best = aifgym.fit(agent, data).table["log_likelihood"][0]
    on_grid = aifgym.replay(agent, data.select([0] * 200), tau=np.linspace(0, 1, 200))
    assert best == pytest.approx(on_grid.log_likelihood.max(), abs=0.01)


COUNTING = keeping(
    lambda: {"counts": jnp.zeros(2000, jnp.float32)},
    lambda p, state, step: {"counts": state["counts"].at[step.action].add(1)},
)


def test_a_large_state_survives_bad_input_and_is_not_shared_with_copies():
    actor = after_an_episode(COUNTING)
    twins = [actor.copy(), copy.deepcopy(actor)]
    actor.reset(observation := MAZE.reset()[0])
    with pytest.raises(AifgymError, match="not a number"):
        actor.observe(0, observation, np.nan, False, False)
    actor.observe(0, observation, 0, False, False)
    assert actor.beliefs["counts"].sum() == 4 and actor.beliefs["counts"].dtype == np.float32
    assert [twin.beliefs["counts"].sum() for twin in twins] == [3, 3]


def test_slots_with_a_large_state_act_as_single_agents_and_can_be_pickled():
    options = {"id": "Taxi-v4", "max_episode_steps": 7}
    envs = gym.make_vec(num_envs=2, **options)
    actors = aifgym.make_agent("q-learning", envs, seed=3)
    actors.reset(envs.reset(seed=3)[0])
    for _ in range(15):  # two episodes, and the reset between them
        actions = actors.act()
        actors.observe(actions, *envs.step(actions))
        actors = pickle.loads(pickle.dumps(actors))
    alone = aifgym.make_agent("q-learning", env := gym.make(**options), seed=4)
    for seed in (4, None):
        play_episode(env, alone, seed)
    assert alone.beliefs["q"].any()
    np.testing.assert_array_equal(actors.beliefs["q"][1], alone.beliefs["q"])


class Offers(gym.Env):
    """At step t the offer is t + 1, the colour alternates, and the shock is minus the action."""

    observation_space = gym.spaces.Dict(
        offer=gym.spaces.Discrete(9, start=1),
        colour=gym.spaces.Discrete(2),
        shock=gym.spaces.Box(-1, 0, (), np.float64),
    )
    action_space = gym.spaces.Discrete(2)
    aifgym_facts = {"labels": {"colour": ["blue", "red"]}}

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return {"offer": 1, "colour": 0, "shock": 0.0}, {}

    def step(self, action):
        self.t += 1
        seen = {"offer": self.t + 1, "colour": self.t % 2, "shock": -1.0 * action}
        return seen, 0.0, self.t == 3, False, {}


class Gambler(Agent):
    inputs = {"offer": None, "colour": ("red", "green", "blue")}
    feedback = ("shock",)

    def start(self, p, observation):
        return {"offered": 0, "shocks": 0.0}

    def policy(self, p, state):
        return Softmax(jnp.array([0, 100.0 * (state["colour"] == 0) - 50]))

    def update(self, p, state, step):
        shocks = state["shocks"] + step.observation["shock"]
        return {"offered": state["offered"] + state["offer"], "shocks": shocks}


def test_inputs_are_those_at_the_choice_and_feedback_is_that_after_it():
    actor = after_an_episode(Gambler, Offers())
    # It takes action 1 only on red, which is the second step.
    assert actor.beliefs == {"offered": 1 + 2 + 3, "shocks": -1}
    with pytest.raises(AifgymError, match="needs 'offer', which is no key"):
        aifgym.make_agent(Gambler, MAZE)
    with pytest.raises(AifgymError, match="has the label 'blue'"):
        aifgym.make_agent(type("Red", (Gambler,), {"inputs": {"colour": ["red"]}}), Offers())


def test_an_agent_can_refuse_a_world_that_it_misreads():
    class Fearless(Gambler):
        def misreads(self, step):
            return step.observation["shock"] < 0

        def why_misread(self):
            return "It expects no shock."

    with pytest.raises(AifgymError, match=r"at step 2\. It expects no shock"):
        after_an_episode(Fearless, Offers())
    with pytest.raises(AifgymError, match=r"at step 2 of subject 0\. It expects no shock"):
        aifgym.replay(Fearless, aifgym.rollout(Offers(), Gambler))


@pytest.mark.parametrize("size", [10, 30])
def test_every_way_of_writing_into_an_array_gives_what_it_does_uncompiled(size):
    """XLA ends the process if it is asked for one kernel that it cannot emit."""
    writes = {
        "cell": lambda x, i: x.at[i, 2].multiply(3),
        "row": lambda x, i: x.at[i].max(5),
        "column": lambda x, i: x.at[:, i].add(1),
        "window": lambda x, i: x.at[i, 3:9].set(7),
        "dropped": lambda x, i: x.at[i + 99, 0].set(0),
        "constant index": lambda x, i: x.at[0].min(-1),
        "all": lambda x, i: jnp.zeros_like(x),
        "none": lambda x, i: x,
    }

    def first():
        return dict.fromkeys(writes, jnp.ones((size, size)))

    def change(p, state, step):
        return {name: write(state[name], step.action) for name, write in writes.items()}

    actor = aifgym.make_agent(keeping(first, change), MAZE)
    actor.reset(observation := MAZE.reset()[0])
    actor.observe(1, observation, 0, False, False)
    for name, array in first().items():
        np.testing.assert_array_equal(actor.beliefs[name], writes[name](array, 1), name)
