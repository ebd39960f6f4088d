"""Sections of figures, tables and sentences as one self-contained HTML page."""

import base64
from collections.abc import Mapping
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
    """Return the page. Each section is a list of parts, and `images` are PNGs by name."""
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
        more = f"<p>The first {MAX_ROWS:,} of {len(part):,} rows.</p>" * (len(part) > MAX_ROWS)
        return f'<div class="table">{_table(part.head(MAX_ROWS), header=True)}</div>{more}'
    if isinstance(part, Mapping):
        return _table(pd.DataFrame(list(part.items()), dtype=object), header=False)
    return "".join(f"<p>{escape(sentence)}</p>" for sentence in part)


def _table(table: pd.DataFrame, header: bool) -> str:
    return table.map(cell_text).to_html(index=False, header=header, border=0, justify="left")


def cell_text(cell: object) -> str:
    """Return a cell as it is shown, with a number rounded for reading."""
    if not isinstance(cell, float):
        return str(cell)
    return "" if pd.isna(cell) else f"{cell:.1f}" if abs(cell) >= 100 else f"{cell:.3g}"
