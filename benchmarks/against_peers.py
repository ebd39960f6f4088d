"""aifgym beside its peers, in one run. Needs `pip install --group peers`."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd
from measuring import (
    AIFGYM,
    Process,
    best_of,
    microseconds_a_step,
    microseconds_an_agent_step,
    print_header,
    print_row,
    process,
    script,
    simulated_subjects,
)

import aifgym
from aifgym.envs import WORLDS
from aifgym.rollouts.loop import play_episode


class Row(NamedTuple):
    job: str
    ours: float
    peer: str
    theirs: float
    unit: str = "us"


def agent_step(world: str, agent: str) -> float:
    env = gym.make(f"aifgym/{world}-v0")
    return microseconds_an_agent_step(env, aifgym.make_agent(agent, env, seed=0))


def worlds(_: argparse.Namespace) -> Iterator[Row]:
    names = ("aifgym/PointMass2D-v0", "Pendulum-v1", "CartPole-v1")
    mass, pendulum, cartpole = (microseconds_a_step(gym.make(name)) for name in names)
    yield Row("PointMass2D step", mass, "Pendulum-v1", pendulum)
    ours = agent_step("CounterfactualBandit", "m4")
    yield Row("m4 act + observe", ours, "a CartPole-v1 step", cartpole)
    for world, agent, steps in (
        ("Taxi-v4", "efe-tabular", 3000),
        ("Pendulum-v1", "efe-continuous", 200),
    ):
        env = gym.make(world)
        ours = microseconds_an_agent_step(env, aifgym.make_agent(agent, env, seed=0), steps)
        yield Row(f"{agent} act + observe, {world}", ours, "a CartPole-v1 step", cartpole)
    for name in WORLDS:
        envs = (gym.make_vec(one, 1024) for one in (name, "CartPole-v1"))
        ours, theirs = (microseconds_a_step(env, 1536) for env in envs)
        yield Row(f"{name[7:-3]}, 1024 slots", ours, "CartPole-v1, 1024 slots", theirs)


def point_mass(_: argparse.Namespace) -> Iterator[Row]:
    theirs, env = script("peer_cpomdp.py")[1], gym.make("aifgym/PointMass1D-v0")
    names = {"deterministic": "lqr", "gaussian": "lqr", "efe": "lqr", "efe-full": "efe"}
    for name, peer in names.items():
        ours = agent_step("PointMass1D", name)
        yield Row(f"{name} act + observe", ours, f"cpomdp {peer.upper()}, compiled", theirs[peer])
    for name in names:
        loop = best_of(partial(play_episode, env, aifgym.make_agent(name, env), 0)) / 1500 * 1e6
        compiled = best_of(partial(aifgym.rollout, env, name, runs=1000)) / 1500 * 1e3
        yield Row(f"{name}, 1000-run rollout", compiled, "our own gym loop", loop, "us a step")


def tmaze(_: argparse.Namespace) -> Iterator[Row]:
    roll_out = partial(aifgym.rollout, gym.make("aifgym/TMaze-v0"), "discrete", 1000, details=False)
    pymdp = {steps: script("peer_pymdp.py", 1000, steps)[1] for steps in (200, 2)}
    for steps, theirs in pymdp.items():
        ours = best_of(partial(roll_out, episodes=steps // 2)) / steps * 1e3
        job = f"discrete, 1000 runs of {steps} steps"
        yield Row(job, ours, "pymdp rollout", theirs["rollout"], "us a step")
    ours = agent_step("TMaze", "discrete")
    # pymdp's loop is much slower in some processes than in others, so it gets its better one.
    loop = min(theirs["loop"] for theirs in pymdp.values())
    yield Row("discrete act + observe", ours, "pymdp, compiled", loop)
    yield Row("discrete act + observe", ours, "a compiled call that adds 1", _bare_call())


def _bare_call() -> float:
    import jax

    add_one, numbers = jax.jit(lambda x: x + 1), np.zeros(32, np.float32)
    return best_of(lambda: [np.asarray(add_one(numbers)).size for _ in range(3000)]) / 3000 * 1e6


def fitting(options: argparse.Namespace) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder, files = Path(name), (options.choices, options.outcomes)
        if not options.choices:
            files = folder / "a.csv", folder / "a_outcomes.csv"
            aifgym.fitting.write_study(simulated_subjects(83), files[0])

        def ours(command: str, *more: str) -> Process:
            arguments = files[0], "--outcomes", files[1], "--out", folder / command
            return process(*AIFGYM, command, *arguments, *more, cache=folder)

        yield from _maximum_likelihood(ours, files, folder)
        yield from _hierarchical(ours, files, folder)


def _maximum_likelihood(ours: Callable[..., Process], files: tuple, folder: Path) -> Iterator[Row]:
    peer, found = script("peer_cpm.py", *files, "mle")
    runs = {"first run": ours("fit"), "cache warm": sorted(ours("fit") for _ in range(5))[2]}
    ahead = pd.read_csv(folder / "fit" / "fits.csv")["log_likelihood"] - np.transpose(found).ravel()
    print(
        f"Of {len(ahead)} fits, cpm-toolbox is over 0.01 behind in {(ahead > 0.01).sum()}, "
        f"and aifgym in {(ahead < -0.01).sum()}.",
        file=sys.stderr,
    )
    for state, run in runs.items():
        job = f"`aifgym fit`, {state} ({run.megabytes:.0f} MB)"
        yield Row(job, run.seconds, "cpm-toolbox", peer.seconds, "s")
    run = ours("recover", "--generate", "m4", "--repeats", "30")
    job = f"`aifgym recover`, 30 repeats ({run.megabytes:.0f} MB)"
    yield Row(
        job, run.seconds, "cpm-toolbox, extrapolated as 30 of its fits", 30 * peer.seconds, "s"
    )


def _hierarchical(ours: Callable[..., Process], files: tuple, folder: Path) -> Iterator[Row]:
    peer, iterations = script("peer_cpm.py", *files, "hierarchical")
    for state in ("first run", "cache warm"):
        run = ours("fit", "--models", "m4", "--method", "hierarchical")
        if not pd.read_csv(folder / "fit" / "fits.csv")["converged"].all():
            state += ", NOT converged"
        against = f"cpm-toolbox, {iterations} iterations"
        yield Row(f"hierarchical m4, {state}", run.seconds, against, peer.seconds, "s")


def start_up(_: argparse.Namespace) -> Iterator[Row]:
    def python(*arguments: str) -> float:
        return min(process(sys.executable, *arguments).seconds for _ in range(15))

    theirs = python("-c", "import gymnasium")
    yield Row("`import aifgym`", python("-c", "import aifgym"), "`import gymnasium`", theirs, "s")
    yield Row("`aifgym --help`", python(*AIFGYM[1:], "--help"), "`import gymnasium`", theirs, "s")


def main() -> None:
    parts = {part.__name__: part for part in (start_up, worlds, point_mass, tmaze, fitting)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--choices", help="one-hot choices; by default 83 simulated subjects")
    parser.add_argument("--outcomes")
    options = parser.parse_args()
    print_header("Job", "aifgym", "Against", "Its time", "Unit", "Times as fast")
    for name in options.only:
        for row in parts[name](options):
            print_row([*row, row.theirs / row.ours])


if __name__ == "__main__":
    main()
