import pandas as pd
import pytest
from hypothesis import given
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


@given(st.text("'=-+@1a \t", max_size=5))
def test_reading_undoes_the_quote(text):
    assert from_spreadsheet_text(as_spreadsheet_text(text)) == text
