import numpy as np
import pandas as pd
import pytest

import aifgym
from aifgym import AifgymError, read_data
from aifgym.fitting import trial_table

CHOICES = "0,0,0,1.0,1,0,0,0\n0,0,0,0,0,1,0,0\n"
OUTCOMES = "0,1,1,0.5,1,0,0,1\n1,1,0,0,0,1,,0\n"


def read(tmp_path, choices=CHOICES, outcomes=OUTCOMES, subjects=None):
    files = {}
    for name, text in {"source": choices, "outcomes": outcomes, "subjects": subjects}.items():
        if text is not None:
            files[name] = tmp_path / f"{name}.csv"
            files[name].write_bytes(text.encode())
    return read_data(**files)


@pytest.mark.parametrize(
    "save",
    [
        str,
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t").replace("\n", "\r"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "Study 2, session 1\n" + text,
        lambda text: "a,b,c,d,e,f,g,h\n" + text.replace("\n", ",\n"),
    ],
)
def test_the_files_as_people_save_them(tmp_path, save):
    data = read(tmp_path, save(CHOICES), save(OUTCOMES), "id\r007\rZoë")
    assert data.subjects == ("007", "Zoë") and data.steps.actions.tolist() == [3, -1, 0, 1]
    assert data.steps.rewards.tolist() == [0.5, 0, 1, 1]
    assert data.steps.observations["shown"][-1].tolist() == [1, 1, 0, 1]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"choices": CHOICES.replace("0,1,0,0\n", "0,1,1,0\n")},
            "row 2, column 5 to 8: .*subject 2 .*not one-hot",
        ),
        ({"choices": CHOICES.replace("1.0", "x")}, "row 1, column 4: 'x' is not a number"),
        ({"choices": CHOICES[:-5]}, "row 2, column 7: .*cut short"),
        ({"outcomes": OUTCOMES * 2}, "2 rows by 8 columns, but .* has 4 by 8"),
        ({"outcomes": None}, "outcomes="),
        ({"subjects": "a\nb\nc"}, "lists 3 subject ids, but .* has 2"),
        ({"subjects": "a\na"}, "more than once"),
    ],
)
def test_bad_files_are_named(tmp_path, files, message):
    with pytest.raises(AifgymError, match=message):
        read(tmp_path, **files)


def test_the_real_subject_list_is_too_short(shared):
    folder = shared / "data" / "counterfactual"
    with pytest.raises(
        AifgymError, match=r"subjects.csv lists 80 subject ids, but .*choices.csv has 83"
    ):
        read_data(folder / "choices.csv", folder / "outcomes.csv", subjects=folder / "subjects.csv")


def test_the_published_parameters_give_the_published_likelihoods(shared, study):
    path = shared / "reference" / "counterfactual_published_fits.csv"
    published = pd.read_csv(path)
    assert len(published) == 320
    for name, rows in published.groupby("model"):
        replayed = aifgym.replay(name, study, fits=path)
        np.testing.assert_allclose(
            replayed.log_likelihood, rows["log_likelihood"], rtol=0, atol=0.02
        )


def test_the_fits_are_the_best_known(shared, study_fit):
    best = pd.read_csv(
        shared / "reference" / "counterfactual_best_fits.csv", dtype={"subject": str}
    )
    both = best.merge(study_fit.table, on=["subject", "model"], suffixes=("_best", ""))
    assert len(study_fit.table) == 664 and len(both) == 328 and study_fit.table["converged"].all()
    assert (both["log_likelihood"] > both["log_likelihood_best"] - 0.01).all()
    assert (both["n_choices"] == both["n_choices_best"]).all()
    summed = study_fit.by_subject().sum().nsmallest(3).to_dict()
    assert summed == pytest.approx({"m3b": 29916.3, "m2a": 29971.9, "m4": 30294.9}, abs=0.06)


def test_no_model_fits_worse_than_one_nested_in_it(study_fit):
    found = study_fit.by_subject("log_likelihood")
    for small in study_fit.models:
        for large in (one for one in study_fit.models if set(small.free) < set(one.free)):
            assert (found[large.name] >= found[small.name]).all()


def test_a_trial_table_gives_the_same_fits(study, study_fit, tmp_path):
    trial_table(study).to_csv(tmp_path / "trials.csv", index=False)
    pd.testing.assert_frame_equal(
        aifgym.fit(None, tmp_path / "trials.csv").table, study_fit.table, check_exact=True
    )


def test_the_authors_start_values_and_parameters_are_read(shared, study, study_fit, caplog):
    folder = shared / "data" / "counterfactual"
    fit = aifgym.fit(None, study.select([0, 1]), starts=sorted(folder.glob("startValues_*.csv")))
    np.testing.assert_allclose(
        fit.table["log_likelihood"], study_fit.table["log_likelihood"][:16], atol=1e-6
    )
    simulated = aifgym.simulate(folder / "M4.csv", study)
    assert len(simulated) == 80
    assert simulated.parameters["tau"][1] == 5.0317
    assert "81, 82, 83" in caplog.text


def test_other_labs_files_fit_as_they_are(shared):
    gershman = read_data(shared / "data" / "gershman2018" / "data1.csv")
    assert (len(gershman.subjects), set(gershman.lengths)) == (45, {10})
    fit = aifgym.fit("m1", gershman)
    assert fit.table["converged"].all()
    assert (
        aifgym.replay("m1", gershman, fits=fit).to_frame().query("trial == 1")["p_1"] == 0.5
    ).all()
    palminteri = aifgym.fit("confirmation", shared / "data" / "palminteri2017" / "trials.csv")
    assert palminteri.table["bic"].mean() == pytest.approx(155.0, abs=0.2)
