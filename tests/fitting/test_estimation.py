import gymnasium as gym
import jax
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import aifgym
from aifgym import AifgymError
from aifgym.agents import BanditAgent, Parameter, Softmax
from aifgym.fitting import held_out, select_models, trial_table

TAU = 21.4876


def m1_log_likelihood(episode, alpha, tau):
    """Written apart from the library. `alpha` and `tau` may be arrays."""
    alpha, tau = (np.asarray(x)[..., None] for x in (alpha, tau))
    q, total = np.zeros(4) * alpha, 0.0
    for choice, outcomes in zip(episode.actions, episode.observations["outcomes"][1:], strict=True):
        total = total + special.log_softmax(tau * q, axis=-1)[..., choice]
        q = q + alpha * (outcomes - q)
    return total


def test_maximum_likelihood_equals_scipys_on_an_independent_likelihood(subjects):
    row, episode = aifgym.fit("m1", subjects).table.iloc[3], subjects.episode(3)
    found = optimize.minimize(
        lambda x: -m1_log_likelihood(episode, *x), [0.3, 3], bounds=[(0, 1), (0, TAU)], tol=1e-12
    )
    assert (row["alpha"], row["tau"], row["log_likelihood"]) == pytest.approx(
        (*found.x, -found.fun), abs=1e-3
    )
    assert (row["aic"], row["bic"]) == pytest.approx(
        (2 * found.fun + 4, 2 * found.fun + 2 * np.log(80))
    )


def test_fixing_tying_and_bounding(subjects):
    model = aifgym.model(
        "m4", "mine", fix={"beta": 0.5}, tie={"delta": "gamma"}, bounds={"tau": (0, 0.5)}
    )
    fit = aifgym.fit(model, subjects)
    table = fit.table
    assert (table["beta"] == 0.5).all()
    assert (table["delta"] == table["gamma"]).all()
    assert (table["tau"] == 0.5).all()
    assert table["on_bound"].str.contains("tau").all()
    np.testing.assert_allclose(table["aic"], 6 - 2 * table["log_likelihood"])
    np.testing.assert_allclose(
        aifgym.replay("mine", subjects, fits=fit).log_likelihood, table["log_likelihood"]
    )


def test_flags_for_no_effect_and_chance():
    env = gym.make("aifgym/CounterfactualBandit-v0", feedback="partial")
    table = aifgym.fit("m2a,random", aifgym.rollout(env, "m1", runs=2, tau=[6, 0])).table
    assert table["no_effect"][0] == "gamma"
    assert table["at_chance"].tolist() == [False, True, True, True]
    assert table["log_likelihood"][1] == pytest.approx(220 * np.log(0.25))


@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_the_scale_of_rewards_does_not_matter(subjects, scale):
    table = trial_table(subjects)
    table[table.filter(like="outcome").columns] *= scale
    scaled, plain = (aifgym.fit("m2a", data).table for data in (table, subjects))
    np.testing.assert_allclose(scaled["log_likelihood"], plain["log_likelihood"], atol=1e-5)
    np.testing.assert_allclose(scaled["tau"] * scale, plain["tau"], rtol=1e-2)


def test_unequal_lengths_share_one_compilation_and_an_idle_subject_is_reported(subjects, caplog):
    table = trial_table(subjects)
    aifgym.fit("m1", table)
    table = table[table["trial"] <= 15 + 5 * table["subject"].astype(int)].astype({"choice": float})
    table.loc[table["subject"] == "4", "choice"] = None
    with jax.log_compiles():
        fit = aifgym.fit("m1", table, bounds={"tau": (0, 10)})
    assert "Compiling" not in caplog.text and "subjects 4." in caplog.text and fit.skipped == ("4",)
    assert fit.table["n_choices"].tolist() == [15, 20, 25, 30, 40, 45, 50, 55, 60, 65, 70]


def grid_posterior(episode, mean, spread):
    """Each point's logits, and its prior times likelihood times area."""
    logits = np.stack(np.meshgrid(*[np.linspace(-7, 7, 141)] * 2), -1).reshape(-1, 2)
    log_joint = m1_log_likelihood(episode, *(special.expit(logits) * [1, TAU]).T)
    return logits, log_joint + stats.norm(mean, spread).logpdf(logits).sum(1) + 2 * np.log(0.1)


def test_map_and_its_evidence_are_near_the_exact_integral(subjects):
    row = aifgym.fit("m1", subjects, "map").table.iloc[2]
    logits, log_joint = grid_posterior(subjects.episode(2), special.logit([0.3, 5 / TAU]), 1.5)
    assert row["log_evidence"] == pytest.approx(special.logsumexp(log_joint), abs=0.1)
    np.testing.assert_allclose(
        special.logit([row["alpha"], row["tau"] / TAU]), logits[log_joint.argmax()], atol=0.1
    )
    tau = TAU * special.expit(logits[:, 1])
    inside = (tau > row["tau_low"]) & (tau < row["tau_high"])
    assert special.softmax(log_joint)[inside].sum() == pytest.approx(0.9, abs=0.05)


