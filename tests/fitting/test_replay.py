from dataclasses import replace

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import aifgym
from aifgym import AifgymError
from aifgym.agents import BanditAgent, Parameter, Softmax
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
    unrecorded = fit.table.drop(columns="reading")
    by_block = aifgym.read_data(table, columns=columns)
    for fits in (file, unrecorded):
        with pytest.raises(AifgymError, match="carry_over"):
            aifgym.replay("m1", by_block, fits=fits)
        with pytest.raises(AifgymError, match="carry_over"):
            aifgym.simulate(fits, by_block)


def test_a_fit_may_be_replayed_on_other_data(subjects, caplog):
    first, second = (trial_table(subjects.select([run])).assign(subject="s") for run in (0, 1))
    fit = aifgym.fit("m1", first)
    values = fit.table.iloc[0][["alpha", "tau"]].to_dict()
    found = aifgym.replay("m1", second, fits=fit).log_likelihood
    assert found == aifgym.replay("m1", second, **values).log_likelihood
    assert not caplog.text


def test_a_built_in_agents_values_may_be_changed_by_hand(subjects):
    table = trial_table(subjects.select([0]))
    guessing = aifgym.replay("m1", table, fits=aifgym.fit("m1", table).table.assign(tau=0))
    assert guessing.log_likelihood[0] == pytest.approx(80 * np.log(1 / 4))


class Wary(BanditAgent):
    """Learns from its feedback, and from no reward."""

    feedback, rate = ("shock",), 0.5
    parameters = {"tau": Parameter(1, 0, 10)}

    def start(self, p, observation):
        return {"q": jnp.zeros(2), "prediction_error": jnp.zeros(2)}

    def policy(self, p, state):
        return Softmax(-p.tau * state["q"])

    def update(self, p, state, step):
        errors = self.trial(step).chosen * (step.observation["shock"] - state["q"])
        return {"q": state["q"] + self.rate * errors, "prediction_error": errors}


SHOCKS = pd.DataFrame({"subject": "s", "choice": [1, 2, None, 2, 1], "shock": [1, 0, None, 1, 1]})


def test_an_error_that_comes_from_feedback_is_reported():
    found = aifgym.replay(Wary, SHOCKS).to_frame()["chosen_prediction_error"]
    np.testing.assert_allclose(found, [1, 0, np.nan, 1, 0.5])


def test_a_dict_world_has_the_chosen_arms_columns_too():
    class Shocking(gym.Env):
        action_space = gym.spaces.Discrete(2)
        observation_space = gym.spaces.Dict(shock=gym.spaces.Discrete(2))

        def reset(self, *, seed=None, options=None):
            return {"shock": 0}, {}

        def step(self, action):
            return {"shock": 1}, 0.0, False, False, {}

    recorder = aifgym.record(Shocking())
    recorder.reset()
    [recorder.step(action) for action in (1, 1, 0, 1)]
    found = aifgym.replay(Wary, recorder.episodes()).to_frame()
    assert found["chosen_value"].tolist() == [0, 0.5, 0, 0.75]


def test_an_edited_agent_is_refused_on_the_data_of_its_fit(monkeypatch, caplog):
    table = pd.concat([SHOCKS.assign(choice=[1, 2, None, 2, 2], shock=[1, 0, None, 0, 0])] * 4)
    table = table.assign(shock_1=1, shock_2=0).reset_index(drop=True)
    fit = aifgym.fit(Wary, table)
    monkeypatch.setattr(Wary, "rate", 0.05)
    for call in (
        lambda: aifgym.replay(Wary, table, fits=fit.table),
        lambda: aifgym.simulate(fit),
        lambda: aifgym.fitting.predictive_check(fit),
    ):
        with pytest.raises(AifgymError, match="changed since the fit, so fit it again"):
            call()
    caplog.clear()
    aifgym.replay(Wary, table.assign(choice=3 - table["choice"]), fits=fit.table)
    aifgym.replay(Wary, table, fits=fit.table.drop(columns="log_likelihood"))
    assert not caplog.text


def test_a_table_of_a_worlds_steps_is_read_in_the_world_that_is_given():
    maze = "aifgym/TMaze-v0"
    played = aifgym.rollout(maze, "discrete", episodes=3, precision=1)
    table, fits = trial_table(played), pd.DataFrame({"subject": ["0"], "precision": 1.0})
    found = aifgym.replay("discrete", table, fits, world=maze)
    np.testing.assert_allclose(found.log_probs, played.steps.log_probs)
    assert aifgym.simulate(fits, table, model="discrete", world=maze).lengths.tolist() == [2] * 3


def test_a_table_of_fits_whose_subjects_are_swapped_is_refused(subjects):
    data = subjects.select([0, 1, 2])
    fit = aifgym.fit("m1", data)
    swapped = fit.table.assign(subject=["1", "0", "2"])
    for call in (
        lambda: aifgym.replay("m1", data, fits=swapped),
        lambda: aifgym.replay("m1", data.select([0]), fits=swapped),
        lambda: aifgym.replay("m1", data, fits=swapped.drop(columns="log_likelihood")[:1]),
        lambda: aifgym.simulate(swapped, data),
        lambda: aifgym.recover(data, models="m1", fits=swapped),
        lambda: aifgym.fitting.predictive_check(replace(fit, table=swapped)),
    ):
        with pytest.raises(
            AifgymError, match=r"subject 1 was fitted to .* subject 0|subject 0 was"
        ):
            call()
    meant = swapped.drop(columns=["data_digest", "log_likelihood"])
    found = aifgym.replay("m1", data, fits=meant).log_likelihood
    values = {name: fit.table[name].to_numpy()[[1, 0, 2]] for name in ("alpha", "tau")}
    np.testing.assert_allclose(found, aifgym.replay("m1", data, **values).log_likelihood)
