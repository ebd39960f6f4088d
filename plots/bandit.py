"""An episode of a bandit."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from aifgym.episodes import MISSED, Episodes, Steps
from aifgym.plots.canvas import GREEN, RED, finish, panels, plain

_HIDDEN_STATES = "belief in each hidden state"


def plot_bandit(episodes: Episodes, episode: int = 0) -> Figure:
    """Choices, the true probabilities, and each belief that has an entry an arm."""
    steps, labels = episodes.episode(episode), episodes.arm_labels
    series, title = _by_arm(steps, len(labels)), episodes.metadata.get("agent", "")
    if steps.beliefs.get("belief", np.zeros(0)).ndim == 2:
        series[_HIDDEN_STATES] = steps.beliefs["belief"]
    figure, (first, *others) = panels(1 + len(series), 1 + (len(series) > 2), (7.0, 2.2), title)
    trials = np.arange(len(steps.actions)) + 1
    _choices(first, trials, steps, labels)
    for axes, (name, values) in zip(others, series.items(), strict=True):
        has_legend = axes is others[0] and name != _HIDDEN_STATES
        legend = [plain(f"arm {label}") for label in labels] if has_legend else None
        axes.plot(trials, values, lw=1, label=legend)
        finish(axes, name, "trial")
    return figure


def _by_arm(steps: Steps, arms: int) -> dict[str, np.ndarray]:
    series = {}
    if "probabilities" in steps.infos:
        series["true win probability"] = steps.infos["probabilities"][1:]
    for name, values in steps.beliefs.items():
        if name == "counts" and values.shape[1:] == (2, arms):
            series |= {"counts of wins": values[:, 0], "counts of losses": values[:, 1]}
        elif name not in ("prediction_error", "belief") and values.shape[1:] == (arms,):
            series[name] = values
    return series


def _choices(axes: Any, trials: np.ndarray, steps: Steps, labels: list[str]) -> None:
    made, won = steps.actions != MISSED, steps.rewards > 0
    for which, marker, colour, label in ((won, "o", GREEN, "win"), (~won, "x", RED, "no win")):
        points = trials[made & which], steps.actions[made & which]
        axes.plot(*points, marker, color=colour, ms=3, label=label)
    axes.set_yticks(range(len(labels)), map(plain, labels))
    axes.set(title="choices", ylabel="arm", ylim=(-0.5, len(labels) + 0.4))
    axes.legend(ncols=2, fontsize="small", loc="upper right")
