"""What the names and the side files of a BIDS dataset say (https://bids.neuroimaging.io)."""

import re
from pathlib import Path

_ENTITY = r"(?:^|[/_]){}-([^\W_]+)(?=[_/ ]|$)"
_EVENTS = re.compile(r"sub-.*_(events|beh)")
_SIDE_FILE = re.compile(
    r".*\.json|(.*_)?(aslcontext|blood|channels|electrodes|motion|optodes)\.tsv"
)
_BESIDE_THE_DATA = ("code", "derivatives", "phenotype", "sourcedata", "stimuli")


def entity(key: str, name: str) -> str | None:
    """Return the value of an entity, such as the 01 of sub-01, in a name that has a subject."""
    found = re.findall(_ENTITY.format(key), name) if re.search(r"(^|/)sub-", name) else []
    return found[-1] if found else None


def is_events(path: Path) -> bool:
    """Return whether the file is named as one that holds a subject's behaviour."""
    return bool(_EVENTS.fullmatch(path.stem))


def kind(path: Path) -> str:
    """Return the suffix of a name, such as events."""
    return path.stem.rpartition("_")[2]


def run_name(path: Path) -> Path:
    """Return what is the same for two files that may be copies, in other formats or kinds."""
    return root_of(path) / path.stem.rpartition("_")[0] if is_events(path) else path.with_suffix("")


def root_of(path: Path) -> Path:
    """Return the folder that holds a file's subject's folder, or else the file's own."""
    subjects = [folder for folder in path.absolute().parents[:3] if folder.name.startswith("sub-")]
    return (subjects[0] if subjects else path).parent


def of_the_subjects(paths: list[Path], root: Path) -> list[Path]:
    """Return the paths below `root` that are not among a dataset's derivatives or the like."""
    roots = {root_of(path).absolute() for path in paths if entity("sub", path.stem)}
    roots |= {root.absolute()} if any(root.glob("sub-*")) else set()
    beside = {one / name for one in roots for name in _BESIDE_THE_DATA}
    beside = {folder for folder in beside if folder.is_dir()}
    return [path for path in paths if not any(map(path.absolute().is_relative_to, beside))]


def without_side_files(paths: list[Path]) -> list[Path]:
    """Return the paths but for those that describe a dataset's recordings, if it is one."""
    if not any(is_events(path) and path.suffix != ".json" for path in paths):
        return paths
    return [path for path in paths if not _SIDE_FILE.fullmatch(path.name)]


def table_of(what: str, path: Path) -> Path | None:
    """Return the table of "sessions" or of "scans" that covers a subject's file, if any."""
    root, subject = root_of(path), f"sub-{entity('sub', path.stem)}"
    session = f"ses-{entity('ses', path.stem)}"
    places = [root / subject / session / f"{subject}_{session}_{what}.tsv"]
    places += [folder / f"{subject}_{what}.tsv" for folder in (root / subject, root)]
    return next((one for one in (*places, root / f"{what}.tsv") if one.is_file()), None)
