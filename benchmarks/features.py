"""Every feature, through each interface, cold and warm, at three sizes, on fresh inputs.

Each cell is a new process. Cold is the first call, after imports, or for a command the first run
with an empty compilation cache. Warm is the next, with another seed or parameter where it has one.
"""

import argparse
import json
import secrets
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from measuring import AIFGYM, print_header, print_row, process, script, seconds, simulated_subjects

import aifgym

BANDIT, MASS, MAZE = (
    f"aifgym/{name}-v0" for name in ("CounterfactualBandit", "PointMass2D", "TMaze")
)
SUBJECTS, SEEDS = ("subjects", (8, 80, 800)), ("seeds", (2, 20, 200))
RUNS, MANY_RUNS = ("runs", (1, 1000, 10_000)), ("runs", (1, 10_000, 100_000))
STEPS = ("steps", (150, 1500, 15_000))
Call = Callable[[], Any]


def seed() -> int:
    return secrets.randbits(24)


def play(env: gym.Env, agent: Any, steps: int) -> None:
    while steps:
        steps -= len(aifgym.rollouts.loop.play_episode(env, agent, None, steps))


def gym_loop(world: str, name: str, recorded: bool = False) -> Callable[[int, Path], Call]:
    def prepare(steps: int, _: Path) -> Call:
        def run() -> None:
            env = gym.make(world)
            agent = aifgym.make_agent(name, env, seed())
            env = aifgym.record(env, agent) if recorded else env
            play(env, agent, steps)
            if recorded:
                env.episodes()

        return run

    return prepare


def vector_loop(slots: int, _: Path) -> Call:
    def run() -> None:
        env = gym.make_vec(BANDIT, slots)
        agent = aifgym.make_agent("m4", env, seed())
        env = aifgym.record(env)
        agent.reset(env.reset(seed=seed())[0])
        for _ in range(220):
            actions = agent.act()
            agent.observe(actions, *env.step(actions))
        env.episodes()

    return run


def rollout(world: str, name: str, **options: Any) -> Callable[[int, Path], Call]:
    return lambda runs, _: lambda: aifgym.rollout(world, name, runs, seed=seed(), **options)


def on_subjects(job: Callable[[Any, Path], Any]) -> Callable[[int, Path], Call]:
    """For a job on the simulated subjects whose files are in the folder."""

    def prepare(_: int, folder: Path) -> Call:
        data = aifgym.load_episodes(folder / "data.npz")
        return lambda: job(data, folder)

    return prepare


def on_fit(job: Callable[[Any, Path], Any]) -> Callable[[int, Path], Call]:
    def prepare(_: int, folder: Path) -> Call:
        fit = aifgym.fit("m1,m2a", folder / "data.npz")
        return lambda: job(fit, folder)

    return prepare


def on_mass(job: Callable[[Any, Path], Any], name: str = "gaussian") -> Callable[[int, Path], Call]:
    def prepare(steps: int, folder: Path) -> Call:
        played = aifgym.rollout(gym.make(MASS, max_episode_steps=steps), name, motor_noise=0.05)
        return lambda: job(played, folder)

    return prepare


def long_subjects(trials: int, _: Path) -> Call:
    data = simulated_subjects(80, trials)
    return lambda: aifgym.fit("m1", data)


def ragged_subjects(subjects: int, folder: Path) -> Call:
    table = aifgym.fitting.trial_table(simulated_subjects(subjects, 150))
    lengths = np.random.default_rng().integers(15, 151, subjects).repeat(150)
    table[table["trial"] <= lengths].to_csv(folder / "ragged.csv", index=False)
    return lambda: aifgym.fit("m1", folder / "ragged.csv")


def discrete_fit(episodes: int, _: Path) -> Call:
    data = aifgym.rollout(MAZE, "discrete", 10, episodes, seed(), precision=3)
    return lambda: aifgym.fit("discrete", data)


def own_fit(world: str, name: str) -> Callable[[int, Path], Call]:
    """For fitting an agent to its own recording."""

    def prepare(steps: int, _: Path) -> Call:
        env = gym.make(world)
        agent = aifgym.make_agent(name, env, seed())
        env = aifgym.record(env)
        play(env, agent, steps)
        return lambda: aifgym.fit(name, env.episodes())

    return prepare


def two_step_fit(subjects: int, _: Path) -> Call:
    data = aifgym.rollout("aifgym/TwoStep-v0", "hybrid", subjects, seed=seed(), details=False)
    return lambda: aifgym.fit("hybrid", data)


def separate_fits(subjects: int, _: Path) -> Call:
    """Each has continuous rewards of its own."""
    random = np.random.default_rng(seed())
    columns = (
        {"choice": random.integers(1, 3, 100), "reward": random.normal(5, 3, 100)}
        for _ in range(subjects)
    )
    tables = [pd.DataFrame(own).assign(subject=1) for own in columns]
    return lambda: [aifgym.fit("m1", table) for table in tables]


