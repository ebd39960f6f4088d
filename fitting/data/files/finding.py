"""From a folder or a pattern to its files, and from files back to a pattern."""

import glob
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from aifgym.errors import AifgymError, listing
from aifgym.fitting.data.cells import natural_order
from aifgym.fitting.data.files import bids
from aifgym.fitting.data.files.formats import TABLE_SUFFIXES
from aifgym.fitting.data.files.sheet import File, TableSource

NOTES = re.compile(r"read.?me|changes|licen[cs]e|notes|(sub-.*_)?(scans|sessions)", re.I)
"""The names of files and sheets that hold no trials."""
_WILDCARD = re.compile(r"[*?[]")


def find_files(source: TableSource | Sequence[TableSource]) -> list[File]:
    """Return the files or DataFrames that a file, folder, pattern or list of them stands for."""
    sources = source if isinstance(source, list | tuple) else [source]
    found = [file for one in sources for file in _files_of(one)]
    if not found:
        raise AifgymError(f"There is no CSV, Excel, JSON or Parquet file in {listing(sources)}.")
    saved = [file for file in found if isinstance(file.source, str | os.PathLike)]
    # A link is not followed to its file, as git-annex keeps equal files as links to one.
    if len({file.path.parent.resolve() / file.path.name for file in saved}) < len(saved):
        raise AifgymError("A file is given twice, which would count its trials twice.")
    if any(is_participants(file.path) for file in saved):
        return found
    folders = {bids.root_of(file.path) for file in saved if bids.is_events(file.path)}
    folders |= {_split(one)[0] for one in sources if _is_pattern(one)}
    beside = [path for folder in sorted(folders) for path in folder.glob("[Pp]articipants.*")]
    return found + [File(path, is_named=False) for path in beside if is_participants(path)]


def is_participants(path: Path) -> bool:
    """Return whether the file is named as a table of subjects. BIDS's JSON only describes it."""
    is_table = path.suffix.lower() in TABLE_SUFFIXES and path.suffix != ".json"
    return path.stem.casefold() == "participants" and is_table


def _is_pattern(source: TableSource) -> bool:
    is_path = isinstance(source, str | os.PathLike)
    return is_path and bool(_WILDCARD.search(str(source))) and not Path(source).exists()


def _split(pattern: TableSource) -> tuple[Path, str]:
    """A pattern's folder, up to the part with its first wildcard, and the rest."""
    path = Path(str(pattern))
    folder = next(x for x in path.parents if not _WILDCARD.search(str(x)) or x.is_dir())
    return folder, str(path.relative_to(folder))


def _files_of(source: TableSource) -> list[File]:
    if is_named := _is_pattern(source):
        root, pattern = _split(source)
        paths = [path for path in _visible(root, pattern) if not path.is_dir()]
    elif isinstance(source, str | os.PathLike) and (root := Path(source)).is_dir():
        paths = bids.without_side_files(_in_folder(root))
    else:
        return [File(source)]
    paths = bids.of_the_subjects(paths, root) or paths
    return [File(path, path.parent.relative_to(root).parts, is_named) for path in paths]


def _visible(folder: Path, pattern: str) -> list[Path]:
    """Editors leave lock and hidden files beside the ones that they have open."""
    paths = (path for path in folder.glob(pattern) if path.name[0] not in ".~")
    return sorted(paths, key=lambda path: natural_order(str(path)))


def _in_folder(folder: Path) -> list[Path]:
    found = []
    for path in _visible(folder, "*"):
        if not path.is_dir():
            if path.suffix.lower() in TABLE_SUFFIXES and not NOTES.fullmatch(path.stem):
                found.append(path)
        elif not folder.resolve().is_relative_to(path.resolve()):  # a link that leads back
            found += _in_folder(path)
    return found


def source_for(paths: Sequence[Path]) -> list[str]:
    """Return a pattern that finds exactly these files, or else their paths."""
    if len(paths) > 1 and len({path.is_absolute() for path in paths}) == 1:
        root = Path(os.path.commonpath(paths))
        below = "**" if any(path.parent != root for path in paths) else ""
        names = [path.name for path in paths]
        shared, start = _shared_parts(names), os.path.commonprefix(names)  # noqa: RUF071
        next_signs = "".join(sorted({name[len(start) :][:1] for name in names}))
        narrower = f"{glob.escape(start)}[{next_signs}]*{shared.rpartition('*')[2]}"
        folders = sorted({path.parent.name for path in paths})
        patterns = [Path(below, shared), Path(below, narrower)]
        patterns += [Path(below, _shared_parts(folders), shared), Path("*", shared), Path(shared)]
        for pattern in (root / pattern for pattern in patterns):
            found = (file.path for file in _files_of(pattern) if not is_participants(file.path))
            if set(found) == set(paths):
                return [str(pattern)]
    return list(map(str, paths))


def _shared_parts(names: Sequence[str]) -> str:
    """The words that all the names have, in order, with a star wherever they differ."""
    pattern = ""
    for word in map(glob.escape, re.findall(r"[^\W\d_]+|\d+|.", names[0])):
        for longer in (pattern + word, f"{pattern.rstrip('*')}*{word}"):
            is_number = word.isdecimal() and len(set(names)) > 1  # these match by accident
            if not is_number and all(fnmatchcase(name, f"{longer}*") for name in names):
                pattern = longer
                break
    return pattern if all(fnmatchcase(name, pattern) for name in names) else f"{pattern}*"
