from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import aifgym
from aifgym import AifgymError
from aifgym.agents import BanditAgent, OneRateLearner, Parameter, Probabilities, Softmax
from aifgym.fitting import select_models, trial_table
from aifgym.fitting.optimising.family import Family
from aifgym.fitting.optimising.optimiser import Descent
from aifgym.fitting.optimising.probing import find_jumps


class Greedy(OneRateLearner):
    parameters = {"tau": Parameter(1, 0, 2, free=False), "epsilon": Parameter(0.1, 0, 1)}

    def policy(self, p, state):
        greedy = jnp.arange(self.arms) == state["q"].argmax()
        return Probabilities((1 - p.epsilon) * greedy + p.epsilon / self.arms)


@pytest.fixture(scope="module")
def greedy():
    truth = {"alpha": np.linspace(0.05, 0.9, 12), "epsilon": np.linspace(0.4, 0.05, 12)}
    data = aifgym.rollout("CounterfactualBandit-v0", Greedy, runs=12, **truth)
    return data, truth


def test_a_learning_rate_behind_an_argmax_is_searched_to_the_best_of_a_fine_grid(greedy):
    data, truth = greedy
    table = aifgym.fit(Greedy, data).table
    assert (table["no_gradient"] == "alpha").all() and table["converged"].all()
    assert (
        table["log_likelihood"] + 1e-6 > aifgym.replay(Greedy, data, **truth).log_likelihood
    ).all()
    alpha = np.linspace(0, 1, 2001)[:, None]
    for row, episode in zip(table.itertuples(), data.each_episode(), strict=True):
        q, misses, count = np.zeros((len(alpha), 4)), 0, len(episode.actions)
        for choice, seen in zip(episode.actions, episode.observations["outcomes"][1:], strict=True):
            misses, q = misses + (q.argmax(1) != choice), q + alpha * (seen - q)
        share = misses.min() / count
        best = special.xlogy(count * share, share / 3) + special.xlogy(
            count * (1 - share), 1 - share
        )
        assert row.log_likelihood > best - 1e-4


@pytest.mark.parametrize("method", ["map", "hierarchical"])
def test_the_other_methods_find_it_too(greedy, method):
    data, truth = greedy
    table = aifgym.fit(Greedy, data, method).table
    assert (table["no_gradient"] == "alpha").all() and table["converged"].all()
    # Above a half, any rate picks the same arms here.
    rows, true = table[:5], truth["alpha"][:5]
    assert np.abs(rows["alpha"] - true).max() < 0.05
    assert (rows["alpha_high"] - rows["alpha_low"]).max() < 0.12


class Odd(OneRateLearner):
    """`edge` has a gradient and jumps too, `gain` only a kink, and `scale` mimics `tau`."""

    parameters = {name: Parameter(0.5, 0.1, 1) for name in ("edge", "cut", "gain", "scale")}

    def policy(self, p, state):
        q = state["q"]
        cut = (p.cut + jax.lax.stop_gradient(p.cut)) * q**2
        return Softmax(p.tau * p.scale * q + (q > p.edge) * p.edge + jnp.abs(q - p.gain) + cut)


def test_jumps_are_told_from_kinks(subjects):
    model = aifgym.model(Odd)
    jumps = find_jumps(Family([model], subjects, "none"))[0]
    assert np.array(model.free)[jumps].tolist() == [
        "alpha",
        "edge",
        "cut",
    ]  # alpha moves q past the edge


def test_parameters_that_trade_off_exactly_are_named(subjects):
    fit = aifgym.fit(Odd, subjects.select([0, 1]), fix={"edge": 0.5, "cut": 0.5})
    assert fit.table["trades_off"].tolist() == ["tau scale"] * 2
    assert "trade off exactly" in fit.cautions()[0] and "(tau, scale)" in fit.cautions()[0]


def test_more_effort_never_finds_less(subjects):
    usual, more = (aifgym.fit(Odd, subjects.select([0, 1, 2]), effort=n).table for n in (1, 2))
    assert (more["log_likelihood"] >= usual["log_likelihood"]).all()


