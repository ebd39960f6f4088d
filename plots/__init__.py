"""Figures, animations and reports. Plot functions return Matplotlib figures and need no display."""

from aifgym.plots.animation import animate
from aifgym.plots.bandit import plot_bandit
from aifgym.plots.canvas import save_figure
from aifgym.plots.discrete import plot_discrete
from aifgym.plots.episode import plot_episodes
from aifgym.plots.fits import plot_comparison, plot_parameters, plot_predictive
from aifgym.plots.point_mass import plot_point_mass
from aifgym.plots.recovery import plot_confusion, plot_recovery
from aifgym.plots.report import write_report
from aifgym.plots.tournament import plot_learning, plot_scores

__all__ = [
    "animate",
    "plot_bandit",
    "plot_comparison",
    "plot_confusion",
    "plot_discrete",
    "plot_episodes",
    "plot_learning",
    "plot_parameters",
    "plot_point_mass",
    "plot_predictive",
    "plot_recovery",
    "plot_scores",
    "save_figure",
    "write_report",
]
