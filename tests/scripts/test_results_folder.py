import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from aifgym import AifgymError
from aifgym.scripts.results_folder import results_folder


def write(out, command="fit", **files):
    with results_folder(out, command) as folder:
        for name, text in files.items():
            (folder / name.replace("_dot_", ".")).write_text(text)


def contents(out):
    files = (path for path in out.rglob("*") if path.is_file() and path.name[0] != ".")
    return {path.relative_to(out).as_posix(): path.read_text() for path in files}


def test_a_rerun_removes_our_old_files_and_no_one_elses(tmp_path):
    write(tmp_path, fits="1", check="1", edited="1")
    for name in ("notes", "edited", "report"):
        (tmp_path / name).write_text("mine")
    (tmp_path / "fits").chmod(0o600)
    write(tmp_path, fits="2", report="2")
    mine = dict.fromkeys(["notes", "kept-1/edited", "kept-1/report"], "mine")
    assert contents(tmp_path) == mine | {"fits": "2", "report": "2"}
    assert (tmp_path / "fits").stat().st_mode & 0o777 == 0o600


def test_results_from_before_there_was_a_list_are_set_aside_together(tmp_path):
    earlier = ("fits.csv", "report.html", "held_out.csv")
    for name in earlier:
        (tmp_path / name).write_text("1")
    write(tmp_path, fits_dot_csv="2", report_dot_html="2")
    kept = {f"kept-1/{name}": "1" for name in earlier}
    assert contents(tmp_path) == kept | {"fits.csv": "2", "report.html": "2"}


@pytest.mark.parametrize("failing_move", range(6))
def test_a_failure_at_any_point_leaves_the_earlier_results(failing_move, tmp_path, monkeypatch):
    write(tmp_path, fits="1", check="1")
    moves, rename = iter(range(99)), Path.rename

    def unreliable(source, target):
        if next(moves) == failing_move:
            raise KeyboardInterrupt
        rename(source, target)

    monkeypatch.setattr(Path, "rename", unreliable)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, fits="2", report="2")
    assert contents(tmp_path) == {"fits": "1", "check": "1"}
    write(tmp_path, fits="3")
    assert contents(tmp_path) == {"fits": "3"}


def test_a_failed_first_run_leaves_no_folder(tmp_path):
    with pytest.raises(ZeroDivisionError), results_folder(tmp_path / "out", "fit") as folder:
        (folder / "fits").write_text(str(1 / 0))
    assert not list(tmp_path.iterdir())


def test_another_command_is_refused_at_the_same_time_and_afterwards(tmp_path):
    with results_folder(tmp_path, "fit") as folder:
        (folder / "report").write_text("1")
        with pytest.raises(AifgymError, match="Another command is writing"):
            write(tmp_path, report="2")
    with pytest.raises(AifgymError, match="results of `aifgym fit`"):
        write(tmp_path, "recover", report="2")
    assert contents(tmp_path) == {"report": "1"}


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_a_file_system_without_flock_is_still_locked(tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", unsupported)
    with results_folder(tmp_path, "fit"), pytest.raises(AifgymError, match="Another command"):
        write(tmp_path, fits="1")
    write(tmp_path, fits="2")
    assert contents(tmp_path) == {"fits": "2"}


def test_a_damaged_cache_is_mended_in_silence(tmp_path):
    def run():
        command = [sys.executable, "-m", "aifgym.scripts", "run", "TMaze-v0", "random"]
        variables = {name: x for name, x in os.environ.items() if "CACHE" not in name}
        variables["XDG_CACHE_HOME"] = str(tmp_path)
        return subprocess.run(command, env=variables, capture_output=True, text=True, check=True)

    first = run()
    entries = list((tmp_path / "aifgym").glob("*-cache"))
    for entry in entries:
        entry.write_bytes(b"damaged")
    second = run()
    assert entries and (second.stdout, second.stderr) == (first.stdout, "")
    assert all(entry.read_bytes() != b"damaged" for entry in entries)