def test_the_likelihoods_derivatives_equal_those_by_hand(subjects):
    family = Family([aifgym.model("m1")], subjects, "none")
    point, episode = np.array([[0.7, 0.6]]), subjects.episode(4)
    objective, lane = family.objective(), (np.array([4]), np.array([0]), point)
    (value,), (gradient,) = objective.gradients(*lane)
    coordinates = family.coordinates
    alpha, tau = coordinates.values(point)[0, :2]
    q, by_alpha, scores, total = np.zeros(4), np.zeros(4), [], 0
    for choice, seen in zip(episode.actions, episode.observations["outcomes"][1:], strict=True):
        surprise = np.eye(4)[choice] - special.softmax(tau * q)
        total += special.log_softmax(tau * q)[choice]
        scores.append([tau * surprise @ by_alpha, surprise @ q])
        q, by_alpha = q + alpha * (seen - q), (1 - alpha) * by_alpha + seen - q
    k = coordinates.curvature[0]
    scores = np.array(scores) * coordinates.high[0] * k * np.exp(k * point[0]) / np.expm1(k)
    assert value == pytest.approx(total, rel=1e-12)
    np.testing.assert_allclose(gradient, scores.sum(0), rtol=1e-10)
    np.testing.assert_allclose(objective.fisher(*lane)[0], scores.T @ scores, rtol=1e-10)


LAGS = 9


class Lagged(OneRateLearner):
    """Eleven parameters, which are enough for reverse mode. It keeps learning across episodes."""

    parameters = {f"lag_{i}": Parameter(0.0, -3, 3) for i in range(LAGS)}

    def start(self, p, observation):
        first = {"q": p.alpha * jnp.arange(4.0), "chosen": jnp.full(LAGS, -1)}
        return super().start(p, observation) | first

    def resume(self, p, state, observation):
        return state | {"q": p.alpha * state["q"]}

    def policy(self, p, state):
        weights = jnp.stack([getattr(p, f"lag_{i}") for i in range(LAGS)])
        bonus = ((state["chosen"] == jnp.arange(4)[:, None]) * weights).sum(1)
        return Softmax(p.tau * self.valued(state["q"]) + bonus)

    def valued(self, q):
        return q

    def update(self, p, state, step):
        chosen = jnp.append(step.action, state["chosen"][:-1])
        return super().update(p, state, step) | {"chosen": chosen}


class LaggedWithLoop(Lagged):
    def valued(self, q):
        return jax.lax.while_loop(lambda x: x.max() > 5, lambda x: x / 2, q)


class LaggedWithHiddenNan(Lagged):
    def valued(self, q):
        return jnp.where(q > 5, jnp.sqrt(q - 5), q)


@pytest.mark.parametrize("agent", [Lagged, LaggedWithLoop, LaggedWithHiddenNan])
def test_the_derivatives_of_many_parameters_equal_differences_of_replays(agent):
    env = gym.make("aifgym/CounterfactualBandit-v0", blocks=[20])
    data = aifgym.rollout(env, "m1", runs=2, episodes=3)
    family = Family([aifgym.model(agent)], data, "none")
    point = np.linspace(0.3, 0.6, LAGS + 2)[None]
    objective, lane = family.objective(), (np.array([1]), np.array([0]), point)
    (value,), (gradient,) = objective.gradients(*lane)
    _, undefined = objective._descend_exactly(*lane[:2], Descent.starting_at(point), 1)
    assert undefined[0] == (agent is not Lagged)

    nudges = 1e-6 * np.r_[np.eye(LAGS + 2), -np.eye(LAGS + 2), 0 * point]
    values = dict(
        zip(family.runtime.names, family.coordinates.values(point + nudges).T, strict=True)
    )
    replayed = aifgym.replay(agent, data.select([1] * len(nudges)), **values)
    above, below, here = np.split(replayed.log_probs.reshape(-1, 60), [LAGS + 2, -1])
    scores = (above - below) / 2e-6
    assert value == pytest.approx(here.sum(), rel=1e-12)
    np.testing.assert_allclose(gradient, scores.sum(1), atol=1e-6)
    np.testing.assert_allclose(objective.fisher(*lane)[0], scores @ scores.T, atol=1e-5)


def test_many_parameters_reach_the_optimum_that_scipy_finds(subjects):
    data = subjects.select([0])
    fit, names = aifgym.fit(Lagged, data), aifgym.model(Lagged).free

    def loss(x):
        q, chosen, total = x[0] * np.arange(4.0), np.zeros((LAGS, 4)), 0
        for choice, seen in zip(
            data.steps.actions, data.steps.observations["outcomes"][1:], strict=True
        ):
            logits = x[1] * q + x[2:] @ chosen
            total += np.log(np.exp(logits).sum()) - logits[choice]
            q, chosen = q + x[0] * (seen - q), np.r_[np.eye(4)[[choice]], chosen[:-1]]
        return total

    found = optimize.minimize(
        loss, [0.3, 3] + [0] * LAGS, bounds=[(0, 1), (0, 100)] + [(-3, 3)] * LAGS
    )
    assert fit.table["converged"].all()
    assert -fit.table["log_likelihood"][0] == pytest.approx(loss(fit.table[names].to_numpy()[0]))
    assert -fit.table["log_likelihood"][0] <= found.fun + 1e-6


