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
from aifgym.fitting.effects.covariates import levels_of
from aifgym.fitting.effects.formula import Factor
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
    fit, logits = aifgym.fit(Leaning, table, "mle", effects="~ session"), seen_logits(table)
    np.testing.assert_allclose(fit.table["bias"], logits.mean(1), atol=1e-3)
    np.testing.assert_allclose(fit.table["bias:session"], np.diff(logits)[:, 0], atol=1e-3)
    fit.table.to_csv(tmp_path / "fits.csv", index=False)
    replayed = aifgym.replay(Leaning, table, fits=tmp_path / "fits.csv")
    np.testing.assert_allclose(replayed.log_likelihood, fit.table["log_likelihood"])


def test_a_slope_keeps_its_scale_when_a_fit_with_other_bounds_is_replayed(subjects):
    table = aifgym.fitting.trial_table(subjects).assign(late=lambda t: 1 * (t["trial"] > 40))
    plain = aifgym.fit("m1", table, bounds={"tau": (0, 50)})
    fit = aifgym.fit("m1", table, "mle", effects="tau ~ late", bounds={"tau": (0, 50)})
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
        ({}, {"effects": "bias ~ age + age^2"}, "have age once"),
        ({}, {"effects": "bias ~ group + age**2"}, "have age once"),
        ({}, {"effects": "bias ~ age + age:age"}, "have age once"),
        ({}, {"effects": "bias ~ session - age"}, "leave age out"),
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


def test_intervals_of_effects_cover_as_often_as_they_say():
    """Each bound is three standard errors from what right intervals give, whatever the seeds."""
    traits, found = [f"trait{index}" for index in range(7)], []
    for seed in range(30):
        random = np.random.default_rng(seed)
        values, truth = random.normal(size=(30, 7)), random.normal(0, 0.2, 8)
        changes = random.normal(truth[7], 0.5, (30, 1)) * [-0.5, 0.5]
        logits = (values @ truth[:7] + random.normal(0, 0.5, 30))[:, None] + changes
        table = study(logits, seed + 100, **dict(zip(traits, values.T, strict=True)))
        fit = aifgym.fit(Leaning, table, effects=f"~ {' + '.join(traits)} + session")
        found.append(fit.effects.assign(truth=truth))
    found = pd.concat(found)
    assert 0.84 < found["truth"].between(found["low"], found["high"]).mean() < 0.96
    errors = (found["estimate"] - found["truth"]) / ((found["high"] - found["low"]) / 3.29)
    for _, own in errors.groupby(found["term"] == "session"):
        assert own.std() == pytest.approx(1, abs=3 / np.sqrt(2 * len(own)))
    # Intervals that lean toward 0, or away from it, would make the errors follow the truth.
    assert abs(np.corrcoef(errors, found["truth"])[0, 1]) < 3 / np.sqrt(len(errors))


def test_the_coverage_study_recovers_the_effects_on_a_learner():
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage_study.py"))
    tables = [benchmark["effects_of"](seed, "hierarchical") for seed in range(4)]
    found = benchmark["summary"](pd.concat(tables, ignore_index=True))
    assert found["coverage"].mean() > 0.65
    np.testing.assert_allclose(found["mean_estimate"], found["truth"], rtol=0.4, atol=0.015)


class Mirrored(Leaning):
    parameters = {"bias": Parameter(0.5, -3, 3)}

    def policy(self, p, state):
        return Softmax(p.bias**2 * np.array([0.0, 1.0]))


def test_two_equal_peaks_are_both_in_the_interval_and_the_evidence():
    table = study(np.full((1, 3), 1.7))
    row, logit = aifgym.fit(Mirrored, table, "map").table.iloc[0], np.arange(-4000, 4000) / 1e3
    bias, seconds = 6 * special.expit(logit) - 3, (table["choice"] == 2).sum()
    joint = special.expit(bias**2) ** seconds * special.expit(-(bias**2)) ** (180 - seconds)
    joint *= stats.norm(special.logit(3.5 / 6), 1.5).pdf(logit)
    assert row["log_evidence"] == pytest.approx(np.log(joint.sum() / 1e3), abs=0.02)
    ends = bias[np.searchsorted(joint.cumsum() / joint.sum(), [0.05, 0.95])]
    np.testing.assert_allclose([row["bias_low"], row["bias_high"]], ends, atol=0.02)


