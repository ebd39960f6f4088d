"""`aifgym demo`: a tour of the library on simulated data."""

from pathlib import Path

import click

from aifgym.scripts import options as shared
from aifgym.scripts.fit import show_results, write_results
from aifgym.scripts.results_folder import results_folder

_POINT_MASS_RUNS = (
    ("PointMass1D", "deterministic"),
    ("PointMass2D", "deterministic"),
    ("PointMass1D", "gaussian"),
    ("PointMass2D", "gaussian"),
    ("PointMass1D", "efe"),
    ("PointMass2D", "efe"),
    ("PointMass1D", "efe-full"),
    ("Waypoints2D", "efe-full"),
)


@click.command("demo")
@click.option("--out", default="aifgym-demo", type=shared.FOLDER)
def command(out: Path) -> None:
    """Tour the library on simulated data, and write its figures."""
    with results_folder(out, "demo") as folder:
        for part in (_any_world, _point_mass, _discrete, _bandit):
            part(folder)
    click.echo(f"\nThe figures are in {out}. Start with {out / 'fit' / 'report.html'}")


def _any_world(out: Path) -> None:
    from aifgym import plots, rollout

    click.echo("Gymnasium's Taxi, learned from nothing. The best mean return is 7.93.")
    for agent in ("efe-tabular", "q-learning"):
        played = rollout("Taxi-v4", agent, episodes=200, details=agent == "efe-tabular")
        last, steps = played.returns[-50:].mean(), played.lengths.sum()
        click.echo(f"  {agent:>13}: {last:.2f} in the last 50 of 200 episodes ({steps:,} steps)")
        if played.steps.beliefs:
            plots.save_figure(plots.plot_episodes(played), out / f"Taxi-{agent}.png")


def _point_mass(out: Path) -> None:
    from aifgym import plots, rollout, rollouts

    best = rollouts.best_return("PointMass1D-v0")
    click.echo(f"\nA point mass whose friction changes. The best 1D return is {best:.2f}.")
    for world, agent in _POINT_MASS_RUNS:
        played = rollout(f"{world}-v0", agent)
        click.echo(f"  {agent:>13} in {world}: return {played.returns[0]:.2f}")
        plots.save_figure(plots.plot_episodes(played), out / f"{world}-{agent}.png")
        if (world, agent) == ("PointMass2D", "gaussian"):
            plots.animate(played, out / f"{world}-{agent}.gif")


def _discrete(out: Path) -> None:
    import numpy as np

    from aifgym import agents, plots, rollout
    from aifgym.envs.tmaze import CUE

    click.echo("\nThe novelty of Smith, Friston & Whyte's example, as the counts grow")
    for scale in (1, 10, 100):
        a, s = scale * np.array([[0.25, 1.0], [0.75, 1.0]]), [0.9, 0.1]
        novelty, gain = agents.novelty(a, s), agents.information_gain(a, s)
        click.echo(f"  counts x {scale:>3}: novelty {novelty:.5f}, exact gain {gain:.5f}")
    played = rollout("TMaze-v0", "discrete", episodes=10)
    cued = (played.steps.actions[::2] == CUE).sum()
    click.echo(
        f"\nIn the T-maze, the discrete agent goes to the cue first in {cued} of 10 episodes."
    )
    plots.save_figure(plots.plot_episodes(played), out / "TMaze-discrete.png")


def _bandit(out: Path) -> None:
    import numpy as np

    from aifgym import fit, fitting, plots, rollout
    from aifgym.files import write_table

    played = rollout("CounterfactualBandit-v0", "switching")
    plots.save_figure(plots.plot_episodes(played), out / "Bandit-switching.png")
    click.echo(
        "\nForty subjects simulated from m2a on the counterfactual bandit, and eight models fitted"
    )
    alpha, tau, gamma = np.random.default_rng(0).uniform([0.15, 4, 0.1], [0.6, 10, 0.7], (40, 3)).T
    subjects = rollout("CounterfactualBandit-v0", "m2a", runs=40, alpha=alpha, tau=tau, gamma=gamma)
    write_table(fitting.trial_table(subjects), out / "trials.csv")
    fitted = fit(None, subjects)
    write_results(fitted, out / "fit", fitting.predictive_check(fitted))
    show_results(fitted)