def overflowing(xp, k, tau, offer):
    return 0.02 + 0.96 / (1 + xp.exp(-tau * (offer - k)))


def root_of_zero(xp, k, tau, offer):
    return 1 / (1 + xp.exp(2 - tau * xp.sqrt(xp.maximum(offer - k, 0))))


def without_a_derivative(xp, k, tau, offer):
    betainc = special.betainc if xp is np else jax.scipy.special.betainc
    return 0.01 + 0.98 * betainc(k / 5 + 0.1, tau + 0.1, xp.clip(offer / 41, 0.01, 1))


@pytest.mark.parametrize("chance", [overflowing, root_of_zero, without_a_derivative])
def test_the_optimum_is_found_where_the_likelihood_is_finite_and_its_gradient_is_not(chance):
    class Accepting(BanditAgent):
        inputs = ("offer",)
        parameters = {"k": Parameter(5, 0, 30), "tau": Parameter(1, 0, 10)}

        def start(self, p, observation):
            return {}

        def policy(self, p, state):
            accept = chance(jnp, p.k, p.tau, state["offer"])
            return Probabilities(jnp.stack([1 - accept, accept]))

        def update(self, p, state, step):
            return {}

    def loss(x):
        with np.errstate(over="ignore", divide="ignore"):
            accept = chance(np, *x, offers)
            return -np.log(np.where(accepted, accept, 1 - accept)).sum()

    random = np.random.default_rng(0)
    offers = np.append(random.integers(10, 40, 300), -900.0)
    with np.errstate(over="ignore"):
        accepted = random.random(301) < chance(np, 20.5, 2.0, offers)
    table = pd.DataFrame({"subject": 1, "offer": offers, "choice": 1 * accepted, "reward": 0})
    row = aifgym.fit(Accepting, table).table.iloc[0]
    theirs = optimize.minimize(loss, [20.5, 2], method="Nelder-Mead", bounds=[(0, 30), (0, 10)])
    assert -row["log_likelihood"] == pytest.approx(loss(row[["k", "tau"]].tolist()))
    assert -row["log_likelihood"] <= theirs.fun + 1e-4
    assert aifgym.fit(Accepting, table, "map").table["positive_definite"].all()


def test_an_agent_that_solves_large_equations_can_be_fitted_from_several_threads():
    """Without a lock this never ends, as each batch of factorisations waits for the other."""

    class Smoothing(OneRateLearner):
        def policy(self, p, state):
            smoothed = jnp.linalg.solve(np.eye(40) + p.alpha, jnp.tile(state["q"], 10))
            return Softmax(p.tau * smoothed[:4])

    data = aifgym.rollout(gym.make("aifgym/CounterfactualBandit-v0", blocks=[10]), "m1", runs=4)
    with ThreadPoolExecutor(2) as executor:
        fit = aifgym.fit(Smoothing, data, executor=executor, chunk_size=2)
    replayed = aifgym.replay(Smoothing, data, fits=fit)
    np.testing.assert_allclose(fit.table["log_likelihood"], replayed.log_likelihood)


def test_thompson_sampling_is_smooth_where_choices_are_nearly_impossible():
    data = aifgym.rollout("aifgym/CounterfactualBandit-v0", "m1", runs=4, alpha=0.6, tau=8)
    assert not find_jumps(Family([aifgym.model("thompson")], data, "none")).any()


class Coin(BanditAgent):
    parameters = {"x": Parameter(0.0), "odds": Parameter(1.0, 0, free=False)}

    def start(self, p, observation):
        return {}

    def policy(self, p, state):
        return Softmax((p.x / 100 + jnp.log(p.odds)) * np.array([0.0, 1.0]))

    def update(self, p, state, step):
        return {}


COINS = pd.DataFrame({"subject": "a", "choice": [1] * 4 + [2] * 16, "reward": 0})


def test_parameters_with_no_bound_or_one():
    assert aifgym.fit(Coin, COINS).table["x"][0] == pytest.approx(100 * np.log(4), rel=1e-3)
    row = aifgym.fit(Coin, COINS, fix={"x": 0}, free="odds").table.iloc[0]
    assert row["odds"] == pytest.approx(4, rel=1e-3) and row["on_bound"] == ""


