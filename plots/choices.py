"""Episodes of bandits and other discrete worlds."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from aifgym.episodes import MISSED, Episodes
from aifgym.errors import AifgymError
from aifgym.fitting.summary import arm_labels
from aifgym.plots.canvas import GREEN, RED, finish, panels, plain

_TERMS = ("utility", "state_gain", "novelty_a", "novelty_b")
_MOST_COUNTS_DRAWN = 8


def plot_bandit(episodes: Episodes, episode: int = 0) -> Figure:
    """Choices, the true probabilities, and each belief that has an entry an arm."""
    steps, labels = episodes.episode(episode), arm_labels(episodes)
    series = {}
    if "probabilities" in steps.infos:
        series["true win probability"] = steps.infos["probabilities"][1:]
    for name, values in steps.beliefs.items():
        if name == "counts":
            series |= {"counts of wins": values[:, 0], "counts of losses": values[:, 1]}
        elif name != "prediction_error" and (
            values.shape[1:] == (len(labels),) or name == "belief"
        ):
            series[name] = values
    figure, (first, *others) = panels(
        1 + len(series), 1 + (len(series) > 2), (7.0, 2.2), episodes.metadata.get("agent", "")
    )
    trials, made = np.arange(len(steps.actions)) + 1, steps.actions != MISSED
    for won, marker, colour in ((True, "o", GREEN), (False, "x", RED)):
        which = made & ((steps.rewards > 0) == won)
        first.plot(
            trials[which],
            steps.actions[which],
            marker,
            color=colour,
            ms=3,
            label="win" if won else "no win",
        )
    first.set_yticks(range(len(labels)), map(plain, labels))
    first.set_ylim(-0.5, len(labels) + 0.4)
    first.legend(ncols=2, fontsize="small", loc="upper right")
    first.set(title="choices", ylabel="arm")
    for axes, (name, values) in zip(others, series.items(), strict=True):
        by_arm = values.shape[1] == len(labels) and name != "belief"
        axes.plot(
            trials,
            values,
            lw=1,
            label=[plain(f"arm {a}") for a in labels] if by_arm and axes is others[0] else None,
        )
        finish(axes, "belief in each hidden state" if name == "belief" else name, "trial")
    return figure


def plot_discrete(episodes: Episodes, run: int = 0) -> Figure:
    """A run of the discrete agent: its belief in each factor, the terms of G, and its counts."""
    beliefs = episodes.select([run]).steps.beliefs
    if "policy_posterior" not in beliefs:
        raise AifgymError(
            "These episodes hold no beliefs of the discrete agent. Roll out with details=True."
        )
    names, joint = episodes.metadata["labels"], beliefs["belief"]
    counts = {name: x for name, x in beliefs.items() if name[:2] in ("a_", "b_", "d_")}
    factors, time = joint.ndim - 1, np.arange(len(joint)) + 1
    figure, axes = panels(factors + 1 + len(counts), 2, (5.5, 2.8))
    for factor, one in enumerate(axes[:factors]):
        marginal = joint.sum(tuple(f + 1 for f in range(factors) if f != factor))
        extent = (0.5, len(joint) + 0.5, marginal.shape[1] - 0.5, -0.5)
        image = one.imshow(
            marginal.T,
            cmap="Blues",
            vmin=0,
            vmax=1,
            aspect="auto",
            extent=extent,
            interpolation="nearest",
        )
        figure.colorbar(image, ax=one)
        described = names["states"][factor]
        if described["labels"]:
            one.set_yticks(range(marginal.shape[1]), map(plain, described["labels"]))
        finish(one, f"Belief in {described['name'] or f'factor {factor}'}", "move")
    for name in _TERMS:
        axes[factors].plot(
            time, (beliefs[name] * beliefs["policy_posterior"]).sum(1), marker=".", label=name
        )
    finish(axes[factors], "Terms of -G, averaged under Q(policy)", "move", "nats")
    for one, (name, values) in zip(axes[factors + 1 :], counts.items(), strict=True):
        _counts(one, name, time, values, names)
    for one in axes:
        one.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _counts(axes: Any, name: str, time: np.ndarray, values: np.ndarray, names: dict) -> None:
    letter, index = name[0], int(name[2:])
    own = names["outcomes" if letter == "a" else "states"][index]
    axis_names = {"a": [own, *names["states"]], "b": [own, own, {"labels": None}], "d": [own]}[
        letter
    ]
    growth = (values[-1] - values[0]).ravel()
    for flat in np.argsort(-growth)[:_MOST_COUNTS_DRAWN]:
        cell = np.unravel_index(flat, values.shape[1:])
        label = ", ".join(
            axis["labels"][i] if axis["labels"] else str(i)
            for axis, i in zip(axis_names, cell, strict=True)
        )
        axes.plot(time, values[(slice(None), *cell)], lw=1, label=plain(label))
    finish(axes, f"Fastest-growing counts of {letter}[{own['name'] or index}]", "move")