@pytest.mark.parametrize("method", ["hierarchical", "mcmc"])
def test_a_group_with_two_equal_peaks_shows_both_and_is_not_called_converged(method, monkeypatch):
    pytest.importorskip("h5netcdf")
    monkeypatch.setattr("aifgym.fitting.methods.hierarchical.MOST_SWEEPS", 300)
    table = study(np.random.default_rng(0).normal(1.7, 0.2, (12, 3)))
    fit = aifgym.fit(Mirrored, table, method, warmup=50, draws=200)
    assert (fit.table["bias_low"] < -1).all() and (fit.table["bias_high"] > 1).all()
    assert not fit.table["converged"].any()
    assert "the chains disagree about bias" in fit.cautions()[0]


@pytest.fixture(scope="module")
def scored_twice():
    """People with higher scores lean more, but nobody's leaning follows a change in the score."""
    random = np.random.default_rng(1)
    usual = random.normal(size=60)
    scores = usual[:, None] + random.normal(0, 0.25, (60, 2))
    table = study(0.8 * usual[:, None] + random.normal(0, 0.2, (60, 1)) + [0, 0])
    return table.assign(score=scores.repeat(TRIALS)), scores


def test_a_difference_between_people_is_not_an_effect_within_them(scored_twice):
    table, scores = scored_twice
    fit, logits = aifgym.fit(Leaning, table, effects="bias ~ score"), seen_logits(table)
    within, between = (row for _, row in fit.effects.iterrows())
    assert (fit.method, within["term"], between["term"]) == ("hierarchical", "score", "mean(score)")
    of_changes = np.linalg.lstsq(np.diff(scores), np.diff(logits))[0].item()
    assert within["estimate"] == pytest.approx(of_changes, abs=0.08)
    assert within["low"] < 0 < within["high"] < between["low"]
    seconds = (table["choice"] - 1).groupby(table["subject"]).sum()
    unbiased = np.log((seconds + 0.5) / (2 * TRIALS - seconds + 0.5))
    of_means = stats.linregress(scores.mean(1), unbiased).slope
    assert between["estimate"] == pytest.approx(of_means, abs=0.04)


def test_a_condition_that_some_people_get_more_often_is_parted_in_its_interactions_too():
    random, is_second = np.random.default_rng(0), np.arange(48) % 2
    drug = random.random((48, 8)) < random.uniform(0.15, 0.85, (48, 1))
    own = 3 * (drug.mean(1, keepdims=True) - 0.5)
    table = study(own + 0.5 * drug * is_second[:, None], group=is_second)
    table["pill"] = np.where(drug, "b", "a").repeat(TRIALS)
    effects = aifgym.fit(Leaning, table, effects="~ group * pill").effects.set_index("term")
    assert effects.index[3:].tolist() == ["mean(pill[T.b])", "group:mean(pill[T.b])"]
    np.testing.assert_allclose(effects["estimate"][1:3], [0, 0.5], atol=0.12)
    np.testing.assert_allclose(effects["estimate"][3:], [3, 0.5], atol=0.3)


def test_a_column_that_differs_mostly_between_people_compares_people():
    random = np.random.default_rng(0)
    group, usual = np.arange(40) % 2, random.normal(5, 1, (40, 1))
    table = study(np.where(group[:, None], 0.6, -0.6) * (usual - 5) + [0, 0], group=group)
    table["score"] = (usual + random.normal(0, 0.1, (40, 2))).repeat(TRIALS)
    effects = aifgym.fit(Leaning, table, effects="~ group * score").effects.set_index("term")
    assert effects["estimate"]["group"] == pytest.approx(-6, abs=0.8)
    table = study(group[:, None] + [-0.5, -0.5], group=np.where(group, "patient", "control"))
    table.loc[(table["subject"] < 8) & (table["session"] == 2), "group"] = "patient"
    medians = aifgym.fit(Leaning, table, effects="~ group").by_group["median"]
    np.testing.assert_allclose(medians, [-0.5, 0.5], atol=0.15)


def test_an_age_that_rises_with_the_visit_has_only_its_mean(table, pooled):
    older = table.assign(age=table["age"] + table["session"])
    fit = aifgym.fit(Leaning, older, effects="~ C(group, 'control') + age + session")
    assert fit.effects["term"].tolist()[2:] == ["session", "mean(age)"]
    expected = pooled.effects["estimate"][[3, 2]]
    np.testing.assert_allclose(fit.effects["estimate"][2:], expected, rtol=0.1)


