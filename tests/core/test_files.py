import os

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aifgym import AifgymError
from aifgym.files import (
    as_spreadsheet_text,
    from_spreadsheet_text,
    refuse_overwriting,
    replacing,
    write_table,
)


def test_an_interrupted_write_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "fits.csv"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_an_input_is_recognised_under_another_name(tmp_path):
    (tmp_path / "data.csv").write_text("")
    (tmp_path / "link.csv").symlink_to(tmp_path / "data.csv")
    with pytest.raises(AifgymError, match="also an input"):
        refuse_overwriting([tmp_path / "link.csv"], [tmp_path / "data.csv"])


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_table(
        pd.DataFrame({"=id": ["=1+1", "@x", "-1", "007"], "x": [-1.5] * 4}), tmp_path / "t.csv"
    )
    assert (tmp_path / "t.csv").read_text().split() == [
        "'=id,x",
        "'=1+1,-1.5",
        "'@x,-1.5",
        "-1,-1.5",
        "007,-1.5",
    ]


@settings(max_examples=2000)
@given(st.text("'=-+@1a \t;\"\n", max_size=7))
def test_reading_undoes_the_quote(text):
    assert from_spreadsheet_text(as_spreadsheet_text(text)) == text


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("a;=1+1", "a;'=1+1"),
        ('a\t "@x', "a\t' \"@x"),
        ("a\n-b;-2.5;+c", "a\n'-b;-2.5;'+c"),
        ("\uff1d1+1", "'\uff1d1+1"),
        ("left-right; 1+1", "left-right; 1+1"),
    ],
)
def test_no_separator_lets_a_formula_begin(text, written):
    assert as_spreadsheet_text(text) == written


def save(path, text="new"):
    with replacing(path) as temporary:
        temporary.write_text(text)


def test_saving_keeps_permissions_and_writes_through_links(tmp_path):
    real, soft, hard = (tmp_path / name for name in ("real", "soft", "hard"))
    real.write_text("old")
    real.chmod(0o640)
    soft.symlink_to(real)
    save(soft)
    assert soft.is_symlink() and real.read_text() == "new" and real.stat().st_mode & 0o777 == 0o640
    hard.hardlink_to(real)
    save(hard, "newer")
    assert real.read_text() == "newer" and len(list(tmp_path.iterdir())) == 3


def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    save(pipe)
    assert os.read(reader, 9) == b"new" and pipe.is_fifo()
    os.close(reader)
