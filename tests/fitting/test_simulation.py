import re

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import aifgym
from aifgym import AifgymError
from aifgym.fitting import predictive_check, trial_table, write_study


def test_simulated_choices_follow_the_policy_on_the_real_outcomes():
    table = pd.DataFrame(
        {
            "subject": "s",
            "choice": [1, None, 2],
            "forced": [1, 0, 0],
            "outcome_1": [1, 0, 5],
            "outcome_2": [0, 0, 7],
        }
    )
    fits = pd.DataFrame({"subject": ["s"], "model": "m1", "alpha": 0.5, "tau": 4 * np.log(3)})
    simulated = aifgym.simulate(fits, table, repeats=4000)
    forced, missed, free = simulated.steps.actions.reshape(-1, 3).T
    assert (forced == 0).all()
    assert (missed == -1).all()
    assert (free == 0).mean() == pytest.approx(0.75, abs=0.02)
    assert (simulated.returns == 1 + np.where(free, 7, 5)).all() and simulated.subjects[1] == "s#2"


def test_partial_feedback_needs_a_world():
    env = gym.make("aifgym/CounterfactualBandit-v0", feedback="partial", blocks=[30])
    fit = aifgym.fit("m1", aifgym.rollout(env, "m1", runs=3))
    with pytest.raises(AifgymError, match=r"probability_1.*Give a world"):
        aifgym.simulate(fit)
    simulated = aifgym.simulate(fit, repeats=2, world=env)
    assert simulated.lengths.tolist() == [30] * 6
    assert simulated.steps.observations["shown"].sum() == 180


def test_a_fits_file_never_names_code_to_run(subjects, tmp_path):
    (tmp_path / "trap.py").write_text("raise SystemExit")
    with pytest.raises(AifgymError, match="not built in"):
        aifgym.simulate(
            pd.DataFrame({"subject": ["0"], "model": f"{tmp_path}/trap.py:x"}), subjects
        )


def test_the_original_layout_reads_back(subjects, tmp_path):
    write_study(subjects, tmp_path / "sim.csv")
    back = aifgym.read_data(tmp_path / "sim.csv", tmp_path / "sim_outcomes.csv")
    np.testing.assert_equal(
        (back.steps.actions, back.steps.observations),
        (subjects.steps.actions, subjects.steps.observations),
    )


def test_recovery_tables(subjects):
    found = aifgym.recover(subjects, models="m1,m2a", repeats=4)
    table = found.table
    assert len(table) == 2 * 4 * 12 * 2 and set(table["repeat"]) == {1, 2, 3, 4}
    own = table.query("model == 'm2a' and generating_model == 'm2a'")
    np.testing.assert_allclose(
        own["true_tau"][:12], aifgym.fit("m1,m2a", subjects).by_subject("tau")["m2a"]
    )
    summary = found.parameters().set_index(["model", "parameter"]).loc["m2a", "gamma"].tolist()
    errors = own["gamma"] - own["true_gamma"]
    assert summary == pytest.approx(
        [
            np.corrcoef(own["gamma"], own["true_gamma"])[0, 1],
            errors.mean(),
            np.sqrt((errors**2).mean()),
        ]
    )
    bic = table.query("generating_model == 'm1'")["bic"].to_numpy().reshape(-1, 2)
    assert found.confusion().loc["m1", "m1"] == (bic[:, 0] < bic[:, 1]).mean() > 0.8
    m1_best = (np.diff(table["bic"].to_numpy().reshape(-1, 2)) > 0).reshape(2, -1)
    expected = [m1_best.sum(1) / m1_best.sum(), (~m1_best).sum(1) / (~m1_best).sum()]
    np.testing.assert_allclose(found.inversion().T, expected)
    assert found.inversion().loc["m2a", "m1"] != found.confusion().loc["m2a", "m1"]


def test_recovery_from_the_prior(subjects):
    model = aifgym.model("m1", priors={"alpha": (0.6, 0.3)})
    table = aifgym.recover(subjects, models=model, repeats=10, from_prior=True).table
    assert table["true_alpha"].nunique() == 120
    assert table["true_alpha"].median() == pytest.approx(0.6, abs=0.03)
    assert table["tau"].corr(table["true_tau"]) > 0.7


def test_the_studys_parameters_are_recovered(study, study_fit):
    found = aifgym.recover(study, "m4", "m4", repeats=5, fits=study_fit).parameters()
    np.testing.assert_allclose(found.iloc[:, 2], [0.84, 0.77, 0.87, 0.68, 0.51], atol=0.13)


def test_the_predictive_check_by_hand(subjects):
    check, table = predictive_check(aifgym.fit("m2a", subjects)), trial_table(subjects)
    outcomes, choice = table.filter(like="outcome").to_numpy(), table["choice"].to_numpy()
    reward = outcomes[np.arange(len(table)), choice]
    np.testing.assert_allclose(check.learning_curve["real"], reward.reshape(12, 80).mean(0))
    cases = np.flatnonzero((reward == 0) & (outcomes.sum(1) >= 2) & (table["trial"] < 80))
    row = check.stay_rates.set_index(["obtained", "forgone"]).loc["loss", "win"]
    assert row["real"] == pytest.approx((choice[cases] == choice[cases + 1]).mean())
    assert row["low"] < row["simulated"] < row["high"] and abs(row["simulated"] - row["real"]) < 0.1


