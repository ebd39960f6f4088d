import subprocess
import sys

import aifgym


def run_python(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_public_name_exists():
    for package in (aifgym, aifgym.agents, aifgym.rollouts, aifgym.fitting, aifgym.plots):
        assert all(getattr(package, name) for name in package.__all__)


def test_worlds_and_help_import_nothing_heavy(tmp_path):
    code = """
import sys, gymnasium as gym, aifgym, aifgym.scripts
for name in aifgym.envs.WORLDS:
    for env in (gym.make(name), gym.make_vec(name, 2)):
        env.reset(seed=0)
        env.step(env.action_space.sample())
assert not {"jax", "pandas", "matplotlib", "scipy"} & set(sys.modules)
"""
    run_python(code, tmp_path)


def test_it_changes_no_global_state_beside_a_users_own_folders(tmp_path):
    for name in ("envs", "agents", "core"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("MINE = True")
    code = """
import os, sys, jax, matplotlib, numpy as np
def state():
    of_numpy = np.geterr(), np.random.get_state()[1].tolist()
    of_matplotlib = dict(dict.items(matplotlib.rcParams))
    return of_numpy, of_matplotlib, dict(jax.config.values), dict(os.environ)
jax.numpy.ones(1)
before = state()
import aifgym, agents, envs
episodes = aifgym.rollout("CounterfactualBandit-v0", "m1")
aifgym.plots.plot_comparison(aifgym.fit("m1", episodes)).savefig("x.png")
assert state() == before and agents.MINE and envs.MINE
assert jax.numpy.ones(1).dtype == "float32" and "matplotlib.pyplot" not in sys.modules
"""
    run_python(code, tmp_path)
