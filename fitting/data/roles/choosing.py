"""Which of a study's files and sheets are its trials. None may be lost, and none doubled."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aifgym.errors import AifgymError, listing, option
from aifgym.fitting.data.files import bids
from aifgym.fitting.data.files.gathering import Gathered, task_of
from aifgym.fitting.data.files.sheet import EmptyError, File, NotATableError, Sheet
from aifgym.fitting.data.inspection import groups_in_brief, groups_of
from aifgym.fitting.data.problems import together
from aifgym.fitting.data.reading import Reading
from aifgym.fitting.data.roles.keys import header_keys, is_marker


class Chosen(NamedTuple):
    """The sheets that hold trials, and what became of the rest."""

    sheets: list[Sheet]
    passed_over: list[str]  # what is plainly no trials, each with the reason
    problems: list[AifgymError]  # about what may have been meant as trials


def choose(found: Gathered, reading: Reading) -> Chosen:
    """Return the sheets with a column of choices. If none has one, take the commonest kind."""
    keys = {sheet: header_keys(list(sheet.frame), reading.columns) for sheet in found.sheets}
    trials = [sheet for sheet in found.sheets if any(map(is_marker, keys[sheet]))]
    kinds = [] if trials else [list(group.sheets) for group in groups_of(found.sheets)]
    if not (trials := trials or max(kinds, key=len, default=[])):
        nothing = AifgymError("There are notes or participants, but there is no table of trials.")
        raise together([error for _, error in found.failed] or [nothing])
    paths, passed_over, problems = {x.file.path for x in trials}, list(found.passed_over), []
    for file, error in found.failed:
        is_table = not isinstance(error, NotATableError)
        if isinstance(error, EmptyError) or _is_aside(file, paths, is_table):
            passed_over.append(str(error))
        else:
            problems.append(error)
    others, chosen = [], set(trials)
    for sheet in (sheet for sheet in found.sheets if sheet not in chosen):
        if _is_aside(sheet.file, paths) or _ended_early(sheet, trials):
            passed_over.append(f"{sheet.name} has no column of choices.")
        else:
            others.append(sheet)
    if others:
        problem = f"{others[0].name} has no column choice, and is unlike {trials[0].name}"
        problems.append(_which(problem, [*trials, *others]))
    if doubt := _doubt(trials, keys, reading):
        raise together([doubt, *problems])
    return Chosen(trials, passed_over, problems)


def not_read(passed_over: Sequence[str]) -> str:
    """Return the words for what was passed over."""
    return f"Not read: {listing((text.rstrip('.') for text in passed_over), 5)}."


def _is_aside(file: File, trials: set[Path], is_table: bool = False) -> bool:
    """Whether a file that was found in a folder is among its notes, materials or other tasks."""
    if file.is_named or file.path in trials:
        return False
    if not {path.parent for path in trials}.isdisjoint(file.path.parent.parents):
        return True
    tasks = {bids.entity("task", path.stem) for path in trials}
    note_suffixes = {".txt", ".json"} - {path.suffix.lower() for path in trials}
    is_another_kind = bids.is_events(file.path) and (
        task_of(file) not in tasks or bids.kind(file.path) not in set(map(bids.kind, trials))
    )
    return not is_table and (is_another_kind or file.path.suffix.lower() in note_suffixes)


def _ended_early(sheet: Sheet, trials: Sequence[Sheet]) -> bool:
    """PsychoPy and jsPsych write no column for a screen that was never reached."""
    usual = sorted(trials, key=lambda one: len(one.frame))[len(trials) // 2].frame
    return set(sheet.frame) < set(usual) and len(sheet.frame) < len(usual) / 2 and not sheet.title


def _doubt(
    sheets: Sequence[Sheet], keys: dict[Sheet, list[str]], reading: Reading
) -> AifgymError | None:
    """The question to ask if these are the trials of several tasks, or copies of each other."""
    tasks = sorted(filter(None, {task_of(sheet.file) for sheet in sheets}))
    if len(tasks) > 1 and not reading.task:
        answers = " or ".join(option("task", task) for task in tasks)
        return AifgymError(
            f"The files are of the tasks {listing(tasks)}. Name one, with {answers}."
        )
    unnamed = [sheet.file.path for sheet in sheets if not sheet.file.is_named]
    folders, by_name = {path.parent for path in unnamed}, {bids.run_name(x): x for x in unnamed}
    for path in unnamed:
        if outer := next((one for one in path.parent.parents if one in folders), None):
            return AifgymError(
                f"There are trials both in {outer} and in {path.parent} inside it. Give "
                f"'{outer / f'*{path.suffix}'}' for the first alone, or "
                f"'{outer / '**' / f'*{path.suffix}'}' for all."
            )
        if (twin := by_name[bids.run_name(path)]) != path:
            return _which(f"{path} and {twin} may hold the same trials", sheets)
    first_with: dict[tuple[Path, str], Sheet] = {}
    for sheet in (x for x in sheets if x.title and "subject" in keys[x] and not reading.sheet):
        for subject in set(sheet.cells[:, keys[sheet].index("subject")]):
            if first_with.setdefault((sheet.file.path, subject), sheet) is not sheet:
                titles = [x.title for x in sheets if x.file.path == sheet.file.path]
                return AifgymError(
                    f"{sheet.file.path} has the sheets {listing(titles)}, and subject {subject} is "
                    f"in more than one. Name those to read, with {option('sheet')}."
                )
    return None


def _which(problem: str, sheets: Sequence[Sheet]) -> AifgymError:
    return AifgymError(f"{problem}. Give one of these:\n{groups_in_brief(sheets)}")
