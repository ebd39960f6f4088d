"""How many steps our agents and the baselines need to reach a return, in Gymnasium's worlds.

    python benchmarks/sample_efficiency.py steps|returns [--worlds WORLD ...] [--keep FOLDER]

It prints a table of docs/any-world.md. Finished runs are kept in a folder and used again for as
long as nothing that they depend on changes. The deep baselines need the sb3 extra.
"""

import argparse
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd
from scipy import stats

import aifgym

SEEDS, BASELINE_SEEDS, DEEP_SEEDS = 10, 5, 3
TABULAR_GRID = {"alpha": [0.1, 0.5, 1.0], "initial_value": [0.0, 1.0]}


class Row(NamedTuple):
    """One world: the return to reach, and our agent's budget for it."""

    world: str
    target: float
    budget: int
    episodes: int  # in each evaluation
    baseline_budget: int
    baseline_every: int  # steps between a baseline's evaluations
    tuning_seeds: int = 1


class DeepSea(gym.Env):
    """The deep sea of Osband et al. (2020, bsuite): only a dive that always goes right finds 1.

    Each step sinks a row, and going right costs a little. Which action goes right differs by cell.
    """

    def __init__(self, size: int = 20) -> None:
        self.size, self.right = size, np.random.default_rng(0).integers(2, size=(size, size))
        self.observation_space = gym.spaces.MultiDiscrete([size + 1, size + 1])
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        """Start at the top left."""
        super().reset(seed=seed)
        self.row = self.column = 0
        return np.zeros(2, int), {}

    def step(self, action: int) -> tuple:
        """Sink a row, to the left or the right."""
        right = bool(action == self.right[self.row, self.column])
        self.row, self.column = self.row + 1, max(0, self.column + (1 if right else -1))
        reward = (self.column == self.size) - right * 0.01 / self.size
        return np.array([self.row, self.column]), reward, self.row == self.size, False, {}


gym.register("DeepSea20-v0", DeepSea)
DEEP_SEA = Row("DeepSea20-v0", 0.98, 8_000, 1, 40_000, 1_000)
ROWS = (
    Row("FrozenLake-v1", 0.65, 2_000, 100, 30_000, 1_000, 2),
    Row("FrozenLake8x8-v1", 0.8, 20_000, 50, 60_000, 5_000, 2),
    Row("CliffWalking-v1", -13, 500, 1, 10_000, 100),
    Row("Taxi-v4", 7.5, 8_000, 50, 60_000, 4_000),
    Row("Pendulum-v1", -180, 600, 10, 8_000, 500),
    Row("CartPole-v1", 475, 500, 5, 25_000, 1_000),
    Row("MountainCarContinuous-v0", 90, 1_500, 5, 12_000, 2_000),
    Row("MountainCar-v0", -125, 2_000, 10, 24_000, 2_000),
    Row("Acrobot-v1", -100, 5_000, 10, 24_000, 2_000),
)