def many_parameters(count: int, _: Path, **keywords: Any) -> Call:
    import jax.numpy as jnp

    from aifgym.agents import OneRateLearner, Parameter, Softmax

    lags = [f"lag_{i}" for i in range(count - 2)]

    class Lagged(OneRateLearner):
        """The delta rule, with a weight for each of the last few choices."""

        parameters = dict.fromkeys(lags, Parameter(0, -5, 5))

        def start(self, p, observation):
            return super().start(p, observation) | {"chosen": jnp.full(len(lags), -1)}

        def policy(self, p, state):
            weights = jnp.stack([getattr(p, name) for name in lags])
            was_chosen = state["chosen"] == jnp.arange(self.arms)[:, None]
            return Softmax(p.tau * state["q"] + (was_chosen * weights).sum(1))

        def update(self, p, state, step):
            chosen = jnp.append(step.action, state["chosen"][:-1])
            return super().update(p, state, step) | {"chosen": chosen}

    data = simulated_subjects(1, 100)
    return lambda: aifgym.fit(Lagged, data, **keywords)


def tournament(seeds: int, _: Path) -> Call:
    return lambda: aifgym.benchmark(
        BANDIT, "m1,ucb,random", seeds, episodes=1, seed=seed()
    ).summary()


def fitting(models: str | None, method: str = "mle") -> Callable[[int, Path], Call]:
    return on_subjects(lambda data, _: aifgym.fit(models, data, method, seed=seed()))


def fitting_mass(name: str) -> Callable[[int, Path], Call]:
    return on_mass(lambda data, _: aifgym.fit(name, data), name)


def save(data: Any, folder: Path) -> None:
    data.save(folder / "again.npz")


def load(_: Any, folder: Path) -> None:
    aifgym.load_episodes(folder / "data.npz")


def read_table(_: Any, folder: Path) -> None:
    aifgym.read_data(folder / "trials.csv")


def read_one_hot(_: Any, folder: Path) -> None:
    aifgym.read_data(folder / "a.csv", folder / "a_outcomes.csv")


def replay(data: Any, _: Path) -> None:
    aifgym.replay("m4", data, tau=seed() % 20).to_frame()


def held_out(data: Any, _: Path) -> None:
    aifgym.fitting.held_out("m1", data)


def simulate(fit: Any, _: Path) -> None:
    aifgym.simulate(fit, repeats=10, seed=seed())


def check(fit: Any, _: Path) -> None:
    aifgym.fitting.predictive_check(fit, seed=seed())


def report(fit: Any, folder: Path) -> None:
    aifgym.plots.write_report(fit, folder / "report.html")


def plot(data: Any, folder: Path) -> None:
    aifgym.plots.plot_episodes(data).savefig(folder / "a.png")


def animate(data: Any, folder: Path) -> None:
    aifgym.plots.animate(data, folder / "a.gif")


