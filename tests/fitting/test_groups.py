import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import aifgym
from aifgym import AifgymError
from aifgym.agents import BanditAgent, Parameter, Softmax
from aifgym.fitting import select_models
from aifgym.fitting.methods import mcmc
from aifgym.fitting.methods.leave_one_out import leave_one_out
from aifgym.fitting.methods.pooling import convergence

TRIALS = 60


class Leaning(BanditAgent):
    """Its likelihood is binomial, so exact answers are easy."""

    parameters = {"bias": Parameter(0.0)}

    def start(self, p, observation):
        return {}

    def policy(self, p, state):
        return Softmax(p.bias * np.array([0.0, 1.0]))

    def update(self, p, state, step):
        return {}


def study(logits, seed=0, **traits):
    """A table from (people, visits) log-odds, with a value of each trait for each person."""
    second = (
        np.random.default_rng(seed).random((*logits.shape, TRIALS))
        < special.expit(logits)[..., None]
    )
    subject, session, _ = np.indices(second.shape).reshape(3, -1)
    columns = {
        "subject": subject,
        "session": session + 1,
        "choice": 1 + second.ravel(),
        "reward": 0,
    }
    return pd.DataFrame(columns | {name: np.asarray(x)[subject] for name, x in traits.items()})


def seen_logits(table):
    counts = (table["choice"] - 1).groupby([table["subject"], table["session"]]).sum().unstack()
    return special.logit(counts.to_numpy() / TRIALS)


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(3)
    group, age = np.arange(36) % 3, random.integers(20, 70, 36)
    own = np.array([0, 0.6, -0.5])[group] + 0.02 * (age - 45) + random.normal(0, 0.4, 36)
    logits = own[:, None] + [-0.2, 0.2] + random.normal(0, 0.15, (36, 2))
    return study(logits, group=np.array(["control", "a", "b"])[group], age=age)


@pytest.fixture(scope="module")
def pooled(table):
    formula = "bias ~ C(group, 'control') + age + session"
    return aifgym.fit(Leaning, table, "hierarchical", effects=formula)


def test_effects_are_those_of_a_regression_on_peoples_own_logits(table, pooled):
    people, logits = table.groupby("subject").first(), seen_logits(table)
    x = np.column_stack(
        [np.ones(36), people["group"] == "a", people["group"] == "b", people["age"]]
    )
    weights, squares, *_ = np.linalg.lstsq(x, logits.mean(1))
    errors = np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * squares / 32)[1:]
    change = np.diff(logits)[:, 0]
    expected, errors = np.append(weights[1:], change.mean()), np.append(errors, stats.sem(change))
    effects = pooled.effects
    assert effects["term"].tolist() == ["group[T.a]", "group[T.b]", "age", "session"]
    assert (np.abs(effects["estimate"] - expected) < 0.4 * errors).all()
    np.testing.assert_allclose(effects["high"] - effects["low"], 2 * 1.69 * errors, rtol=0.2)


def test_groups_and_their_contrasts_follow_from_the_effects(pooled):
    effect = pooled.effects.set_index("term")["estimate"]
    contrast = pooled.contrasts.set_index(["level", "minus"])["estimate"]
    assert contrast["b", "a"] == pytest.approx(effect["group[T.b]"] - effect["group[T.a]"])
    medians = pooled.by_group.set_index("level")["median"]
    assert medians["a"] - medians["control"] == pytest.approx(effect["group[T.a]"], abs=0.03)
    assert medians[["control", "a", "b"]].mean() == pytest.approx(
        pooled.group["median"][0], abs=0.02
    )
    assert pooled.table["group"][:3].tolist() == ["control", "a", "b"]
    assert pooled.table["age"].between(20, 70).all() and "session" not in pooled.table