def test_under_a_stated_prior_the_mode_interval_and_evidence_are_exact():
    keywords = {"fix": {"x": 0}, "free": "odds", "priors": {"odds": "gamma(3, scale=2)"}}
    row, odds = aifgym.fit(Coin, COINS, "map", **keywords).table.iloc[0], np.arange(1, 60000) / 1e3
    joint = odds**16 / (1 + odds) ** 20 * stats.gamma(3, scale=2).pdf(odds)
    assert row["odds"] == pytest.approx(odds[joint.argmax()], abs=2e-3)
    assert row["log_evidence"] == pytest.approx(np.log(joint.sum() / 1e3), abs=0.02)
    ends = odds[np.searchsorted(joint.cumsum() / joint.sum(), [0.05, 0.95])]
    np.testing.assert_allclose([row["odds_low"], row["odds_high"]], ends, rtol=0.04)


def test_a_mode_on_a_kink_has_its_exact_evidence_and_interval():
    class Peaked(Coin):
        parameters = {"x": Parameter(0.0, prior=(0.3, 1))}

        def policy(self, p, state):
            return Softmax((0.5 - jnp.abs(p.x)) * np.array([0.0, 1.0]))

    row, x = aifgym.fit(Peaked, COINS, "map").table.iloc[0], np.arange(-5000, 5000) / 1e3
    second = special.expit(0.5 - np.abs(x))
    joint = second**16 * (1 - second) ** 4 * stats.norm(0.3, 1).pdf(x)
    assert row["x"] == pytest.approx(0, abs=1e-4)
    assert row["log_evidence"] == pytest.approx(np.log(joint.sum() / 1e3), abs=0.03)
    ends = x[np.searchsorted(joint.cumsum() / joint.sum(), [0.05, 0.95])]
    np.testing.assert_allclose([row["x_low"], row["x_high"]], ends, atol=0.03)


def test_under_kools_priors_no_mode_is_below_theirs(shared):
    data = aifgym.read_data(shared / "data" / "kool2016" / "trials.csv", missing=[-1]).select(
        range(12)
    )
    theirs = pd.read_csv(shared / "reference" / "kool_published_fits.csv").head(12)
    priors = dict.fromkeys(["alpha", "trace", "weight"], "uniform")
    priors |= {"tau": "gamma(shape=4.82, scale=0.88)", "stickiness": "normal(0.15, 1.42)"}

    def log_posterior(fits):
        tau, stickiness = stats.gamma(4.82, scale=0.88), stats.norm(0.15, 1.42)
        return (
            fits["log_likelihood"] + tau.logpdf(fits["tau"]) + stickiness.logpdf(fits["stickiness"])
        )

    ours = aifgym.fit("hybrid", data, "map", priors=priors).table
    assert ours["positive_definite"].all()
    assert (log_posterior(ours) > log_posterior(theirs) - 1e-6).all()


def test_no_parameter_shares_a_column_with_anything_else(subjects):
    class Two(OneRateLearner):
        parameters = {"alpha_high": Parameter(0.25, 0, 1, free=False)}

    table = trial_table(subjects).assign(alpha=7, bic="x")
    found = aifgym.fit(Two, table, "map").table
    assert (found["alpha_high"] == 0.25).all() and (found["data_alpha"] == 7).all()
    assert found["alpha"].between(found["alpha_low"], found["alpha_interval_high"]).all()
    assert (found["data_bic"] == "x").all()
    clashing = type("Clashing", (Two,), {"parameters": {"log_evidence": Parameter(0, -1, 1)}})
    with pytest.raises(AifgymError, match="another name"):
        aifgym.fit(clashing, table, "map")


def test_selection_knows_a_table_of_bics_whether_or_not_it_was_converted(subjects):
    fit = aifgym.fit("m1,m2a", subjects)
    bics = fit.by_subject()
    expected = select_models(-bics.to_numpy() / 2).alpha
    for given in (bics, -bics / 2, bics.iloc[::-1], fit.by_subject("bic"), fit.log_evidence()):
        np.testing.assert_allclose(select_models(given).alpha, expected)


def test_a_fit_refuses_data_that_were_read_otherwise(subjects):
    table = trial_table(subjects).assign(block=lambda t: (t["trial"] - 1) // 20)
    fit = aifgym.fit("m1", aifgym.read_data(table, carry_over=True))
    replayed = aifgym.replay("m1", table, fits=fit.table)
    np.testing.assert_allclose(replayed.log_likelihood, fit.table["log_likelihood"])
    aifgym.replay("m1", aifgym.read_data(table, carry_over=True, missing=[9]), fits=fit)
    with pytest.raises(AifgymError, match="read with carry_over=True"):
        aifgym.replay("m1", aifgym.read_data(table), fits=fit)
