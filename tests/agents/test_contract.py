"""Every built-in agent acts, is recorded, is replayed, and runs compiled, with one result."""

from contextlib import suppress

import gymnasium as gym
import numpy as np
import pytest

import aifgym
from aifgym.agents import MODELS
from aifgym.rollouts.loop import play_episode

WORLDS = [
    ("aifgym/TMaze-v0", {"moves": 45}),
    ("aifgym/CounterfactualBandit-v0", {"blocks": [20, 25]}),
    ("aifgym/TwoStep-v0", {"trials": 22}),
    ("aifgym/Waypoints2D-v0", {"max_episode_steps": 45, "waypoint_steps": 20}),
    ("aifgym/HintTask-v0", {}),
]


def world_for(name):
    """The first of these that the agent accepts, so that a new agent needs no line here."""
    for world, options in WORLDS:
        with suppress(aifgym.AifgymError):
            agent = aifgym.make_agent(name, env := gym.make(world, **options))
            return env, {"motor_noise": 0.3} if "motor_noise" in agent.parameters else {}
    raise AssertionError(f"{name} accepts none of the worlds. Add one that suits it.")


@pytest.mark.parametrize("name", MODELS)
def test_acting_recording_replay_and_rollout_agree(name, tmp_path):
    env, parameters = world_for(name)
    agent = aifgym.make_agent(name, env, seed=6, **parameters)
    recorder = aifgym.record(env, agent)
    for seed in (6, None):
        play_episode(recorder, agent, seed)
    recorder.episodes().save(tmp_path / "run.npz")
    looped = aifgym.load_episodes(tmp_path / "run.npz")
    assert all(action in env.action_space for action in looped.steps.actions)

    replayed = aifgym.replay(name, looped, **parameters)
    np.testing.assert_allclose(replayed.log_probs, looped.steps.log_probs, rtol=0, atol=1e-10)

    compiled = aifgym.rollout(env, name, episodes=2, seed=6, **parameters)
    np.testing.assert_allclose(compiled.returns, looped.returns, rtol=1e-9)
    for part in ("actions", "log_probs", "terminated", "truncated"):
        np.testing.assert_allclose(
            getattr(compiled.steps, part), getattr(looped.steps, part), atol=1e-6
        )
    for group in ("beliefs", "infos"):
        for key, values in getattr(looped.steps, group).items():
            np.testing.assert_allclose(getattr(compiled.steps, group)[key], values, atol=1e-6)


@pytest.mark.parametrize("name", [name for name in MODELS if name[0] != "m" or name == "m4"])
def test_the_checker_passes_it(name):
    assert aifgym.check_agent(name, world_for(name)[0]) is None
