"""Studies that go from a lab's file to a predictive check and a recovery, by commands alone."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from aifgym.fitting import trial_table
from aifgym.scripts import cli

MANUAL = Path(__file__).parents[2] / "docs" / "your-own-model.md"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, exit_code=0):
    result = CliRunner().invoke(cli, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def test_replay_takes_bounds_and_recover_spares_a_fits_report(subjects):
    trial_table(subjects.select([0, 1])).to_csv("t.csv", index=False)
    run("replay t.csv --agent m1 --set alpha=1.5 --bounds alpha=0,2 --out r.csv")
    assert pd.read_csv("r.csv").filter(regex="^q_").iloc[1].max() == 1.5
    run("fit t.csv --models m1 --out results")
    report = Path("results/report.html").read_bytes()
    assert "another folder" in run("recover t.csv --models m1 --out results", exit_code=1)
    assert Path("results/report.html").read_bytes() == report


def test_the_manuals_iowa_model_goes_from_a_labs_file_to_a_recovery(shared):
    Path("iowa.py").write_text(
        re.search(r"# iowa\.py\n(.*?)```", MANUAL.read_text("utf-8"), re.S)[1]
    )
    table = pd.read_csv(shared / "data" / "ahn2014" / "trials.csv").head(300)
    table.to_csv("ahn.csv", index=False)
    both = "--models iowa.py:Prospect --world iowa.py:Decks"
    run(f"fit ahn.csv --column choice=deck --column reward=gain+loss {both} --check --out fit")
    run(f"recover ahn.csv --fits fit/fits.csv {both} --out recovery")

    fits, expected = pd.read_csv("fit/fits.csv"), 0.0
    p, values = fits.iloc[0], np.zeros(4)
    for row in table[table["subjID"] == p["subject"]].itertuples():
        expected += p["tau"] * values[row.deck - 1] - np.logaddexp.reduce(p["tau"] * values)
        net = (row.gain + row.loss) / 100
        utility = np.sign(net) * abs(net) ** p["shape"] * (p["loss_aversion"] if net < 0 else 1)
        values[row.deck - 1] += p["alpha"] * (utility - values[row.deck - 1])
    assert p["log_likelihood"] == pytest.approx(expected, abs=1e-6)
    np.testing.assert_allclose(pd.read_csv("recovery/recovery.csv")["true_tau"], fits["tau"])
    curve = pd.read_csv("fit/learning_curve.csv")
    np.testing.assert_allclose(
        curve["real"], table.eval("gain + loss").groupby(table["trial"]).mean()
    )
