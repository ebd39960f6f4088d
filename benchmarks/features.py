"""Every feature, through each interface, cold and warm, at three sizes, on fresh inputs.

Each cell is a new process. Cold is the first call, after imports, or for a command the first run
with an empty compilation cache. Warm is the next, with another seed or parameter where it has one.
"""

import argparse
import json
import secrets
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from measuring import AIFGYM, print_header, print_row, process, script, seconds, simulated_subjects

import aifgym

BANDIT, MASS, MAZE = (
    f"aifgym/{name}-v0" for name in ("CounterfactualBandit", "PointMass2D", "TMaze")
)
SUBJECTS, RUNS, STEPS = (8, 80, 800), (1, 1000, 10_000), (150, 1500, 15_000)
Call = Callable[[], Any]


def seed() -> int:
    return secrets.randbits(24)


def gym_loop(world: str, name: str, recorded: bool = False) -> Callable[[int, Path], Call]:
    def prepare(steps: int, _: Path) -> Call:
        def run() -> None:
            env = gym.make(world)
            agent = aifgym.make_agent(name, env, seed())
            env = aifgym.record(env, agent) if recorded else env
            left = steps
            while left:
                left -= len(aifgym.rollouts.loop.play_episode(env, agent, None, left))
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


def tournament(seeds: int, _: Path) -> Call:
    return lambda: aifgym.benchmark(BANDIT, "m1,ucb,random", seeds, seed=seed()).summary()


FUNCTIONS = {
    "gym loop, m4": ("steps", STEPS, gym_loop(BANDIT, "m4")),
    "gym loop, m4, recorded": ("steps", STEPS, gym_loop(BANDIT, "m4", recorded=True)),
    "gym loop, efe-full": ("steps", STEPS, gym_loop(MASS, "efe-full")),
    "gym loop, discrete": ("steps", STEPS, gym_loop(MAZE, "discrete")),
    "vector loop, m4, recorded": ("slots", (8, 1024, 10_240), vector_loop),
    "rollout, m4": ("runs", RUNS, rollout(BANDIT, "m4")),
    "rollout, gaussian, returns": (
        "runs",
        (1, 10_000, 100_000),
        rollout(MASS, "gaussian", steps=False),
    ),
    "rollout, efe-full": ("runs", (1, 100, 1000), rollout(MASS, "efe-full")),
    "rollout, discrete": ("runs", RUNS, rollout(MAZE, "discrete", episodes=10)),
    "benchmark, 3 agents": ("seeds", (2, 20, 200), tournament),
    "save": ("subjects", SUBJECTS, on_subjects(lambda d, f: d.save(f / "again.npz"))),
    "load": ("subjects", SUBJECTS, on_subjects(lambda _, f: aifgym.load_episodes(f / "data.npz"))),
    "read a trial table": (
        "subjects",
        SUBJECTS,
        on_subjects(lambda _, f: aifgym.read_data(f / "trials.csv")),
    ),
    "read one-hot files": (
        "subjects",
        SUBJECTS,
        on_subjects(lambda _, f: aifgym.read_data(f / "a.csv", f / "a_outcomes.csv")),
    ),
    "replay to a frame": (
        "subjects",
        SUBJECTS,
        on_subjects(lambda d, _: aifgym.replay("m4", d, tau=seed() % 20).to_frame()),
    ),
    "fit, 8 models": ("subjects", SUBJECTS, on_subjects(lambda d, _: aifgym.fit(None, d))),
    "fit, m1 on 80 subjects": ("trials", (22, 220, 2200), long_subjects),
    "read and fit m1, 15 to 150 trials": ("subjects", (100, 1000, 10_000), ragged_subjects),
    "fit, map, m4": ("subjects", SUBJECTS, on_subjects(lambda d, _: aifgym.fit("m4", d, "map"))),
    "fit, hierarchical, m2a": (
        "subjects",
        SUBJECTS,
        on_subjects(lambda d, _: aifgym.fit("m2a", d, "hierarchical", seed=seed())),
    ),
    "fit, gaussian": ("steps", STEPS, on_mass(lambda d, _: aifgym.fit("gaussian", d))),
    "fit, efe-full": (
        "steps",
        (15, 150, 1500),
        on_mass(lambda d, _: aifgym.fit("efe-full", d), "efe-full"),
    ),
    "fit, discrete, 10 runs": ("episodes", (5, 50, 500), discrete_fit),
    "held-out, m1": (
        "subjects",
        SUBJECTS,
        on_subjects(lambda d, _: aifgym.fitting.held_out("m1", d)),
    ),
    "simulate, 10 repeats": (
        "subjects",
        SUBJECTS,
        on_fit(lambda fit, _: aifgym.simulate(fit, repeats=10, seed=seed())),
    ),
    "predictive check": (
        "subjects",
        SUBJECTS,
        on_fit(lambda fit, _: aifgym.fitting.predictive_check(fit, seed=seed())),
    ),
    "report": (
        "subjects",
        SUBJECTS,
        on_fit(lambda fit, f: aifgym.plots.write_report(fit, f / "report.html")),
    ),
    "plot": (
        "steps",
        STEPS,
        on_mass(lambda d, f: aifgym.plots.plot_episodes(d).savefig(f / "a.png")),
    ),
    "animation": ("steps", STEPS, on_mass(lambda d, f: aifgym.plots.animate(d, f / "a.gif"))),
}
COMMANDS = {
    "aifgym run": (
        "runs",
        RUNS,
        f"run {MASS} gaussian --runs {{n}} --seed {{seed}} --plot {{f}}/a.png",
    ),
    "aifgym fit": ("subjects", SUBJECTS, "fit {f}/trials.csv --out {f}"),
    "aifgym replay": (
        "subjects",
        SUBJECTS,
        "replay {f}/trials.csv --agent m4 --out {f}/replay.csv",
    ),
    "aifgym simulate": (
        "subjects",
        SUBJECTS,
        "simulate {f}/true.csv --data {f}/trials.csv --repeats 10 --seed {seed} --out {f}/s.csv",
    ),
    "aifgym recover": (
        "subjects",
        SUBJECTS,
        "recover {f}/trials.csv --models m1,m2a --repeats 2 --seed {seed} --out {f}",
    ),
    "aifgym benchmark": (
        "seeds",
        (2, 20, 200),
        f"benchmark {BANDIT} --agents m1,ucb,random --seeds {{n}} --out {{f}}",
    ),
    "aifgym demo": ("tours", (1,), "demo --out {f}"),
}
SLOW = {
    "fit, mcmc, m2a": (
        "subjects",
        (8, 80),
        on_subjects(lambda d, _: aifgym.fit("m2a", d, "mcmc", seed=seed())),
    )
}


