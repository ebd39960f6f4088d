"""A run of the discrete active-inference agent."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from aifgym.agents.discrete.inference import Terms, marginal
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError
from aifgym.plots.canvas import finish, legend_below, panels, plain

_MOST_COUNTS_DRAWN = 8


def plot_discrete(episodes: Episodes, run: int = 0) -> Figure:
    """A run of the discrete agent: its belief in each factor, the terms of G, and its counts."""
    beliefs = episodes.select([run]).steps.beliefs
    if "policy_posterior" not in beliefs:
        raise AifgymError(
            "These episodes hold no beliefs of the discrete agent. Roll out with details=True."
        )
    names = episodes.metadata["labels"]
    joint: Any = beliefs["belief"]
    counts = {name: x for name, x in beliefs.items() if name[:2] in ("a_", "b_", "d_")}
    factors, time = joint.ndim - 1, np.arange(len(joint)) + 1
    figure, axes = panels(factors + 1 + len(counts), 2, (5.5, 3.2))
    for factor, one in enumerate(axes[:factors]):
        _marginal(one, marginal(joint, factor, factors), factor, names["states"][factor])
    for name in Terms._fields:
        averaged = (beliefs[name] * beliefs["policy_posterior"]).sum(1)
        axes[factors].plot(time, averaged, marker=".", label=name)
    finish(axes[factors], "Terms of -G, averaged under Q(policy)", "move", "nats")
    for one, (name, values) in zip(axes[factors + 1 :], counts.items(), strict=True):
        _counts(one, name, time, values, names)
    for one in axes[factors:]:
        legend_below(one, columns=2)
    for one in axes:
        one.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _marginal(axes: Any, belief: Any, factor: int, described: dict) -> None:
    moves, states = belief.shape
    style = {"cmap": "Blues", "vmin": 0, "vmax": 1, "aspect": "auto", "interpolation": "nearest"}
    image = axes.imshow(belief.T, extent=(0.5, moves + 0.5, states - 0.5, -0.5), **style)
    axes.figure.colorbar(image, ax=axes)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    if described["labels"]:
        axes.set_yticks(range(states), map(plain, described["labels"]))
    finish(axes, f"Belief in {described['name'] or f'factor {factor}'}", "move")


def _counts(axes: Any, name: str, time: np.ndarray, values: np.ndarray, names: dict) -> None:
    letter, index = name[0], int(name[2:])
    own = names["outcomes" if letter == "a" else "states"][index]
    described = {"a": [own, *names["states"]], "b": [own, own, {"labels": None}], "d": [own]}
    growth = (values[-1] - values[0]).ravel()
    for flat in np.argsort(-growth)[:_MOST_COUNTS_DRAWN]:
        cell = np.unravel_index(flat, values.shape[1:])
        label = ", ".join(
            axis["labels"][i] if axis["labels"] else str(i)
            for axis, i in zip(described[letter], cell, strict=True)
        )
        axes.plot(time, values[:, *cell], lw=1, label=plain(label))
    finish(axes, f"Fastest-growing counts of {letter}[{own['name'] or index}]", "move")
