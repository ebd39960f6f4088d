"""Each job compiles once, and not again when only a parameter, a seed or a length changes."""

import gymnasium as gym
import jax.monitoring
import pytest

import aifgym
from aifgym.agents import OneRateLearner
from aifgym.rollouts.loop import play_episode


@pytest.fixture
def compilations():
    found = []

    def note(event, seconds, **_):
        if event.endswith("backend_compile_duration"):
            found.append(event)

    jax.monitoring.register_event_duration_secs_listener(note)
    yield found
    jax.monitoring.unregister_event_duration_listener(note)


def bandit(steps):
    return gym.make("aifgym/CounterfactualBandit-v0", max_episode_steps=steps)


def in_a_loop(agent, data, steps, seed, alpha):
    play_episode(env := bandit(steps), aifgym.make_agent(agent, env, seed, alpha=alpha), seed)


def rolling_out(agent, data, steps, seed, alpha):
    aifgym.rollout(bandit(steps), agent, runs=20 + seed, seed=seed, alpha=alpha)


def replaying(agent, data, steps, seed, alpha):
    aifgym.replay(agent, data, alpha=alpha)


def fitting(agent, data, steps, seed, alpha):
    aifgym.fit(agent, data, bounds={"alpha": (0, alpha)})


@pytest.mark.parametrize(
    ("job", "kernels"), [(in_a_loop, 2), (rolling_out, 1), (replaying, 1), (fitting, 2)]
)
def test_a_job_compiles_each_kernel_once(job, kernels, compilations):
    # A class of its own has nothing compiled yet. As one of ours, it is not tried out first.
    agent = type("Fresh", (OneRateLearner,), {"__module__": "aifgym.agents"})
    datasets = [aifgym.rollout(bandit(steps), "m1", runs=steps // 10) for steps in (200, 90)]
    compilations.clear()
    job(agent, datasets[0], steps=200, seed=0, alpha=0.5)
    assert 0 < len(compilations) <= kernels + 1  # one may look for steps that the agent misreads
    compilations.clear()
    job(agent, datasets[1], steps=90, seed=1, alpha=0.7)
    assert not compilations