def test_a_subjects_slope_is_the_difference_of_its_visits_and_is_replayed(table, tmp_path):
    fit, logits = aifgym.fit(Leaning, table, effects="~ session"), seen_logits(table)
    np.testing.assert_allclose(fit.table["bias"], logits.mean(1), atol=1e-3)
    np.testing.assert_allclose(fit.table["bias:session"], np.diff(logits)[:, 0], atol=1e-3)
    expected = stats.mstats.trimmed_mean_ci(np.diff(logits)[:, 0], alpha=0.1)
    np.testing.assert_allclose(fit.effects[["low", "high"]].iloc[0], expected, atol=0.01)
    fit.table.to_csv(tmp_path / "fits.csv", index=False)
    replayed = aifgym.replay(Leaning, table, fits=tmp_path / "fits.csv")
    np.testing.assert_allclose(replayed.log_likelihood, fit.table["log_likelihood"])


def test_a_slope_keeps_its_scale_when_a_fit_with_other_bounds_is_replayed(subjects):
    table = aifgym.fitting.trial_table(subjects).assign(late=lambda t: 1 * (t["trial"] > 40))
    plain = aifgym.fit("m1", table, bounds={"tau": (0, 50)})
    fit = aifgym.fit("m1", table, effects="tau ~ late", bounds={"tau": (0, 50)})
    assert (fit.table["log_likelihood"] > plain.table["log_likelihood"] - 1e-6).all()
    replayed = aifgym.replay("m1", table, fits=fit.table)
    np.testing.assert_allclose(replayed.log_likelihood, fit.table["log_likelihood"])


def test_reliability_is_not_weakened_by_the_noise_of_each_visit():
    logits = np.random.default_rng(0).multivariate_normal([0, 0], [[0.1, 0.08], [0.08, 0.1]], 200)
    table = study(logits)
    found = aifgym.fit(Leaning, table, "hierarchical", reliability="session").reliability.iloc[0]
    naive = np.corrcoef(seen_logits(table).T)[0, 1]
    assert found["correlation"] > naive + 0.15
    assert found["low"] < np.corrcoef(logits.T)[0, 1] < found["high"]


def test_without_data_the_sampler_gives_back_its_priors(table):
    class Deaf(Leaning):
        parameters = {"idle": Parameter(0.5, 0, 1, prior="beta(2, 5)")}

    fit = aifgym.fit(
        Deaf,
        table.query("subject < 5"),
        "hierarchical",
        fix={"bias": 0},
        reliability="session",
        effort=8,
    )
    group, ends = fit.group.iloc[0], [0.05, 0.95]
    np.testing.assert_allclose(
        group[["median_low", "median_high"]].tolist(), stats.beta(2, 5).ppf(ends), atol=0.03
    )
    spread = group[["spread_logit_low", "spread_logit_high"]].tolist()
    np.testing.assert_allclose(spread, stats.gamma(2).ppf(ends), rtol=0.15)
    assert fit.reliability["correlation"][0] == pytest.approx(0, abs=0.08)


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        ({}, {"effects": "bias ~ sex"}, "no column sex"),
        ({}, {"effects": "bais ~ age"}, "Did you mean 'bias'"),
        ({}, {"effects": "bias ~ 0 + group"}, "keep its intercept"),
        ({}, {"effects": "bias ~ age + (1 | subject)"}, "are implied"),
        ({}, {"effects": "bias ~ group:age"}, r"Write group \* age"),
        ({}, {"effects": "bias ~ C(group, 'c')"}, "Unknown level of group"),
        ({}, {"effects": "bias ~ age", "method": "mle"}, "between subjects"),
        ({}, {"reliability": "group"}, "more than one group"),
        (
            {"x": lambda t: 12 * t["age"]},
            {"effects": "~ age + x"},
            "x cannot be told apart from age",
        ),
        ({"x": 1}, {"effects": "~ x"}, "x is 1 throughout"),
        (
            {"x": lambda t: t["age"].mask(t["subject"] == 7)},
            {"effects": "~ x"},
            "x is blank for subjects 7,",
        ),
        ({"x": lambda t: t["age"].mask(t.index == 5, 9)}, {"effects": "~ x"}, "within subject 0,"),
    ],
)
def test_a_design_that_cannot_be_estimated_is_named(table, change, keywords, message):
    with pytest.raises(AifgymError, match=message):
        aifgym.fit(Leaning, table.assign(**change), **{"method": "hierarchical"} | keywords)


