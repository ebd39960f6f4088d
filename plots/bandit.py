"""An episode of a bandit."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aifgym.agents.bandit.wins import is_one_sided
from aifgym.episodes import MISSED, Episodes, Steps
from aifgym.plots.canvas import GREEN, RED, finish, panels, plain

_HIDDEN_STATES = "belief in each hidden state"
_TRUTHS = {"probabilities": "true win probability", "means": "true mean outcome"}
_UNITS = {"q": "value (reward)", "mean": "mean (reward)", "G": "G", "novelty": "novelty (nats)"}
_UNITS |= {"state_gain": "state gain (nats)", "utility": "P(win)", _HIDDEN_STATES: "probability"}


def plot_bandit(episodes: Episodes, episode: int = 0) -> Figure:
    """Return one episode's choices, the true schedule, and each belief that has an entry an arm.

    For the two-step task, return the stay probabilities of all the runs.
    """
    is_two_step = episodes.task.facts.get("decisions_per_trial") == 2
    if is_two_step and "state" in episodes.steps.observations:
        from aifgym.plots.two_step import plot_stay_probabilities

        return plot_stay_probabilities(episodes)
    steps, labels = episodes.episode(episode), episodes.arm_labels
    series, title = _by_arm(steps, len(labels)), episodes.metadata.get("agent", "")
    if steps.beliefs.get("belief", np.zeros(0)).ndim == 2:
        series[_HIDDEN_STATES] = steps.beliefs["belief"]
    figure, (first, *others) = panels(1 + len(series), 1 + (len(series) > 2), (7.0, 2.5), title)
    trials = np.arange(len(steps.actions)) + 1
    _choices(first, trials, steps, labels)
    for axes, (name, values) in zip(others, series.items(), strict=True):
        has_legend = axes is others[0] and name != _HIDDEN_STATES
        legend = [plain(f"arm {label}") for label in labels] if has_legend else None
        axes.plot(trials, values, lw=1, label=legend)
        finish(axes, name, "trial", _UNITS.get(name, name.split()[-1]))
    return figure


def _by_arm(steps: Steps, arms: int) -> dict[str, np.ndarray]:
    truths = {title: steps.infos[key][1:] for key, title in _TRUTHS.items() if key in steps.infos}
    series = {title: values for title, values in truths.items() if values.shape[1:] == (arms,)}
    for name, values in steps.beliefs.items():
        if name == "counts" and values.shape[1:] == (2, arms):
            series |= {"counts of wins": values[:, 0], "counts of losses": values[:, 1]}
        elif name not in ("prediction_error", "belief") and values.shape[1:] == (arms,):
            series[name] = values
    return series


def _choices(axes: Axes, trials: np.ndarray, steps: Steps, labels: list[str]) -> None:
    made, line, names = steps.actions != MISSED, 0.0, ("win", "no win")
    low, high = steps.rewards[made].min(initial=np.inf), steps.rewards[made].max(initial=-np.inf)
    if is_one_sided(low, high):
        line = (low + high) / 2
        names = (f"above {line:.3g}", "not above")
    won = steps.rewards > line
    for which, marker, colour, label in zip((won, ~won), "ox", (GREEN, RED), names, strict=True):
        points = trials[made & which], steps.actions[made & which]
        axes.plot(*points, marker, color=colour, ms=3, label=label)
    axes.set_yticks(range(len(labels)), map(plain, labels))
    axes.set_ylim(-0.5, len(labels) - 0.5)
    finish(axes, "choices", "trial", "arm")
