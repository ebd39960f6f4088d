"""Sections of figures, tables and sentences as one self-contained HTML page."""

import base64
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

import pandas as pd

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
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page(title: str, sections: Mapping[str, list], images: Mapping[str, bytes]) -> str:
    body = "".join(
        f"<h2>{escape(name)}</h2>{''.join(_html(part, images) for part in parts)}"
        for name, parts in sections.items()
    )
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>'
        f"<h1>{title}</h1>{body}</html>"
    )


def _html(part: Any, images: Mapping[str, bytes]) -> str:
    """A figure's name, a table, a mapping of facts, a list of sentences, or nothing."""
    if part is None:
        return ""
    if isinstance(part, str):
        encoded = base64.b64encode(images[part]).decode()
        return f'<img alt="{part} figure" src="data:image/png;base64,{encoded}">'
    if isinstance(part, pd.DataFrame):
        rows = "".join(_row("td", row) for row in part.head(MAX_ROWS).itertuples(index=False))
        note = (
            f"<p>The first {MAX_ROWS:,} of {len(part):,} rows.</p>" if len(part) > MAX_ROWS else ""
        )
        head = f"<thead>{_row('th', part.columns)}</thead>"
        return f'<div class="table"><table>{head}{rows}</table></div>{note}'
    if isinstance(part, Mapping):
        return f"<table>{''.join(_row('td', pair) for pair in part.items())}</table>"
    return "".join(f"<p>{escape(sentence)}</p>" for sentence in part)


def _row(tag: str, cells: Iterable[Any]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell_text(cell))}</{tag}>' for cell in cells)}</tr>"


def cell_text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return "" if pd.isna(cell) else f"{cell:.1f}" if abs(cell) >= 100 else f"{cell:.3g}"
