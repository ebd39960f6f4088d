import numpy as np
import pandas as pd
import pytest

import aifgym
from aifgym import AifgymError
from aifgym.fitting import trial_table


def test_the_chosen_arms_value_and_error_are_single_columns():
    table = pd.DataFrame({"choice": [1, 2, None, 1, 1], "reward": [1, -1, None, None, 0]})
    found = aifgym.replay("m1", table.assign(subject=1), alpha=0.5, initial_value=0.2).to_frame()
    np.testing.assert_allclose(found["chosen_value"], [0.2, 0.2, np.nan, 0.6, 0.6])
    np.testing.assert_allclose(found["chosen_prediction_error"], [0.8, -1.2, np.nan, np.nan, -0.6])


def test_wider_bounds_are_allowed_and_divergence_is_refused(subjects):
    with pytest.raises(AifgymError, match="outside its bounds"):
        aifgym.replay("m1", subjects, alpha=1.5)
    found = aifgym.replay("m1", subjects, alpha=1.5, bounds={"alpha": (0, 5)})
    first = subjects.steps.observations["outcomes"][1]
    np.testing.assert_allclose(found.beliefs["q"][1], 1.5 * first)
    with pytest.raises(AifgymError, match="diverged"):
        aifgym.replay("m1", subjects, alpha=3, bounds={"alpha": (0, 5)})


def test_a_table_is_read_as_the_fit_read_it(subjects, tmp_path):
    table = trial_table(subjects.select([0, 1])).rename(columns={"choice": "key_pressed"})
    table["block"] = 1 + (table["trial"] > 40)
    columns = {"choice": "key_pressed"}
    fit = aifgym.fit("m1", aifgym.read_data(table, columns=columns, carry_over=True))
    fit.table.to_csv(file := tmp_path / "fits.csv", index=False)
    found = aifgym.replay("m1", table, fits=file).log_likelihood
    np.testing.assert_allclose(found, fit.table["log_likelihood"])
    assert aifgym.simulate(file, table).lengths.tolist() == [80, 80]

    # A table that does not record its reading is checked by its likelihoods.
    unrecorded, by_block = (
        fit.table.drop(columns="reading"),
        aifgym.read_data(table, columns=columns),
    )
    for fits in (file, unrecorded):
        with pytest.raises(AifgymError, match="carry_over"):
            aifgym.replay("m1", by_block, fits=fits)
        with pytest.raises(AifgymError, match="carry_over"):
            aifgym.simulate(fits, by_block)


def test_a_fit_may_be_replayed_on_other_data_which_is_said(subjects, caplog):
    first, second = (trial_table(subjects.select([run])).assign(subject="s") for run in (0, 1))
    fit = aifgym.fit("m1", first)
    values = fit.table.iloc[0][["alpha", "tau"]].to_dict()
    found = aifgym.replay("m1", second, fits=fit).log_likelihood
    assert found == aifgym.replay("m1", second, **values).log_likelihood
    assert "These are other data" in caplog.text