@pytest.mark.parametrize("template", ["{}", "C({})", "C(group, {})", "I({})", "{{{}}}"])
def test_a_formula_never_runs_code(table, tmp_path, template):
    call = f"open('{tmp_path / 'ran'}', 'w')"
    with pytest.raises(AifgymError, match="is not a column"):
        aifgym.fit(Leaning, table, "hierarchical", effects="bias ~ " + template.format(call))
    assert not (tmp_path / "ran").exists()


def test_intervals_cover_in_a_few_simulated_studies():
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage_study.py"))
    tables = [benchmark["effects_of"](seed, "hierarchical") for seed in range(4)]
    found = benchmark["summary"](pd.concat(tables, ignore_index=True))
    assert found["coverage"].mean() > 0.65
    np.testing.assert_allclose(found["mean_estimate"], found["truth"], rtol=0.4, atol=0.015)


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # of pandas, within ArviZ 0.23
def test_mcmc_goes_on_until_arviz_too_calls_it_converged(table):
    pytest.importorskip("h5netcdf")
    arviz = mcmc._arviz()
    models = [Leaning, aifgym.model(Leaning, "narrow", bounds={"bias": (-0.5, 0.5)})]
    fit = aifgym.fit(models, table.query("subject < 9"), "mcmc", effects="~ group")
    posterior = fit.posteriors["Leaning"]
    assert fit.table["converged"].all()
    assert arviz.rhat(posterior)["group_spread"].max() < 1.01
    assert arviz.ess(posterior, method="tail")["bias"].min() > 400
    ours, theirs = fit.comparison(), arviz.compare(fit.posteriors)
    assert "pxp" not in " ".join(ours) and ours["model"].tolist() == theirs.index.tolist()
    np.testing.assert_allclose(
        ours["elpd_diff"].abs(), theirs["elpd_diff"].abs(), rtol=0.1, atol=0.1
    )
    np.testing.assert_allclose(ours["se_diff"], theirs["dse"], rtol=0.05, atol=0.1)
    for mistake in (fit.log_evidence, lambda: select_models(fit.by_subject())):
        with pytest.raises(AifgymError, match="not evidence"):
            mistake()


def test_short_chains_are_not_called_converged(table):
    pytest.importorskip("h5netcdf")
    fit = aifgym.fit(Leaning, table.query("subject < 9"), "mcmc", warmup=10, draws=50)
    assert not fit.table["converged"].any()


def test_diagnostics_and_leave_one_out_equal_arvizs():
    pytest.importorskip("h5netcdf")
    arviz, random = mcmc._arviz(), np.random.default_rng(0)
    draws = random.normal(size=(4, 300, 3)) + np.arange(4)[:, None, None] * [0, 0, 0.3]
    for step in range(1, 300):
        draws[:, step] += [0, 0.8, 0.5] * draws[:, step - 1]
    draws = draws.round(1)  # for ties
    for ours, theirs in [
        (convergence.r_hat, arviz.rhat),
        (convergence.bulk_ess, arviz.ess),
        (convergence.tail_ess, lambda x: arviz.ess(x, method="tail", prob=(0.05, 0.95))),
    ]:
        expected = [theirs(draws[..., index]) for index in range(3)]
        np.testing.assert_allclose(
            ours(draws), expected, rtol=1e-3 if ours is convergence.r_hat else 0.03
        )
    if hasattr(arviz, "psislw"):
        log_probs = -np.exp(random.normal(size=(1000, 4)) * [0.1, 0.4, 0.7, 1])
        log_weights, shapes = arviz.psislw(-log_probs.T)
        expected = special.logsumexp(log_weights + log_probs.T, axis=1)
        np.testing.assert_allclose(leave_one_out(log_probs), [expected, shapes], rtol=1e-6)