def write_subjects(count: int, folder: Path) -> None:
    data = simulated_subjects(count)
    data.save(folder / "data.npz")
    aifgym.fitting.trial_table(data).to_csv(folder / "trials.csv", index=False)
    aifgym.fitting.write_study(data, folder / "a.csv")
    np.savetxt(folder / "true.csv", np.transpose(list(data.parameters.values())), delimiter=",")


def cell(name: str, unit: str, size: int) -> str:
    with tempfile.TemporaryDirectory() as text:
        folder = Path(text)
        if unit == "subjects" and size in SUBJECTS:
            write_subjects(size, folder)
        if name in COMMANDS:
            lines = (COMMANDS[name][2].format(n=size, f=folder, seed=seed()) for _ in range(2))
            runs = [process(*AIFGYM, *line.split(), cache=folder) for line in lines]
            (cold, warm), megabytes = [run.seconds for run in runs], runs[0].megabytes
        else:
            finished, (cold, warm) = script("features.py", "--cell", name, size, folder)
            megabytes = finished.megabytes
    return f"{cold:.3g} / {warm:.3g} ({megabytes:.0f})"


def time_here(name: str, size: str, folder: str) -> None:
    for package in ("rollouts.loop", "rollouts.tournament", "fitting", "plots"):
        __import__(f"aifgym.{package}")
    call = (FUNCTIONS | SLOW)[name][2](int(size), Path(folder))
    print(json.dumps([seconds(call), seconds(call)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="features whose name holds this text")
    parser.add_argument("--mcmc", action="store_true", help="include MCMC, which takes minutes")
    parser.add_argument("--cell", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.cell:
        time_here(*options.cell)
        return
    print_header("Feature", "Sizes", "Small", "Usual", "Ten times")
    for name, (unit, sizes, _) in (FUNCTIONS | COMMANDS | (SLOW if options.mcmc else {})).items():
        if options.only in name:
            print_row(
                [
                    name,
                    f"{', '.join(map(str, sizes))} {unit}",
                    *(cell(name, unit, n) for n in sizes),
                ]
            )


if __name__ == "__main__":
    main()
