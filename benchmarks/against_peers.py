"""aifgym beside its peers, in one run. Needs `pip install --group peers`."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from measuring import (
    AIFGYM,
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

Row = tuple[str, float, str, float, str]  # job, ours, peer, theirs, unit


def agent_step(world: str, agent: str) -> float:
    env = gym.make(f"aifgym/{world}-v0")
    return microseconds_an_agent_step(env, aifgym.make_agent(agent, env, seed=0))


def worlds(_: argparse.Namespace) -> Iterator[Row]:
    pendulum, cartpole = (
        microseconds_a_step(gym.make(name)) for name in ("Pendulum-v1", "CartPole-v1")
    )
    yield (
        "PointMass2D step",
        microseconds_a_step(gym.make("aifgym/PointMass2D-v0")),
        "Pendulum-v1",
        pendulum,
        "us",
    )
    yield (
        "m4 act + observe",
        agent_step("CounterfactualBandit", "m4"),
        "a CartPole-v1 step",
        cartpole,
        "us",
    )
    for name in WORLDS:
        ours, theirs = (
            microseconds_a_step(gym.make_vec(n, 1024), 1536) for n in (name, "CartPole-v1")
        )
        yield f"{name[7:-3]}, 1024 slots", ours, "CartPole-v1, 1024 slots", theirs, "us"


def point_mass(_: argparse.Namespace) -> Iterator[Row]:
    theirs, env = script("peer_cpomdp.py")[1], gym.make("aifgym/PointMass1D-v0")
    names = {"deterministic": "lqr", "gaussian": "lqr", "efe": "lqr", "efe-full": "efe"}
    for name, peer in names.items():
        yield (
            f"{name} act + observe",
            agent_step("PointMass1D", name),
            f"cpomdp {peer.upper()}",
            theirs[peer],
            "us",
        )
    for name in names:
        loop = best_of(partial(play_episode, env, aifgym.make_agent(name, env), 0)) / 1500
        compiled = best_of(partial(aifgym.rollout, env, name, runs=1000)) / 1500 / 1000
        yield (
            f"{name}, 1000-run rollout",
            compiled * 1e6,
            "our own gym loop",
            loop * 1e6,
            "us a step",
        )


def tmaze(_: argparse.Namespace) -> Iterator[Row]:
    for steps in (200, 2):
        theirs = script("peer_pymdp.py", 1000, steps)[1]
        ours = best_of(
            partial(
                aifgym.rollout,
                gym.make("aifgym/TMaze-v0"),
                "discrete",
                1000,
                steps // 2,
                details=False,
            )
        )
        yield (
            f"discrete, 1000 runs of {steps} steps",
            ours / steps * 1e3,
            "pymdp rollout",
            theirs["rollout"],
            "us a step",
        )
    yield (
        "discrete act + observe",
        agent_step("TMaze", "discrete"),
        "pymdp, compiled",
        theirs["loop"],
        "us",
    )


def fitting(options: argparse.Namespace) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        choices, outcomes = (
            options.choices or folder / "a.csv",
            options.outcomes or folder / "a_outcomes.csv",
        )
        if not options.choices:
            aifgym.fitting.write_study(simulated_subjects(83), choices)

        def ours(command: str, *more: str) -> tuple[str, float]:
            done = process(
                *AIFGYM,
                command,
                choices,
                "--outcomes",
                outcomes,
                "--out",
                folder,
                *more,
                cache=folder,
            )
            return f"{done.megabytes:.0f} MB", done.seconds

        peer, found = script("peer_cpm.py", choices, outcomes, "mle")
        first, warm = (
            ours("fit"),
            sorted((ours("fit") for _ in range(5)), key=lambda run: run[1])[2],
        )
        table = pd.read_csv(folder / "fits.csv")
        ahead = table["log_likelihood"].to_numpy() - np.transpose(found).ravel()
        print(
            f"Of {len(ahead)} fits, cpm-toolbox is over 0.01 behind in {(ahead > 0.01).sum()}, and "
            f"aifgym in {(ahead < -0.01).sum()}.",
            file=sys.stderr,
        )
        yield f"`aifgym fit`, first run ({first[0]})", first[1], "cpm-toolbox", peer.seconds, "s"
        yield f"`aifgym fit`, cache warm ({warm[0]})", warm[1], "cpm-toolbox", peer.seconds, "s"
        memory, taken = ours("recover", "--generate", "m4", "--repeats", "30")
        yield (
            f"`aifgym recover`, 30 repeats ({memory})",
            taken,
            "cpm-toolbox's fit, times 30",
            30 * peer.seconds,
            "s",
        )
        peer, iterations = script("peer_cpm.py", choices, outcomes, "hierarchical")
        for state in ("first run", "cache warm"):
            _, taken = ours("fit", "--models", "m4", "--method", "hierarchical")
            converged = pd.read_csv(folder / "fits.csv")["converged"].all()
            yield (
                f"hierarchical m4, {state}{', NOT converged' * (not converged)}",
                taken,
                f"cpm-toolbox, {iterations} iterations",
                peer.seconds,
                "s",
            )


def start_up(_: argparse.Namespace) -> Iterator[Row]:
    def python(*arguments: str) -> float:
        return min(process(sys.executable, *arguments).seconds for _ in range(15))

    theirs = python("-c", "import gymnasium")
    yield "`import aifgym`", python("-c", "import aifgym"), "`import gymnasium`", theirs, "s"
    yield "`aifgym --help`", python(*AIFGYM[1:], "--help"), "`import gymnasium`", theirs, "s"


def main() -> None:
    parts = {part.__name__: part for part in (start_up, worlds, point_mass, tmaze, fitting)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--choices", help="one-hot choices; by default 83 simulated subjects")
    parser.add_argument("--outcomes")
    options = parser.parse_args()
    print_header("Job", "aifgym", "Against", "Its time", "Unit", "Times as fast")
    for name in options.only:
        for job, ours, peer, theirs, unit in parts[name](options):
            print_row([job, ours, peer, theirs, unit, theirs / ours])


if __name__ == "__main__":
    main()
