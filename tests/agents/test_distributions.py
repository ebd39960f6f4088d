import jax
import numpy as np
import pytest
from scipy import stats

from aifgym.agents import Gaussian, Probabilities, Softmax


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def test_a_lapse_is_spread_over_the_available_arms_only():
    choice = Softmax(np.log([1.0, 3.0, 100.0]), lapse=0.2).restricted(np.array([True, True, False]))
    np.testing.assert_allclose(np.exp(choice.log_probs), [0.3, 0.7, 0])


def test_a_very_unlikely_choice_keeps_its_log_probability():
    assert Softmax([0.0, -2000.0], lapse=0.0).log_prob(np.array(1)) == -2000


def test_an_impossible_action_is_never_sampled():
    choice = Probabilities([0.0, 0.5, 0.5, 0.0])
    assert [int(choice.sample(np.array([u]))[0]) for u in (0, 0.49, 0.51, 1 - 2**-24)] == [
        1,
        1,
        2,
        2,
    ]


def test_an_action_on_the_limit_scores_the_tail():
    gaussian, normal = Gaussian([0.8, -0.2, 0.1], 0.5, -1, 1), stats.norm([0.8, -0.2, 0.1], 0.5)
    action = np.array([1.0, -1.0, 0.3])
    expected = normal.logsf(action)[0] + normal.logcdf(action)[1] + normal.logpdf(action)[2]
    assert gaussian.log_prob(action) == pytest.approx(expected, rel=1e-12)
    np.testing.assert_allclose(
        gaussian.sample(np.array([0.99, 0.0, 0.3])), [1, -1, normal.ppf(0.3)[2]], atol=1e-6
    )


def test_a_softmax_is_normalised_over_the_arms_that_it_is_told_are_available():
    choice = Softmax(np.log([1.0, 3.0, 100.0, 4.0]), available=np.array([True, True, False, True]))
    assert np.exp(choice.log_prob(np.array(1))) == pytest.approx(3 / 8)
    fewer = choice.restricted(np.array([True, True, True, False]))
    np.testing.assert_allclose(np.exp(fewer.log_probs), [0.25, 0.75, 0, 0])
