import faulthandler
import json
import sys
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import aifgym

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "reference").is_dir():
        pytest.skip("the real data and reference values are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def reference(shared):
    return lambda name: json.loads((shared / "reference" / name).read_text())


@pytest.fixture(scope="session")
def study(shared):
    folder = shared / "data" / "counterfactual"
    return aifgym.read_data(folder / "choices.csv", folder / "outcomes.csv")


@pytest.fixture(scope="session")
def study_fit(study):
    return aifgym.fit(None, study)


@pytest.fixture(scope="session")
def subjects():
    """Twelve simulated learners, of 80 trials each."""
    alpha, tau, gamma = np.random.default_rng(1).uniform([0.2, 3, 0.1], [0.7, 8, 0.9], (12, 3)).T
    env = gym.make("aifgym/CounterfactualBandit-v0", blocks=[40, 40])
    return aifgym.rollout(env, "m2a", runs=12, alpha=alpha, tau=tau, gamma=gamma)


@pytest.fixture(scope="session")
def within_caps():
    """Call a reader on a small input, and return its result or our error. A hang ends the run."""

    def call(reader, *arguments, **options):
        faulthandler.dump_traceback_later(60, exit=True, file=sys.__stderr__)
        tracemalloc.start()
        try:
            return reader(*arguments, **options)
        except aifgym.AifgymError as error:
            return error
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            faulthandler.cancel_dump_traceback_later()
            assert peak < 2**26

    return call