def test_a_sampled_evidence_is_within_a_fiftieth_of_a_nat(subjects):
    found = aifgym.fit("m1", subjects, "map", chunk_size=6).table["log_evidence"]
    _, log_joint = grid_posterior(subjects.episode(9), special.logit([0.3, 5 / TAU]), 1.5)
    assert found[9] == pytest.approx(special.logsumexp(log_joint), abs=0.02)


def test_maps_intervals_and_evidence_equal_quadrature_for_people_drawn_from_its_prior():
    mean = special.logit([0.3, 5 / TAU])
    alpha, tau = (special.expit(np.random.default_rng(0).normal(mean, 1.5, (16, 2))) * [1, TAU]).T
    env = gym.make("aifgym/CounterfactualBandit-v0", blocks=[20, 20])
    data = aifgym.rollout(env, "m1", runs=16, alpha=alpha, tau=tau)
    table, edges = aifgym.fit("m1", data, "map").table, np.linspace(-7, 7, 141) + 0.05
    for run, row in table.iterrows():
        _, log_joint = grid_posterior(data.episode(run), mean, 1.5)
        assert row["log_evidence"] == pytest.approx(special.logsumexp(log_joint), abs=0.04)
        mass = special.softmax(log_joint).reshape(141, 141)
        for axis, (name, most) in enumerate([("alpha", 1), ("tau", TAU)]):
            ends = special.logit([row[f"{name}_low"] / most, row[f"{name}_high"] / most])
            below = np.interp(ends, edges, mass.sum(axis).cumsum())
            np.testing.assert_allclose(below, [0.05, 0.95], atol=0.02)


def test_a_map_fit_does_not_depend_on_the_other_models_or_subjects(subjects):
    together = aifgym.fit("random,m2a,m1", subjects, "map").table.query("subject == '5'")
    alone = aifgym.fit("m1", subjects.select([5]), "map").table.iloc[0]
    assert together["log_evidence"].iloc[0] == pytest.approx(80 * np.log(0.25))
    for name in ("log_evidence", "alpha_low", "tau_high"):
        assert together[name].iloc[2] == pytest.approx(alone[name], rel=0.01)


def test_no_interval_comes_from_a_posterior_that_could_not_be_sampled(subjects, monkeypatch):
    monkeypatch.setattr("aifgym.fitting.methods.tempering._KEPT_SHARE", 0.99)
    monkeypatch.setattr("aifgym.fitting.methods.tempering._MOST_MOVES", 0)
    table = aifgym.fit("m1", subjects, "map", priors={"alpha": "uniform"}).table
    assert not table["positive_definite"].any()
    assert table[["alpha_low", "tau_high", "log_evidence"]].isna().all(axis=None)


def test_hierarchical_evidence_equals_the_exact_integral(subjects):
    fit = aifgym.fit("m1", subjects, "hierarchical")
    logits, log_joint = grid_posterior(
        subjects.episode(5), fit.group["mean_logit"], fit.group["spread_logit"]
    )
    assert fit.table["log_evidence"][5] == pytest.approx(special.logsumexp(log_joint), abs=0.05)
    assert fit.table["alpha"][5] == pytest.approx(
        special.softmax(log_joint) @ special.expit(logits[:, 0]), abs=0.005
    )
    assert fit.table["ibic"].sum() == pytest.approx(
        -2 * fit.table["log_evidence"].sum() + 4 * np.log(960)
    )


def test_pooling_lowers_the_error_and_its_intervals_cover():
    logits = np.random.default_rng(0).normal([-1, -1.2, 0], [0.7, 0.6, 1.0], (150, 3))
    truth = pd.DataFrame(special.expit(logits) * [1, TAU, 1], columns=["alpha", "tau", "gamma"])
    env = gym.make("aifgym/CounterfactualBandit-v0", blocks=[40, 40])
    data = aifgym.rollout(env, "m2a", runs=150, **truth)
    pooled, alone = (aifgym.fit("m2a", data, method) for method in ("hierarchical", "mle"))
    assert pooled.table["converged"].all()
    np.testing.assert_allclose(pooled.group["mean_logit"], [-1, -1.2, 0], atol=0.3)
    for name, true in truth.items():
        assert (pooled.table[name] - true).std() < 0.85 * (alone.table[name] - true).std()
        assert (
            0.82
            < true.between(pooled.table[f"{name}_low"], pooled.table[f"{name}_high"]).mean()
            < 0.97
        )


def test_hierarchical_says_when_it_has_not_converged(subjects, monkeypatch):
    monkeypatch.setattr("aifgym.fitting.methods.hierarchical.MOST_SWEEPS", 1)
    monkeypatch.setattr("aifgym.fitting.methods.hierarchical.LEAST_DRAWS", 10**5)
    assert not aifgym.fit("m1", subjects, "hierarchical").table["converged"].any()


