"""Every call uses a user's agent as it is now, whichever way it was edited."""

import importlib
import sys

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import aifgym
from aifgym import AifgymError
from aifgym.agents import BanditAgent, Parameter, Softmax
from aifgym.rollouts.loop import play_episode

FAVOURITE = 0
# Arm i always pays i, so a return of 5 i shows which arm was chosen.
WORLD = gym.make("aifgym/CounterfactualBandit-v0", outcomes=[[0, 1, 2]] * 5)


def stubborn(favourite):
    class Stubborn(BanditAgent):
        parameters = {"tau": Parameter(100, 0, 100)}

        def start(self, p, observation):
            return {}

        def policy(self, p, state):
            return Softmax(p.tau * (jnp.arange(self.arms) == self.favourite()))

        def update(self, p, state, step):
            return {}

    Stubborn.favourite = lambda self: favourite()
    return Stubborn


def by_a_global(monkeypatch, tmp_path):
    return stubborn(lambda: FAVOURITE), lambda arm: monkeypatch.setitem(globals(), "FAVOURITE", arm)


def by_an_array(monkeypatch, tmp_path):
    array = np.zeros(5000)
    return stubborn(lambda: jnp.max(array)), lambda arm: array.put(2500, arm)


def by_a_method(monkeypatch, tmp_path):
    agent = stubborn(lambda: 0)
    return agent, lambda arm: setattr(agent, "favourite", lambda self: arm)


def by_a_module(monkeypatch, tmp_path):
    def write(arm):
        (tmp_path / "tastes.py").write_text(f"def favourite():\n    return {arm}\n" + "#" * arm)
        importlib.invalidate_caches()

    write(0)
    monkeypatch.syspath_prepend(tmp_path)
    sys.modules.pop("tastes", None)
    module = importlib.import_module("tastes")
    return stubborn(lambda: module.favourite()), lambda arm: (write(arm), importlib.reload(module))


@pytest.mark.parametrize("edited", [by_a_global, by_an_array, by_a_method, by_a_module])
def test_the_gym_loop_follows_an_edit(edited, monkeypatch, tmp_path):
    agent, choose = edited(monkeypatch, tmp_path)
    earlier = aifgym.make_agent(agent, WORLD, 0)
    for arm in (0, 2, 0):
        choose(arm)
        assert sum(play_episode(WORLD, aifgym.make_agent(agent, WORLD, 0), 0)) == 5 * arm
        assert sum(play_episode(WORLD, earlier, 0)) == 5 * arm


def test_every_verb_follows_an_edit(monkeypatch, tmp_path):
    agent, choose = by_a_global(monkeypatch, tmp_path)
    model, always_second = aifgym.model(agent), None
    for arm, best in ((1, 0.0), (2, 5 * np.log(1 / 3))):
        choose(arm)
        played = aifgym.rollout(WORLD, model)
        always_second = always_second or played
        assert played.returns == [5 * arm]
        assert aifgym.benchmark(WORLD, [model], 2).scores["return"].tolist() == [5 * arm] * 2
        fitted = aifgym.fit(model, always_second).table["log_likelihood"]
        assert fitted[0] == pytest.approx(best, abs=1e-5)


def test_a_file_follows_an_edit_to_itself(tmp_path):
    for tau in (0, 20):
        (tmp_path / "mine.py").write_text(
            f"import aifgym\nm = aifgym.model('m1', fix={{'tau': {tau}}})"
        )
        assert aifgym.make_agent(f"{tmp_path}/mine.py:m", WORLD).parameters["tau"] == tau


def test_an_edit_within_an_episode_or_to_the_state_is_refused(monkeypatch, tmp_path):
    agent, choose = by_a_global(monkeypatch, tmp_path)
    agent.beliefs = lambda self, p, state: {"favourite": FAVOURITE}
    actor = aifgym.make_agent(agent, WORLD)
    actor.reset(observation := WORLD.reset(seed=0)[0])
    choose(1)
    with pytest.raises(AifgymError, match="edited while in use"):
        actor.log_prob(0)
    agent.start = agent.update = lambda self, *_: {"new": 0}
    with pytest.raises(AifgymError, match="Make it again"):
        actor.reset(observation)


def test_an_agent_that_prints_is_not_taken_for_an_edited_one(capsys):
    def favourite():
        jax.debug.print("choosing")
        return 1

    assert aifgym.rollout(WORLD, stubborn(favourite)).returns == [5]
    assert sum(play_episode(WORLD, aifgym.make_agent(stubborn(favourite), WORLD, 0), 0)) == 5
