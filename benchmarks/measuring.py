"""Clocks and inputs that the benchmarks share."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).parent
AIFGYM = (sys.executable, "-m", "aifgym.scripts")

# A child starts with its parent's peak memory, so a small process in between does the measuring.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
taken = time.perf_counter() - started
print("", taken, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


class Process(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def process(*command: Any, cache: Path | None = None) -> Process:
    """A whole process's time and peak memory. `cache` is the command's compilation cache."""
    environment = os.environ | ({"XDG_CACHE_HOME": str(cache)} if cache else {})
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    done = subprocess.run(launch, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    taken, peak = map(float, done.stderr.split()[-2:])
    return Process(taken, peak / (2**20 if sys.platform == "darwin" else 2**10), done.stdout)


def script(name: str, *arguments: Any) -> tuple[Process, Any]:
    """Run one of these files apart, since some peers change JAX's global settings."""
    finished = process(sys.executable, HERE / name, *arguments)
    return finished, json.loads(finished.output.splitlines()[-1])


def seconds(function: Callable[[], Any]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def best_of(function: Callable[[], Any], repeats: int = 5) -> float:
    return min(seconds(function) for _ in range(repeats))


def microseconds_a_step(env: Any, steps: int = 6000) -> float:
    """Random actions, resets included. It takes a vector environment too."""
    env.reset(seed=0)
    env.action_space.seed(0)
    actions, vector = [env.action_space.sample() for _ in range(64)], hasattr(env, "num_envs")

    def run() -> None:
        for step in range(steps):
            _, _, terminated, truncated, _ = env.step(actions[step % 64])
            if not vector and (terminated or truncated):
                env.reset()

    return best_of(run, 7) / steps * 1e6


def microseconds_an_agent_step(env: Any, agent: Any, steps: int = 3000) -> float:
    """The mean of `act` plus `observe`, without the environment, in the best of five passes."""
    clock, passes = time.perf_counter, []
    for seed in range(5):
        agent.reset(env.reset(seed=seed)[0])
        spent = 0.0
        for _ in range(steps):
            started = clock()
            action = agent.act()
            acted = clock()
            transition = env.step(action)
            stepped = clock()
            agent.observe(action, *transition)
            spent += clock() - stepped + acted - started
            if transition[2] or transition[3]:
                agent.reset(env.reset()[0])
        passes.append(spent)
    return min(passes) / steps * 1e6


def simulated_subjects(subjects: int, trials: int = 220, seed: int | None = None) -> Any:
    """Fresh counterfactual learners with varied parameters."""
    import gymnasium as gym
    import numpy as np

    import aifgym

    random = np.random.default_rng(seed)
    env = gym.make("aifgym/CounterfactualBandit-v0", blocks=[trials - trials // 2, trials // 2])
    values = random.uniform([0.05, 1, 0, 0.3, 0], [0.8, 12, 1, 1, 1], (subjects, 5))
    parameters = dict(zip(("alpha", "tau", "gamma", "beta", "delta"), values.T, strict=True))
    return aifgym.rollout(
        env, "m4", subjects, 1, int(random.integers(2**40)), True, False, **parameters
    )


def print_row(cells: Sequence[Any]) -> None:
    print(f"| {' | '.join(map(_text, cells))} |", flush=True)


def _text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"


def print_header(*names: str) -> None:
    print_row(names)
    print_row(["---"] * len(names))
