"""One self-contained HTML page for a fit or a recovery."""

import io
import platform
from importlib.metadata import version
from typing import NamedTuple

import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import aifgym
from aifgym.agents import Model
from aifgym.episodes import Episodes
from aifgym.files import PathLike, replacing
from aifgym.fitting import Fit, PredictiveCheck, Recovery, summarise
from aifgym.fitting.effects.slopes import SLOPE_PRIOR
from aifgym.fitting.held_out import summed_by_model
from aifgym.fitting.methods import METHODS
from aifgym.fitting.methods.pooling.group import GROUP_PRIORS
from aifgym.plots.fits import plot_comparison, plot_effects, plot_parameters
from aifgym.plots.page import cell_text, page
from aifgym.plots.predictive import plot_predictive
from aifgym.plots.recovery import plot_confusion, plot_recovery

_DOTS_AN_INCH = 150


class Drawn(NamedTuple):
    """A figure, and the PNG of it that is in a report."""

    figure: Figure
    png: bytes


def write_report(
    result: Fit | Recovery,
    path: PathLike,
    check: PredictiveCheck | None = None,
    held_out: pd.DataFrame | None = None,
) -> dict[str, Drawn]:
    """Write the page, and return its figures by name."""
    if isinstance(result, Fit):
        title, settings = "Model fits", {"method": result.method} | result.settings
        sections, figures = _fit(result, check, held_out)
    else:
        title, settings = "Parameter and model recovery", result.settings
        sections, figures = _recovery(result)
    images = {name: _png(figure) for name, figure in figures.items()}
    models = pd.DataFrame([_described(model, result.data) for model in result.models])
    sections = {"Data": [summarise(result.data)]} | sections
    sections |= {"Settings": [settings, models], "Versions": [_versions()]}
    with replacing(path) as temporary:
        temporary.write_text(page(title, sections, images), encoding="utf-8")
    return {name: Drawn(figure, images[name]) for name, figure in figures.items()}


def _fit(
    fit: Fit, check: PredictiveCheck | None, held_out: pd.DataFrame | None
) -> tuple[dict[str, list], dict[str, Figure]]:
    figures = {"comparison": plot_comparison(fit), "parameters": plot_parameters(fit)}
    sections: dict[str, list] = {"Model comparison": ["comparison", fit.comparison()]}
    if cautions := fit.cautions():
        sections["Cautions"] = [cautions]
    if held_out is not None:
        sections["Held-out choices"] = [summed_by_model(held_out)]
    sections["Parameters"] = ["parameters", fit.group]
    if fit.effects is not None:
        figures["effects"] = plot_effects(fit)
        sections["Effects, on the unbounded scale"] = ["effects", fit.effects, fit.contrasts]
    if fit.by_group is not None:
        sections["Groups and conditions, on each parameter's own scale"] = [fit.by_group]
    if fit.reliability is not None:
        sections["Reliability"] = [fit.reliability]
    if check is not None:
        figures["predictive"] = plot_predictive(check)
        sections["Predictive check"] = ["predictive", *check.tables().values()]
    sections[f"Each subject's {fit.criterion}"] = [fit.by_subject().reset_index()]
    if METHODS[fit.method].uses_priors:
        sections["Priors"] = [_priors(fit), None if fit.group is None else GROUP_PRIORS]
    return sections, figures


def _priors(fit: Fit) -> pd.DataFrame:
    rows = []
    for model in fit.models:
        parameters = model.parameters(fit.data.task)
        for name in fit.axes[model.name]:
            prior = parameters[name].prior_text if name in parameters else SLOPE_PRIOR
            rows.append({"model": model.name, "parameter": name, "prior": prior})
    return pd.DataFrame(rows)


def _recovery(recovery: Recovery) -> tuple[dict[str, list], dict[str, Figure]]:
    failed = int((~recovery.table["converged"]).sum())
    sections: dict[str, list] = {
        "Parameter recovery": [
            "recovery",
            recovery.parameters(),
            [f"{failed} of {len(recovery.table):,} fits did not converge."],
        ],
        "Trade-offs between parameters": [recovery.trade_offs()],
        "Model recovery": [
            "confusion",
            ["Confusion: P(best | generating)"],
            recovery.confusion().reset_index(),
            ["Inversion: P(generating | best)"],
            recovery.inversion().reset_index(),
        ],
    }
    return sections, {"recovery": plot_recovery(recovery), "confusion": plot_confusion(recovery)}


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.set_dpi(_DOTS_AN_INCH)
    # savefig would draw twice.
    FigureCanvasAgg(figure).print_png(buffer, pil_kwargs={"compress_level": 2})
    return buffer.getvalue()


def _described(model: Model, data: Episodes) -> dict[str, str]:
    free, held = [], {}
    for name, parameter in model.parameters(data.task).items():
        if name in model.free:
            free.append(f"{name} [{parameter.low:g}, {parameter.high:g}]")
        else:
            held[name] = model.tied.get(name, model.fixed.get(name, parameter.default))
    return {
        "model": model.name,
        "agent": model.agent.__name__,
        "free, with bounds": ", ".join(free),
        "held": ", ".join(f"{k} = {cell_text(v)}" for k, v in (held | model.options).items()),
    }


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("jax", "numpy", "scipy", "pandas", "gymnasium")}
    return {"aifgym": aifgym.__version__, "Python": platform.python_version()} | libraries