def test_a_world_or_a_model_that_contradicts_the_fit_is_refused(subjects):
    fit = aifgym.fit("m2a", subjects)
    with pytest.raises(AifgymError, match="feedback='full'"):
        aifgym.simulate(fit, world=gym.make("aifgym/CounterfactualBandit-v0", feedback="partial"))
    with pytest.raises(AifgymError, match="m2a fixes it at 0"):
        aifgym.simulate(fit, model=aifgym.model("m2a", fix={"gamma": 0}))


def test_a_world_is_simulated_for_the_blocks_and_trials_that_each_subject_had():
    lengths = {("a", 1): 10, ("a", 2): 6, ("b", 1): 12}
    rows = [
        (subject, block, "fj"[trial % 2], trial // 2 % 2)
        for (subject, block), count in lengths.items()
        for trial in range(count)
    ]
    data = aifgym.read_data(pd.DataFrame(rows, columns=["subject", "block", "choice", "reward"]))
    world = gym.make("aifgym/CounterfactualBandit-v0", arms=2, feedback="partial")
    fits = pd.DataFrame({"subject": ["a", "b"], "alpha": 0.5, "tau": 2, "epsilon": [0.1, 0.3]})
    simulated = aifgym.simulate(fits, data, 2, model="q-learning", world=world)
    assert simulated.lengths.tolist() == [10, 6, 12] * 2
    assert simulated.runs.tolist() == [0, 0, 1, 2, 2, 3] and simulated.finished.all()
    again = aifgym.read_data(trial_table(simulated))
    assert again.metadata["arms"] == ["f", "j"]
    assert again.steps.actions.tolist() == simulated.steps.actions.tolist()


def test_a_fits_file_keeps_its_options(subjects, tmp_path, caplog):
    data = subjects.select([0, 1])
    fit = aifgym.fit("m1,novelty", data, options={"novelty": "tutorial"})
    fit.table.to_csv(file := tmp_path / "fits.csv", index=False)
    for name in ("m1", "novelty"):
        found = aifgym.replay(name, data, fits=file).log_likelihood
        np.testing.assert_allclose(found, fit.by_subject("log_likelihood")[name])
    assert aifgym.simulate(file, data, model="novelty").metadata["options"] == {
        "novelty": "tutorial"
    }
    assert not caplog.text
    other = aifgym.replay("novelty", data, fits=file, novelty="exact").log_likelihood
    assert (abs(other - found) > 1e-3).all()


def test_a_fits_table_asks_for_an_option_that_it_could_not_keep():
    own = aifgym.model("discrete", model=aifgym.agents.tmaze_model(preference=1))
    data = aifgym.rollout("TMaze-v0", own, episodes=10, precision=3)
    table = aifgym.fit(own, data).table
    with pytest.raises(AifgymError, match="the fit had a model of its own"):
        aifgym.replay("discrete", data, fits=table)
    np.testing.assert_allclose(
        aifgym.replay(own, data, table).log_likelihood, table["log_likelihood"]
    )
    own.options["model"].C[1] = [0, -1, 1]
    with pytest.raises(AifgymError, match="changed since the fit"):
        aifgym.replay(own, data, table)


def test_stay_rates_tell_the_better_outcome_when_nothing_is_above_zero(subjects):
    table = trial_table(subjects.select([0, 1]))
    lowered = table.assign(**table.filter(like="outcome") - 1)
    usual, found = (predictive_check(aifgym.fit("m1", x), repeats=2) for x in (table, lowered))
    assert len(found.stay_rates) == 4 and found.stay_rates["real"].equals(usual.stay_rates["real"])
    shares = found.choice_rates.set_index(["part", "choice"])["real"]
    assert shares[5, "2"] == (table.query("trial > 64")["choice"] == 2).mean()


@pytest.mark.parametrize("in_a_world", [False, True])
def test_a_draw_from_the_prior_that_diverges_is_drawn_again(subjects, caplog, in_a_world):
    """A learning rate above 2 overshoots further on every trial."""
    world = gym.make("aifgym/CounterfactualBandit-v0", blocks=[40, 40]) if in_a_world else None

    def recovered(highest):
        changes = {
            "bounds": {"alpha": (0, highest)},
            "priors": {"alpha": stats.uniform(0, highest)},
        }
        return aifgym.recover(subjects, models="m1", from_prior=True, world=world, **changes)

    found = recovered(3.2)
    assert len(found.table) == 12 and found.table["true_alpha"].max() < 2.7
    count = found.settings["draws of m1 that diverged"]
    assert re.search(
        rf"diverged with {count} of {count + 12} draws.*alpha [23]\.\d+ to", caplog.text
    )
    with pytest.raises(AifgymError, match=r"Too many draws.*bounds.*It had alpha=\d"):
        recovered(100)
