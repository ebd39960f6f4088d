"""One self-contained HTML page for a fit or a recovery."""

import base64
import io
import platform
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.metadata import version
from typing import Any

import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import aifgym
from aifgym.agents import Model
from aifgym.episodes import Episodes
from aifgym.files import PathLike, replacing
from aifgym.fitting import Fit, PredictiveCheck, Recovery, summarise
from aifgym.plots.fits import plot_comparison, plot_parameters, plot_predictive
from aifgym.plots.recovery import plot_confusion, plot_recovery

MAX_ROWS = 1000
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222 }
body { max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2rem; border-bottom: 1px solid #ddd }
img { max-width: 100% }
.table { overflow: auto; max-height: 32rem; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .7rem; text-align: left; border-bottom: 1px solid #eee }
thead th { position: sticky; top: 0; background: #f4f4f4 }
"""


def write_report(
    result: Fit | Recovery,
    path: PathLike,
    check: PredictiveCheck | None = None,
    held_out: pd.DataFrame | None = None,
) -> dict[str, bytes]:
    """Write the page, and return its figures as PNG bytes by name."""
    sections, figures = (
        _fit(result, check, held_out) if isinstance(result, Fit) else _recovery(result)
    )
    images = {name: _png(figure) for name, figure in figures.items()}
    title = "Model fits" if isinstance(result, Fit) else "Parameter and model recovery"
    method = {"method": result.method} if isinstance(result, Fit) else {}
    sections = {"Data": [summarise(result.data)]} | sections
    sections |= {
        "Settings": [method | result.settings, _models(result.models, result.data)],
        "Versions": [_versions()],
    }
    body = "".join(
        f"<h2>{name}</h2>{''.join(_html(part, images) for part in parts)}"
        for name, parts in sections.items()
    )
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    page = (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>'
        f"<h1>{title}</h1>{body}</html>"
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return images


def _fit(
    fit: Fit, check: PredictiveCheck | None, held_out: pd.DataFrame | None
) -> tuple[dict[str, list], dict[str, Figure]]:
    figures = {"comparison": plot_comparison(fit), "parameters": plot_parameters(fit)}
    sections: dict[str, list] = {
        "Model comparison": ["comparison", fit.comparison(), fit.cautions()]
    }
    if held_out is not None:
        sections["Held-out choices"] = [
            held_out.drop(columns="subject").groupby("model", sort=False).sum().reset_index()
        ]
    sections["Parameters"] = ["parameters", *([] if fit.group is None else [fit.group])]
    if check is not None:
        figures["predictive"] = plot_predictive(check)
        sections["Predictive check"] = [
            "predictive",
            *([] if check.stay_rates is None else [check.stay_rates]),
        ]
    return sections | {f"Each subject's {fit.criterion}": [fit.by_subject().reset_index()]}, figures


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


def _html(part: Any, images: Mapping[str, bytes]) -> str:
    """A figure's name, a table, a mapping of facts, or a list of sentences."""
    if isinstance(part, str):
        encoded = base64.b64encode(images[part]).decode()
        return f'<img alt="{part} figure" src="data:image/png;base64,{encoded}">'
    if isinstance(part, pd.DataFrame):
        rows = "".join(_row("td", row) for row in part.head(MAX_ROWS).itertuples(index=False))
        note = f"<p>The first {MAX_ROWS:,} of {len(part):,} rows.</p>" * (len(part) > MAX_ROWS)
        head = f"<thead>{_row('th', part.columns)}</thead>"
        return f'<div class="table"><table>{head}{rows}</table></div>{note}'
    if isinstance(part, Mapping):
        return f"<table>{''.join(_row('td', pair) for pair in part.items())}</table>"
    return "".join(f"<p>{escape(sentence)}</p>" for sentence in part)


def _row(tag: str, cells: Iterable[Any]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(_text(cell))}</{tag}>' for cell in cells)}</tr>"


def _text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return "" if pd.isna(cell) else f"{cell:.1f}" if abs(cell) >= 100 else f"{cell:.3g}"


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    FigureCanvasAgg(figure).print_png(buffer)  # savefig would draw it twice
    return buffer.getvalue()


def _models(models: Sequence[Model], data: Episodes) -> pd.DataFrame:
    rows = []
    for model in models:
        parameters = model.parameters(data.task)
        free = (
            f"{name} [{parameters[name].low:g}, {parameters[name].high:g}]" for name in model.free
        )
        held = {
            n: model.tied.get(n, model.fixed.get(n, p.default))
            for n, p in parameters.items()
            if n not in model.free
        }
        rows.append(
            (
                model.name,
                model.agent.__name__,
                ", ".join(free),
                ", ".join(f"{k} = {_text(v)}" for k, v in (held | model.options).items()),
            )
        )
    return pd.DataFrame(rows, columns=["model", "agent", "free, with bounds", "held"])


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("jax", "numpy", "scipy", "pandas", "gymnasium")}
    return {"aifgym": aifgym.__version__, "Python": platform.python_version()} | libraries