# For each feature: the unit, the sizes, and the job or its command line.
FUNCTIONS = {
    "gym loop, m4": (*STEPS, gym_loop(BANDIT, "m4")),
    "gym loop, m4, recorded": (*STEPS, gym_loop(BANDIT, "m4", recorded=True)),
    "gym loop, efe-full": (*STEPS, gym_loop(MASS, "efe-full")),
    "gym loop, discrete": (*STEPS, gym_loop(MAZE, "discrete")),
    "gym loop, q-learning in 2D": (*STEPS, gym_loop(MASS, "q-learning")),
    "gym loop, efe-tabular in Taxi": (*STEPS, gym_loop("Taxi-v4", "efe-tabular")),
    "gym loop, efe-continuous": ("steps", (150, 1500), gym_loop("Pendulum-v1", "efe-continuous")),
    "vector loop, m4, recorded": ("slots", (8, 1024, 10_240), vector_loop),
    "rollout, m4": (*RUNS, rollout(BANDIT, "m4")),
    "rollout, gaussian, returns": (*MANY_RUNS, rollout(MASS, "gaussian", steps=False)),
    "rollout, efe-full": ("runs", (1, 100, 1000), rollout(MASS, "efe-full")),
    "rollout, discrete": (*RUNS, rollout(MAZE, "discrete", episodes=10)),
    "benchmark, 3 agents": (*SEEDS, tournament),
    "save": (*SUBJECTS, on_subjects(save)),
    "load": (*SUBJECTS, on_subjects(load)),
    "read a trial table": (*SUBJECTS, on_subjects(read_table)),
    "read one-hot files": (*SUBJECTS, on_subjects(read_one_hot)),
    "replay to a frame": (*SUBJECTS, on_subjects(replay)),
    "fit, 8 models": (*SUBJECTS, fitting(None)),
    "fit, m1 on 80 subjects": ("trials", (22, 220, 2200), long_subjects),
    "read and fit m1, 15 to 150 trials": ("subjects", (100, 1000, 10_000), ragged_subjects),
    "fit, switching": (*SUBJECTS, fitting("switching")),
    "fit, novelty": (*SUBJECTS, fitting("novelty")),
    "fit, thompson": ("subjects", (8, 80), fitting("thompson")),
    "fit, hybrid": ("subjects", (10, 100, 1000), two_step_fit),
    "fit, one subject at a time": ("subjects", (10, 100), separate_fits),
    "fit, one subject of 100 trials": ("free parameters", (3, 30), many_parameters),
    "fit, map, m4": (*SUBJECTS, fitting("m4", "map")),
    "fit, hierarchical, m2a": (*SUBJECTS, fitting("m2a", "hierarchical")),
    "fit, gaussian": (*STEPS, fitting_mass("gaussian")),
    "fit, efe-full": (*STEPS, fitting_mass("efe-full")),
    "fit, discrete, 10 runs": ("episodes", (5, 50, 500), discrete_fit),
    "held-out, m1": (*SUBJECTS, on_subjects(held_out)),
    "simulate, 10 repeats": (*SUBJECTS, on_fit(simulate)),
    "predictive check": (*SUBJECTS, on_fit(check)),
    "report": (*SUBJECTS, on_fit(report)),
    "plot": (*STEPS, on_mass(plot)),
    "animation": (*STEPS, on_mass(animate)),
}
COMMANDS = {
    "aifgym run": (*RUNS, "PointMass2D-v0 gaussian --runs {n} --seed {seed} --plot {f}/a.png"),
    "aifgym fit": (*SUBJECTS, "{f}/trials.csv --out {f}"),
    "aifgym replay": (*SUBJECTS, "{f}/trials.csv --agent m4 --out {f}/replay.csv"),
    "aifgym simulate": (
        *SUBJECTS,
        "{f}/true.csv --data {f}/trials.csv --repeats 10 --seed {seed} --out {f}/s.csv",
    ),
    "aifgym recover": (
        *SUBJECTS,
        "{f}/trials.csv --models m1,m2a --repeats 2 --seed {seed} --out {f}",
    ),
    "aifgym benchmark": (
        *SEEDS,
        BANDIT + " --agents m1,ucb,random --episodes 1 --seeds {n} --out {f}",
    ),
    "aifgym demo": ("tours", (1,), "--out {f}"),
}
STATED_PRIOR = {"method": "map", "priors": {"alpha": "uniform"}}
SLOW = {
    "fit, map with a stated prior, one subject": (
        "free parameters",
        (3, 12, 30),
        partial(many_parameters, **STATED_PRIOR),
    ),
    "fit, mcmc, m2a": ("subjects", (8, 80), fitting("m2a", "mcmc")),
    "fit, efe-tabular in FrozenLake": (
        "steps",
        (150, 1500),
        own_fit("FrozenLake-v1", "efe-tabular"),
    ),
    "fit, efe-continuous in CartPole": ("steps", (50,), own_fit("CartPole-v1", "efe-continuous")),
}


def write_subjects(count: int, folder: Path) -> None:
    data = simulated_subjects(count)
    data.save(folder / "data.npz")
    aifgym.fitting.trial_table(data).to_csv(folder / "trials.csv", index=False)
    aifgym.fitting.write_study(data, folder / "a.csv")
    true = [data.parameters[name] for name in aifgym.model("m4").free]
    np.savetxt(folder / "true.csv", np.transpose(true), delimiter=",")


def cell(name: str, unit: str, size: int) -> str:
    with tempfile.TemporaryDirectory() as text:
        folder = Path(text)
        if unit == "subjects" and size in SUBJECTS[1]:
            write_subjects(size, folder)
        if name in COMMANDS:
            lines = (COMMANDS[name][2].format(n=size, f=folder, seed=seed()) for _ in range(2))
            runs = [
                process(*AIFGYM, name.split()[1], *line.split(), cache=folder) for line in lines
            ]
            (cold, warm), megabytes = [run.seconds for run in runs], runs[0].megabytes
        else:
            finished, (cold, warm) = script("features.py", "--cell", name, size, folder)
            megabytes = finished.megabytes
    return f"{cold:.3g} / {warm:.3g} ({megabytes:.0f})"


def time_here(name: str, size: str, folder: str) -> None:
    for module in ("rollouts.tournament", "plots.report", "plots.episode", "plots.animation"):
        import_module(f"aifgym.{module}")
    call = (FUNCTIONS | SLOW)[name][2](int(size), Path(folder))
    print(json.dumps([seconds(call), seconds(call)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="features whose name holds this text")
    parser.add_argument("--slow", action="store_true", help="include the fits that take minutes")
    parser.add_argument("--usual", action="store_true", help="only the usual size of each")
    parser.add_argument("--cell", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.cell:
        time_here(*options.cell)
        return
    columns = ["Usual"] if options.usual else ["Small", "Usual", "Large"]
    print_header("Feature", "Sizes", *columns)
    for name, (unit, sizes, _) in (FUNCTIONS | COMMANDS | (SLOW if options.slow else {})).items():
        if options.only in name:
            sizes = sizes[:2][-1:] if options.usual else sizes
            cells = [cell(name, unit, size) for size in sizes]
            print_row([name, f"{', '.join(map(str, sizes))} {unit}", *cells])


if __name__ == "__main__":
    main()
