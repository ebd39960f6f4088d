"""Figures, animations and reports. Plot functions return Matplotlib figures and need no display."""

from typing import TYPE_CHECKING

from aifgym.lazy import lazy_attributes

if TYPE_CHECKING:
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
else:
    __getattr__ = lazy_attributes(
        __name__,
        {
            "aifgym.plots.animation": ["animate"],
            "aifgym.plots.bandit": ["plot_bandit"],
            "aifgym.plots.canvas": ["save_figure"],
            "aifgym.plots.discrete": ["plot_discrete"],
            "aifgym.plots.episode": ["plot_episodes"],
            "aifgym.plots.fits": ["plot_comparison", "plot_parameters", "plot_predictive"],
            "aifgym.plots.point_mass": ["plot_point_mass"],
            "aifgym.plots.recovery": ["plot_confusion", "plot_recovery"],
            "aifgym.plots.report": ["write_report"],
            "aifgym.plots.tournament": ["plot_learning", "plot_scores"],
        },
    )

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
