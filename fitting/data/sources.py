"""Reading behaviour, whichever form it comes in."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from aifgym.episode_file import load_episodes
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError
from aifgym.fitting.data.choices import natural_order
from aifgym.fitting.data.sheets import TEXT_SUFFIXES, WORKBOOK_SUFFIXES, read_sheet
from aifgym.fitting.data.study import read_study
from aifgym.fitting.data.table import Table
from aifgym.fitting.data.trajectories import FORCE_COLUMNS, read_trajectories
from aifgym.fitting.data.trials import read_trials


def read_data(
    source: Any,
    outcomes: Any = None,
    *,
    subjects: Any = None,
    columns: Mapping[str, str] | None = None,
    missing: Sequence[Any] = (),
    arms: Sequence[Any] | None = None,
    carry_over: bool = False,
    decimal: str | None = None,
    sheet: str | None = None,
    world: Any = None,
) -> Episodes:
    """Read a table of trials or trajectories, the original study's files, or an episode file.

    Args:
        source: a file, a folder or list of files, or a DataFrame. With `outcomes`, the matrix of
            one-hot choices, and then `subjects` may be a file of ids.
        columns: the header that has each role, as in {"choice": "response"}.
        missing: choice codes, besides a blank, that mean a missed trial.
        arms: every arm's code, in the order of the outcome columns.
        carry_over: let learning go on from block to block.
        decimal: "." or ",", where a number such as 1,250 could be read either way.
        sheet: which sheet of a workbook.
        world: the point-mass environment that trajectories come from, if not the default.
    """
    files, missing = source_files(source), _listed(missing)
    arms = None if arms is None else _listed(arms)
    given = {"outcomes": outcomes is not None, "subjects": subjects is not None}
    given |= {"columns": bool(columns), "missing": bool(missing), "carry_over": carry_over}
    given |= {"arms": bool(arms), "several files": len(files) > 1}
    if isinstance(source, Episodes) or any(map(_is_episode_file, files)):
        _refuse_all_but([], given, "episodes")
        return source if isinstance(source, Episodes) else load_episodes(files[0])
    if outcomes is not None:
        _refuse_all_but(["outcomes", "subjects", "arms"], given, "one-hot choices")
        picks, shown = (read_sheet(file, sheet, decimal) for file in (files[0], outcomes))
        return read_study(picks, shown, None if subjects is None else read_sheet(subjects), arms)
    _refuse_all_but(given.keys() - {"subjects"}, given, "a trial table")
    sheets = [read_sheet(file, sheet, decimal) for file in files]
    table = Table.of(sheets, ("choice", *FORCE_COLUMNS), columns or {})
    if "choice" in table:
        return read_trials(table, missing, arms, carry_over)
    _refuse_all_but(["columns", "several files"], given, "trajectories")
    return read_trajectories(table, world)


def source_files(source: Any) -> list[Any]:
    """The files, or DataFrames, that `source` stands for."""
    files = []
    for one in source if isinstance(source, list | tuple) else [source]:
        if isinstance(one, str | os.PathLike) and Path(one).is_dir():
            # Editors leave lock and hidden files beside the ones that they have open.
            listed = sorted(Path(one).iterdir(), key=lambda file: natural_order(file.name))
            inside = (file for file in listed if file.name[0] not in ".~")
            files += [f for f in inside if f.suffix.lower() in TEXT_SUFFIXES + WORKBOOK_SUFFIXES]
        else:
            files.append(one)
    if not files:
        raise AifgymError(f"There is no CSV, TSV, text or Excel file in {source}.")
    paths = [Path(file).resolve() for file in files if isinstance(file, str | os.PathLike)]
    if len(set(paths)) < len(paths):
        raise AifgymError("A file is given twice, which would count its trials twice.")
    return files


def _is_episode_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".npz"


def _listed(codes: Any) -> list[Any]:
    if isinstance(codes, str):
        return codes.split(",")
    return list(codes) if hasattr(codes, "__iter__") else [codes]


def _refuse_all_but(usable: Collection[str], given: Mapping[str, bool], kind: str) -> None:
    for name, is_given in given.items():
        if is_given and name not in usable:
            raise AifgymError(f"{name} cannot be used with {kind}. Leave that out.")


as_episodes = read_data