# From hyperparams/sac.yml and dqn.yml of RL Baselines3 Zoo (Raffin 2020), which normalises nothing
# in these worlds. DQN's exploration is given in steps: the Zoo's fraction of the Zoo's budget.
_WIDE = {"policy_kwargs": {"net_arch": [256, 256]}}
ZOO = {
    "Pendulum-v1": ("sac", {"learning_rate": 1e-3}),
    "MountainCarContinuous-v0": (
        "sac",
        {"learning_rate": 3e-4, "buffer_size": 50_000, "batch_size": 512, "ent_coef": 0.1}
        | {"train_freq": 32, "gradient_steps": 32, "gamma": 0.9999, "tau": 0.01}
        | {"learning_starts": 0, "use_sde": True}
        | {"policy_kwargs": {"log_std_init": -3.67, "net_arch": [64, 64]}},
    ),
    "CartPole-v1": (
        "dqn",
        {"learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000, "gamma": 0.99}
        | {"learning_starts": 1000, "target_update_interval": 10, "train_freq": 256}
        | {"gradient_steps": 128, "exploration_steps": 8_000, "exploration_final_eps": 0.04}
        | _WIDE,
    ),
    "MountainCar-v0": (
        "dqn",
        {"learning_rate": 4e-3, "batch_size": 128, "buffer_size": 10_000, "gamma": 0.98}
        | {"learning_starts": 1000, "target_update_interval": 600, "train_freq": 16}
        | {"gradient_steps": 8, "exploration_steps": 24_000, "exploration_final_eps": 0.07}
        | _WIDE,
    ),
    "Acrobot-v1": (
        "dqn",
        {"learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "gamma": 0.99}
        | {"learning_starts": 0, "target_update_interval": 250, "train_freq": 4}
        | {"gradient_steps": -1, "exploration_steps": 12_000, "exploration_final_eps": 0.1}
        | _WIDE,
    ),
}


def baseline_steps(row: Row, keep: str) -> pd.Series:
    """Return the steps that the best baseline needs."""
    if row.world in ZOO:
        algorithm, zoo = ZOO[row.world]
        settings = zoo | {"normalise": False}
        if exploring := settings.pop("exploration_steps", None):
            settings["exploration_fraction"] = exploring / row.baseline_budget
        job = {"agents": [algorithm], "seeds": DEEP_SEEDS, "settings": {algorithm: settings}}
    else:
        agents = ["q-learning", "sarsa"]
        job = {"agents": agents, "seeds": BASELINE_SEEDS}
        job["tune"] = dict.fromkeys(agents, TABULAR_GRID)
    job |= {"train_steps": row.baseline_budget, "evaluate_every": row.baseline_every}
    standings = play(row, keep, target=row.target, stop_at_target=True, **job)
    return standings.steps_to_reach().iloc[0]


def play(row: Row, keep: str, **job: object) -> aifgym.rollouts.Standings:
    """Run one tournament, in which no agent may fail."""
    # A target is confirmed on episodes of its own, so a few are enough to prompt that.
    episodes = min(row.episodes, 10) if "target" in job else row.episodes
    standings = aifgym.benchmark(
        row.world, episodes=episodes, tune_seeds=row.tuning_seeds, checkpoints=keep, **job
    )
    if standings.failures:
        raise SystemExit(f"{row.world}: {standings.failures}")
    return standings


def own_steps(row: Row, keep: str) -> pd.Series:
    """Return the steps that our agent needs, with its defaults and up to twice its budget."""
    agent, seeds, looks = (
        ("efe-continuous", DEEP_SEEDS, 5) if row.world in ZOO else ("efe-tabular", SEEDS, 20)
    )
    job = {"train_steps": 2 * row.budget, "evaluate_every": row.budget // looks}
    job |= {"agents": [agent], "seeds": seeds, "target": row.target, "stop_at_target": True}
    return play(row, keep, **job).steps_to_reach().iloc[0]


def print_steps(rows: list[Row], keep: str) -> None:
    """Print the steps and CPU seconds of both sides, and the geometric mean of the steps' ratio."""
    print_row(
        "World", "Return", "Our steps", "CPU s", "Best baseline", "Its steps", "CPU s", "Ratio"
    )
    print_row(*["---"] * 8)
    ratios, ours_fell_short, theirs_fell_short = [], False, False
    for row in rows:
        ours, theirs = own_steps(row, keep), baseline_steps(row, keep)
        ratio = np.fmax(theirs.steps, theirs.more_than) / np.fmax(ours.steps, ours.more_than)
        short = np.isnan([ours.steps, theirs.steps])
        cells = (*describe(ours), f"`{theirs.agent}`", *describe(theirs), bounded(ratio, *short))
        print_row(row.world, f"{row.target:g}", *cells)
        if row != DEEP_SEA:  # it is made to defeat the baselines
            ratios.append(ratio)
            ours_fell_short |= short[0]
            theirs_fell_short |= short[1]
    if ratios:
        mean = bounded(stats.gmean(ratios), ours_fell_short, theirs_fell_short)
        print(f"\nGeometric mean of the ratio, without the deep sea: {mean}")


def describe(found: pd.Series) -> tuple[str, str]:
    """Return the steps, with how many seeds reached the return, and the CPU seconds."""
    over = "over " if np.isnan(found.steps) else ""
    steps = f"{over}{np.fmax(found.steps, found.more_than):,.0f}"
    return f"{steps} ({found.reached}/{found.seeds})", f"{over}{found.cpu_seconds:.2g}"


def bounded(ratio: float, ours_fell_short: bool, theirs_fell_short: bool) -> str:
    """Return a ratio as text, as a bound where one side never reached the return."""
    if ours_fell_short and theirs_fell_short:
        return "unknown"
    return "under " * int(ours_fell_short) + "over " * int(theirs_fell_short) + f"{ratio:.1f}"


def print_returns(rows: list[Row], keep: str) -> None:
    """Print efe-tabular's mean returns after its budget and on the way, and with novelty off."""
    print_row(
        "World",
        "Training steps",
        "Evaluation",
        "While learning",
        "No novelty: evaluation",
        "While learning",
    )
    print_row(*["---"] * 6)
    for row in rows:
        if row.world not in ZOO:
            job = {"agents": "on=efe-tabular,off=efe-tabular", "seeds": SEEDS}
            job |= {"train_steps": row.budget, "settings": {"off": {"novelty_weight": 0}}}
            summary = play(row, keep, **job).summary().set_index("agent")
            means = summary.loc[["on", "off"], ["mean", "mean_while_learning"]].to_numpy().ravel()
            print_row(row.world, f"{row.budget:,}", *(f"{mean:.2f}" for mean in means))


def print_row(*cells: str) -> None:
    """Print one line of a Markdown table."""
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    every_row = {row.world: row for row in (*ROWS, DEEP_SEA)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["steps", "returns"])
    parser.add_argument("--worlds", nargs="+", choices=every_row, default=every_row)
    parser.add_argument("--keep", default="sample-efficiency-runs")
    arguments = parser.parse_args()
    show = print_steps if arguments.table == "steps" else print_returns
    show([every_row[world] for world in arguments.worlds], arguments.keep)