def test_means_that_a_trait_explains_do_not_become_an_effect_of_that_trait():
    is_late = np.arange(30) % 2
    days = 4 * is_late[:, None] + np.arange(3)
    table = study(0.3 * (days - 3), late=is_late).assign(day=days.repeat(TRIALS))
    effects = aifgym.fit(Leaning, table, effects="~ late + day").effects.set_index("term")
    assert effects.index.tolist() == ["late", "day"]
    assert effects["low"]["late"] < 0 < effects["high"]["late"] < 0.6


def test_a_subjects_own_mean_is_kept_for_a_replay_of_part_of_the_data(scored_twice, tmp_path):
    table = scored_twice[0].query("subject < 6")
    fit, logits = aifgym.fit(Leaning, table, "mle", effects="~ score"), seen_logits(table)
    np.testing.assert_allclose(fit.table["bias"], logits.mean(1), atol=1e-3)
    fit.table.drop(columns="log_likelihood").to_csv(tmp_path / "fits.csv", index=False)
    replayed = aifgym.replay(Leaning, table.query("session == 2"), fits=tmp_path / "fits.csv")
    second = special.expit(logits[:, 1])
    expected = TRIALS * (second * np.log(second) + (1 - second) * np.log1p(-second))
    np.testing.assert_allclose(replayed.log_likelihood, expected, rtol=1e-5)


def test_slopes_that_version_0_3_0_wrote_are_replayed():
    table = study(np.zeros((1, 2))).assign(x=lambda t: 3.0 * t["session"])
    slopes = '[["bias", [["x", null]], 2.0, 4.0, [-Infinity, Infinity]]]'
    fits = pd.DataFrame({"subject": [0], "bias": 0.5, "bias:x": 0.25, "slopes": slopes})
    signs = 2 * table["choice"] - 3
    expected = special.log_expit(signs * (0.5 + 0.25 * (table["x"] - 2))).sum()
    assert aifgym.replay(Leaning, table, fits=fits).log_likelihood[0] == pytest.approx(expected)


@pytest.mark.parametrize("method", ["mle", "map"])
def test_only_the_group_model_gives_a_groups_effect(table, method):
    fit = aifgym.fit(Leaning, table.query("subject < 6"), method, effects="~ session")
    assert fit.effects is None and "bias:session" in fit.table
    assert "method='hierarchical'" in fit.cautions()[0]


def test_a_categorical_keeps_its_order_and_a_name_with_spaces_can_be_labels(table):
    order = ["control", "b", "a"]
    people = table.groupby("subject")[["group"]].first().reset_index()
    people["dose group"] = pd.Categorical(people.pop("group"), order, ordered=True)
    visits = pd.Categorical.from_codes(2 - table["session"], ["pre", "post"], ordered=True)
    data = aifgym.read_data(table.assign(session=visits), subjects=people)
    assert data.steps.columns["session"][0] == "pre"
    fit = aifgym.fit(Leaning, data, effects="~ C(`dose group`) + session")
    terms = ["dose group[T.b]", "dose group[T.a]", "session[T.post]"]
    assert fit.effects["term"].tolist() == terms
    assert np.sign(fit.effects["estimate"]).tolist() == [-1, 1, -1]


@pytest.mark.parametrize(
    ("values", "is_refused"),
    [
        ([*range(20, 59), 999], True),
        ([*range(20, 45), *[999] * 15], True),
        ([*range(20, 58), -99, 420], True),
        ([*range(18, 57), 99], True),
        ([0, 1] * 19 + [0, 9], True),
        ([*range(81, 120), 0], True),
        ([0, 5] * 18 + [20] * 4, False),
        ([*range(61, 101)], False),
        ([0] * 39 + [1], False),
        ([0, 1, 10, 100] * 10, False),
        (np.exp(special.ndtri((np.arange(40) + 0.5) / 40)), False),
    ],
)
def test_a_value_that_would_decide_an_effect_alone_is_refused(values, is_refused):
    data = aifgym.read_data(study(np.zeros((40, 1)), age=values))
    if is_refused:
        with pytest.raises(
            AifgymError, match=r"column age: (-?9+|0) is so far from the other values"
        ):
            levels_of(data, Factor("age"))
    else:
        assert levels_of(data, Factor("age")) is None


def test_subjects_with_a_blank_score_can_be_left_out_as_advised(table):
    table = table.assign(x=table["age"].mask(table["subject"] == 7))
    with pytest.raises(AifgymError, match=r"leave those subjects out with keep={'x': '\*'}\.$"):
        aifgym.fit(Leaning, table, effects="~ x")
    assert "7" not in aifgym.read_data(table, keep={"x": "*"}).subjects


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
