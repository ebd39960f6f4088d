"""The order in which a BIDS subject's files were recorded, and the columns of their sessions."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from aifgym.fitting.data.cells import natural_order
from aifgym.fitting.data.files import bids
from aifgym.fitting.data.files.formats import read_sheet
from aifgym.fitting.data.files.sheet import NotATableError, Sheet, with_header

_Rows = list[dict[str, str]]


def in_order_of_time(sheets: Sequence[Sheet]) -> list[Sheet]:
    """Return each subject's sheets by their dates, or else by their sessions and their runs."""
    rows_of, by_subject = cache(_rows_of), dict[object, list[tuple]]()
    for index, sheet in enumerate(sheets):
        subject, session, run = (bids.entity(x, sheet.label) or "" for x in ("sub", "ses", "run"))
        path, date, row = sheet.file.path, "", 0
        if subject:
            sessions = _by_session(rows_of(bids.table_of("sessions", path)), subject)
            row, own = [*sessions, session].index(session), sessions.get(session, {})
            scans = rows_of(bids.table_of("scans", path))
            scans.sort(key=lambda scan: bids.run_name(path).name not in scan.get("filename", ""))
            dates = (one.get("acq_time", "") for one in (*scans[:1], own))
            date, sheet = next((x for x in dates if x[:1].isdigit()), ""), sheet.with_constants(own)
        entry = date, row, natural_order(session), natural_order(run), index, sheet
        by_subject.setdefault(subject or index, []).append(entry)
    ordered = []
    for entries in by_subject.values():
        # Dates are in ISO's form, which sorts as text.
        first = 0 if all(entry[0] for entry in entries) else 1
        ordered += [entry[-1] for entry in sorted(entry[first:] for entry in entries)]
    return ordered


def _rows_of(path: Path | None) -> _Rows:
    with suppress(NotATableError):
        if path is not None:
            return with_header(read_sheet(path), lambda _: True).frame.to_dict("records")
    return []


def _by_session(rows: _Rows, subject: str) -> dict[str, dict[str, str]]:
    own = (row for row in rows if row.get("participant_id") in (None, f"sub-{subject}"))
    return {
        row.get("session_id", "").removeprefix("ses-"): {
            name: text for name, text in row.items() if name not in ("session_id", "participant_id")
        }
        for row in own
    }