class Biased(BanditAgent):
    parameters = {"bias": Parameter(0.0, -3, 3)}

    def start(self, p, observation):
        return {}

    def policy(self, p, state):
        return Softmax(p.bias * np.array([1.0, 0.0]))

    def update(self, p, state, step):
        return {}


def test_mcmc_equals_the_exact_posterior():
    pytest.importorskip("h5netcdf")
    firsts = np.array([3, 9, 10, 14, 16])
    table = pd.DataFrame(
        {
            "subject": np.arange(5).repeat(20),
            "choice": 2 - (np.arange(20) < firsts[:, None]).ravel(),
            "reward": 0,
        }
    )
    fit = aifgym.fit(Biased, table, "mcmc", chains=8, warmup=50, draws=500)

    logit = np.linspace(-8, 8, 801)
    mean = np.linspace(-4, 4, 81)[:, None]
    spread = np.linspace(0.03, 6, 200)
    bias = 6 * special.expit(logit) - 3
    joint = stats.norm(mean[..., None], spread[:, None]).pdf(logit)[..., None] * stats.binom(
        20, special.expit(bias)[:, None]
    ).pmf(firsts)
    weights = joint.sum(2).prod(-1) * stats.norm(0, 1.5).pdf(mean) * stats.gamma(2).pdf(spread)
    weights /= weights.sum()
    by_group = np.einsum("msz,z->ms", joint[..., 0], bias) / joint[..., 0].sum(2)
    assert fit.table["bias"][0] == pytest.approx((weights * by_group).sum(), abs=0.06)
    assert fit.group["spread_logit"][0] == pytest.approx((weights * spread).sum(), abs=0.08)
    assert fit.table["converged"].all()
    assert (fit.table["elpd_loo"] < fit.table["log_likelihood"]).all()
    assert fit.posteriors["Biased"].log_likelihood["choice"].shape == (8, 500, 100)


def test_select_models_reproduces_gershmans_result(shared):
    found = select_models(pd.read_csv(shared / "reference" / "gershman_log_evidence.csv"))
    np.testing.assert_allclose(found.alpha, [20.165, 2.901, 24.135, 1.800], atol=0.01)
    np.testing.assert_allclose(found.pxp, [0.273, 0, 0.727, 0], atol=0.01)


def test_select_models_by_hand():
    found = select_models([[0, -1000]] * 3 + [[-1000, 0]])  # so the frequency is Beta(4, 2)
    assert found.xp[0] == pytest.approx(stats.beta(4, 2).sf(0.5), abs=1e-5)
    assert found.bor == pytest.approx(0.5**4 / (0.5**4 + special.beta(4, 2)))
    with pytest.raises(AifgymError, match=r"\[0, 1\] is not finite"):
        select_models([[0, np.nan]])


@pytest.mark.parametrize("blocks", [False, True])
def test_held_out_choices_never_reach_the_fit(subjects, blocks):
    table = trial_table(subjects).assign(block=lambda t: (t["trial"] - 1) // 20)
    fit = aifgym.fit("m1", table[table["trial"] <= 60])
    later = aifgym.replay("m1", table, fits=fit).to_frame().query("trial > 60")
    found = held_out("m1", table, blocks=blocks)
    assert (found["held_out_choices"] == 20).all()
    np.testing.assert_allclose(
        found.iloc[:, -1], later.groupby("subject", sort=False)["log_likelihood"].sum(), atol=1e-4
    )


def test_models_that_fix_a_parameter_differently_each_keep_their_own_value(subjects):
    models = [aifgym.model("m1", f"beta {beta}", fix={"beta": beta}) for beta in (1, 0.2)]
    fit = aifgym.fit(models, subjects)
    for model in models:
        replayed = aifgym.replay(model, subjects, fits=fit).log_likelihood
        np.testing.assert_allclose(fit.by_subject("log_likelihood")[model.name], replayed)


def test_options_go_to_the_models_that_have_them(subjects):
    fit = aifgym.fit("m1,novelty", subjects.select([0]), options={"novelty": "tutorial"})
    assert [model.options for model in fit.models] == [{}, {"novelty": "tutorial"}]
    with pytest.raises(AifgymError, match="Unknown option of these models 'depth'"):
        aifgym.fit("m1,novelty", subjects, options={"depth": 3})
    with pytest.raises(AifgymError, match="tau is a parameter"):
        aifgym.fit("m1", subjects, options={"tau": 3})


def test_a_pooled_fit_names_a_parameter_that_the_data_cannot_inform():
    env = gym.make("aifgym/CounterfactualBandit-v0", feedback="partial", blocks=[30])
    fit = aifgym.fit("m2a", aifgym.rollout(env, "m1", 4), "hierarchical")
    assert fit.table["no_effect"].tolist() == ["gamma"] * 4
    assert "m2a: 4 of 4 fits have a parameter with no effect (gamma)." in fit.cautions()
