"""Figures of parameter and model recovery."""

import numpy as np
from matplotlib.figure import Figure

from aifgym.fitting import Recovery
from aifgym.plots.canvas import BLACK, BLUE, finish, panels, plain


def plot_recovery(recovery: Recovery) -> Figure:
    """Return recovered against true values, for each free parameter of each generating model."""
    summary, models = recovery.parameters(), {model.name: model for model in recovery.generating}
    figure, axes = panels(max(len(summary), 1), 5, (2.7, 2.8))
    for one, (name, parameter, correlation, *_) in zip(axes, summary.to_numpy(), strict=False):
        own = recovery.own_fits(models[name])
        true = own[f"true_{parameter}"]
        opacity = min(0.8, 8 / len(own) ** 0.5)
        one.plot(true, own[parameter], ".", color=BLUE, ms=4, alpha=opacity, mew=0)
        one.plot(*[[true.min(), true.max()]] * 2, color=BLACK, lw=0.8)
        finish(one, f"{name}: {parameter}\nr = {correlation:.2f}", "true", "recovered")
    return figure


def plot_confusion(recovery: Recovery) -> Figure:
    """Return the confusion and the inversion matrix of the models, side by side."""
    matrices = {
        "P(best | generating)": recovery.confusion(),
        "P(generating | best)": recovery.inversion(),
    }
    size = (2.2 + 0.5 * len(recovery.models), 1.8 + 0.4 * len(recovery.generating))
    figure, axes = panels(2, 2, size)
    for one, (title, matrix) in zip(axes, matrices.items(), strict=True):
        one.imshow(matrix, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), share in np.ndenumerate(matrix.to_numpy()):
            text = "" if np.isnan(share) else f"{share:.2f}"
            colour = "white" if share > 0.6 else BLACK
            one.text(column, row, text, ha="center", va="center", color=colour)
        one.set_xticks(range(matrix.shape[1]), map(plain, matrix.columns), rotation=30, ha="right")
        one.set_yticks(range(matrix.shape[0]), map(plain, matrix.index))
        finish(one, title, "best-fitting model", "generating model")
    return figure
