"""A method that a subclass of one of our distributions overrides is the one that counts."""

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import aifgym
from aifgym import AifgymError
from aifgym.agents import Agent, BanditAgent, Gaussian, Parameter, Perseveration, Softmax


class Laplace(Gaussian):
    def log_prob(self, action):
        return (-jnp.abs(action - self.mean) / self.sigma - jnp.log(2 * self.sigma)).sum()


class DrawnLaplace(Laplace):
    def sample(self, uniforms):
        centred = uniforms - 0.5
        return self.mean - self.sigma * jnp.sign(centred) * jnp.log1p(-2 * jnp.abs(centred))


class OnlyDrawn(Gaussian):
    sample = DrawnLaplace.sample


def aiming(kind):
    class Aiming(Agent):
        parameters = {"spread": Parameter(0.1, 0.01, 5)}

        def start(self, p, observation):
            return {}

        def policy(self, p, state):
            return kind(jnp.zeros(1), p.spread)

        def update(self, p, state, step):
            return {}

    return Aiming


def test_a_gaussians_subclass_acts_and_is_fitted_by_its_own_methods():
    played = aifgym.rollout("Pendulum-v1", aiming(DrawnLaplace), episodes=3, details=True)
    actions = played.steps.actions[:, 0].astype(float)
    assert stats.kstest(actions, stats.laplace(0, 0.1).cdf).pvalue > 0.01
    np.testing.assert_allclose(played.steps.log_probs, stats.laplace(0, 0.1).logpdf(actions), 1e-5)
    fit, spread = aifgym.fit(aiming(Laplace), played).table, np.abs(actions).mean()
    assert fit["spread"][0] == pytest.approx(spread, rel=1e-4)
    assert fit["log_likelihood"][0] == pytest.approx(stats.laplace(0, spread).logpdf(actions).sum())


def test_half_of_a_distribution_is_refused_where_the_other_half_is_needed():
    with pytest.raises(AifgymError, match="Laplace overrides log_prob but not sample"):
        aifgym.rollout("Pendulum-v1", aiming(Laplace))
    played = aifgym.rollout("Pendulum-v1", aiming(OnlyDrawn))
    with pytest.raises(AifgymError, match="OnlyDrawn overrides sample but not log_prob"):
        aifgym.fit(aiming(OnlyDrawn), played)


class ByOne(Softmax):
    """Half of the time it takes the first arm, whatever the logits."""

    def log_prob(self, action):
        return jnp.log(0.5 * jnp.exp(super().log_prob(action)) + 0.5 * (action == 0))


class ByAll(Softmax):
    @property
    def log_probs(self):
        return jnp.log(0.5 * jnp.exp(super().log_probs) + 0.5 * (jnp.arange(3) == 0))


@pytest.mark.parametrize("kind", [ByOne, ByAll])
@pytest.mark.parametrize(
    ("closed", "expected"),
    [(None, [2 / 3, 1 / 6, 1 / 6]), (2, [0.75, 0.25, 0]), (0, [0, 0.5, 0.5])],
)
def test_a_softmaxs_subclass_is_followed_everywhere(kind, closed, expected):
    class Leaning(BanditAgent):
        def start(self, p, observation):
            return {}

        def policy(self, p, state):
            return kind(jnp.zeros(3))

        def update(self, p, state, step):
            return {}

    model = aifgym.model(type("Mixed", (Perseveration, Leaning), {}), fix={"stickiness": 0})
    table = pd.DataFrame({"subject": "s", "choice": [2] * 50, "outcome_1": 0, "outcome_2": 1})
    if closed is not None:
        table = table.assign(**{f"available_{arm + 1}": int(arm != closed) for arm in range(3)})
    data = aifgym.read_data(table.assign(outcome_3=0), arms=[1, 2, 3])
    found = aifgym.replay(model, data).to_frame()
    np.testing.assert_allclose(found[["p_1", "p_2", "p_3"]], [expected] * 50, atol=1e-12)
    fit = aifgym.fit(model, data)
    assert fit.table["log_likelihood"][0] == pytest.approx(50 * np.log(expected[1]))
    played = [aifgym.simulate(fit, repeats=60)]
    if closed is None:
        world = gym.make("aifgym/CounterfactualBandit-v0", arms=3, blocks=[50])
        played.append(aifgym.rollout(world, model, runs=60))
    for one in played:
        np.testing.assert_allclose(
            np.bincount(one.steps.actions, None, 3) / 3000, expected, atol=0.03
        )


def test_a_softmaxs_subclass_whose_probabilities_do_not_sum_to_one_is_refused():
    class Inflated(Softmax):
        def log_prob(self, action):
            return jnp.log(jnp.exp(super().log_prob(action)) + 0.1)

    class Generous(BanditAgent):
        def start(self, p, observation):
            return {}

        def policy(self, p, state):
            return Inflated(jnp.zeros(2))

        def update(self, p, state, step):
            return {}

    with pytest.raises(AifgymError, match=r"they sum to 1\.2\."):
        aifgym.fit(Generous, pd.DataFrame({"subject": "s", "choice": [1, 2], "reward": [0, 1]}))
