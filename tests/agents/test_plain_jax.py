"""The shortcuts through JAX's insides change no result, and the plain path takes none of them."""

import json
import os
import subprocess
import sys

import numpy as np

JOBS = """
import json, sys, warnings
warnings.simplefilter("error" if sys.argv[1] == "1" else "ignore", DeprecationWarning)
import gymnasium as gym, aifgym
from aifgym.agents import OneRateLearner
from aifgym.rollouts.loop import play_episode

class Own(OneRateLearner):
    pass

bandit = gym.make("aifgym/CounterfactualBandit-v0", blocks=[30, 30])
mass = gym.make("aifgym/Waypoints1D-v0", max_episode_steps=40)
taxi = gym.make("Taxi-v4", max_episode_steps=30)
played = aifgym.rollout(bandit, "m2a", runs=4, gamma=0.4)
fit = aifgym.fit(["m1", "m2a"], played)
found = {
    "rollout": played.returns,
    "planning": aifgym.rollout(mass, "efe-full", runs=2, details=False).returns,
    "discrete": aifgym.rollout("TMaze-v0", "discrete", runs=2, episodes=5).steps.log_probs,
    "own loop": play_episode(bandit, aifgym.make_agent(Own, bandit, 0), 0),
    "large state": aifgym.rollout(taxi, "q-learning", episodes=2).steps.actions,
    "fit": fit.table["log_likelihood"],
    "replay": aifgym.replay("m2a", played, fits=fit).log_likelihood,
}
class Overrunning(Own):
    def update(self, p, state, step):
        return state | {"q": state["q"].at[step.action + 1].add(1)}

try:
    found["refused"] = aifgym.replay(Overrunning, played).log_likelihood
except aifgym.AifgymError as error:
    found["refused"] = ["writes outside an array" in str(error)]
found = {name: list(map(float, values)) for name, values in found.items()}
insides = [name for name in sys.modules if name.endswith(("ing.fusion", "ing.lanes", "ing.jaxprs"))]
print(json.dumps([found, insides]))
"""


def run_jobs(plain, folder):
    command = [sys.executable, "-c", JOBS, plain]
    variables = os.environ | {"AIFGYM_PLAIN_JAX": plain}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_both_paths_agree(tmp_path):
    (plain, insides), (usual, _) = run_jobs("1", tmp_path), run_jobs("0", tmp_path)
    assert not insides and plain["refused"] == [1]
    for name, values in plain.items():
        np.testing.assert_allclose(usual[name], values, rtol=1e-7, atol=1e-6, err_msg=name)
