"""An agent whose state is any pytree does just what its twin with a flat dict does."""

import dataclasses
from typing import NamedTuple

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


class Flat(Agent):
    """It keeps its values and a random key for life, and counts the steps of each episode."""

    parameters = {"alpha": Parameter(0.4, 0, 1)}

    def start(self, p, observation):
        return {"q": jnp.zeros(4), "steps": 0, "_key": jax.random.key(1), "_nudge": 0}

    def resume(self, p, state, observation):
        return state | {"steps": 0}

    def policy(self, p, state):
        return Softmax(state["q"] + state["_nudge"] * jnp.arange(4))

    def update(self, p, state, step):
        key, used = jax.random.split(state["_key"])
        q = state["q"].at[step.action].add(p.alpha * (step.reward + 1 - state["q"][step.action]))
        return {
            "q": q,
            "steps": state["steps"] + 1,
            "_key": key,
            "_nudge": jax.random.uniform(used),
        }


class Mind(NamedTuple):
    values: dict
    clock: tuple


class Nested(Agent):
    parameters = Flat.parameters

    def start(self, p, observation):
        return Mind({"q": jnp.zeros(4), "_noise": [0]}, (0, jax.random.key(1)))

    def resume(self, p, state, observation):
        return state._replace(clock=(0, state.clock[1]))

    def policy(self, p, state):
        return Softmax(state.values["q"] + state.values["_noise"][0] * jnp.arange(4))

    def update(self, p, state, step):
        values, (steps, key) = state
        key, used = jax.random.split(key)
        error = step.reward + 1 - values["q"][step.action]
        values["q"] = values["q"].at[step.action].add(p.alpha * error)  # in place, as users do
        values["_noise"] = [jax.random.uniform(used)]
        return Mind(values, (steps + 1, key))


def assert_same_beliefs(nested, flat):
    assert set(nested) == {"values.q", "clock.0"} and flat["q"].any()
    np.testing.assert_array_equal(nested["values.q"], flat["q"])
    np.testing.assert_array_equal(nested["clock.0"], flat["steps"])


def test_it_acts_and_is_frozen_as_its_twin():
    actors = [aifgym.make_agent(agent, MAZE, seed=0) for agent in (Nested, Flat)]
    for actor in actors:
        for seed in range(2):
            play_episode(MAZE, actor, seed)
    assert_same_beliefs(*(actor.beliefs for actor in actors))
    nested, flat = (actor.for_evaluation() for actor in actors)
    for frozen in (nested, flat):
        play_episode(MAZE, frozen, 2)
    assert_same_beliefs(nested.beliefs, actors[1].beliefs)
    assert nested.log_prob(3) == flat.log_prob(3) != actors[1].log_prob(3)


def test_it_acts_in_a_vector_of_worlds_as_its_twin():
    def beliefs(agent):
        envs = gym.make_vec("aifgym/TMaze-v0", 2, moves=3)
        actors = aifgym.make_agent(agent, envs, seed=0)
        actors.reset(envs.reset(seed=0)[0])
        for _ in range(6):
            actions = actors.act()
            actors.observe(actions, *envs.step(actions))
        return actors.beliefs

    assert_same_beliefs(beliefs(Nested), beliefs(Flat))


def test_it_is_rolled_out_saved_replayed_and_fitted_as_its_twin(tmp_path):
    aifgym.rollout(MAZE, Nested, episodes=10, seed=0).save(tmp_path / "nested.npz")
    nested = aifgym.load_episodes(tmp_path / "nested.npz")
    flat = aifgym.rollout(MAZE, Flat, episodes=10, seed=0)
    assert_same_beliefs(nested.steps.beliefs, flat.steps.beliefs)
    replayed = aifgym.replay(Nested, flat)
    np.testing.assert_allclose(replayed.beliefs["values.q"], flat.steps.beliefs["q"])
    np.testing.assert_allclose(replayed.log_likelihood, flat.steps.log_probs.sum())
    best = aifgym.fit(Nested, flat).table["log_likelihood"][0]
    on_grid = aifgym.replay(Flat, flat.select([0] * 200), alpha=np.linspace(0, 1, 200))
    assert best == pytest.approx(on_grid.log_likelihood.max(), abs=0.01)


def keeping(first, change=lambda state, step: state):
    class Keeping(Agent):
        def start(self, p, observation):
            return first

        def policy(self, p, state):
            return Softmax(jnp.zeros(4))

        def update(self, p, state, step):
            return change(state, step)

    return Keeping


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Registered:
    count: float


@pytest.mark.parametrize(
    ("first", "beliefs"),
    [
        (1, {"state": 4}),
        ((1, None, 2), {"state.0": 4, "state.2": 5}),
        (Registered(1), {"count": 4}),
        ({"a._b": 1, "_c": {"d": 2}}, {"a._b": 4}),
    ],
)
def test_each_array_is_reported_under_its_path(first, beliefs):
    agent = keeping(first, lambda state, step: jax.tree.map(lambda x: x + 1, state))
    play_episode(MAZE, actor := aifgym.make_agent(agent, MAZE, seed=0), 0)
    assert actor.beliefs == beliefs


def test_it_explains_a_failure_from_its_own_state():
    agent = keeping(Mind({"x": 1.0}, ()), lambda state, _: Mind({"x": jnp.log(state[0]["x"])}, ()))
    agent.why_invalid = lambda self, p, state, *_: f"x was {state.values['x']}."
    with pytest.raises(AifgymError, match=r"at step 3\. x was -inf"):
        play_episode(MAZE, aifgym.make_agent(agent, MAZE, seed=0), 0)


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (keeping((1, 2), lambda state, _: list(state)), r"update returns the structure .*\[\*, \*"),
        (keeping({"a": {"b": 1}}, lambda *_: {"a": {"b": jnp.ones(2)}}), r"shapes {'a.b': \(2,\)}"),
        (keeping({"a": {"b": "left"}}), "its a.b is 'left'"),
        (keeping({"a": {"b": 1}, "a.b": 2}), "Two entries .* 'a.b'"),
        (keeping((jnp.ones(2),), lambda x, step: (x[0] + x[0][step.action + 2],)), "reads outside"),
    ],
)
def test_mistakes_in_a_nested_state_are_named(agent, message):
    with pytest.raises(AifgymError, match=message):
        aifgym.check_agent(agent, MAZE)


def test_inputs_need_a_dict_at_the_top_and_may_sit_beside_any_structure():
    env = gym.wrappers.TransformObservation(
        MAZE, lambda _: {"offer": 2}, gym.spaces.Dict(offer=gym.spaces.Discrete(3))
    )
    summing = keeping({"own": (0,)}, lambda state, _: {"own": (state["own"][0] + state["offer"],)})
    bare = keeping((0,))
    summing.inputs = bare.inputs = ("offer",)
    play_episode(env, actor := aifgym.make_agent(summing, env, seed=0), 0)
    assert actor.beliefs == {"own.0": 6}
    with pytest.raises(AifgymError, match="must return a dict, because the agent's inputs"):
        aifgym.make_agent(bare, env)
