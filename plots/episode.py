"""The figure that suits a recording."""

from matplotlib.figure import Figure

from aifgym.agents.point_mass.base import is_point_mass
from aifgym.envs.outcomes import is_bandit
from aifgym.episodes import Episodes
from aifgym.plots.bandit import plot_bandit
from aifgym.plots.canvas import finish, panels
from aifgym.plots.discrete import plot_discrete
from aifgym.plots.exploration import plot_exploration, shows_exploration
from aifgym.plots.point_mass import plot_point_mass


def plot_episodes(episodes: Episodes) -> Figure:
    """Return the figure that suits the agent or the world, or else one of the returns.

    A point mass or a bandit shows its first episode, and the rest their first run.
    """
    if episodes.kept_steps is not None:
        if shows_exploration(episodes):
            return plot_exploration(episodes)
        if "policy_posterior" in episodes.steps.beliefs:
            return plot_discrete(episodes)
        if is_point_mass(episodes.task):
            return plot_point_mass(episodes)
        if is_bandit(episodes.task):
            return plot_bandit(episodes)
    figure, (axes,) = panels(1, size=(6.0, 3.5))
    returns = episodes.returns[episodes.runs == 0]
    axes.plot(range(1, len(returns) + 1), returns, marker=".")
    finish(axes, "Returns of the first run", "episode", "return")
    return figure
