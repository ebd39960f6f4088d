import numpy as np
import pytest
from scipy import special, stats

from aifgym.fitting.methods.tempering import temper


def log_prior(x):
    return -(x**2).sum(1) / 2


def tempered(log_likelihood, axes):
    random = np.random.default_rng(0)
    from_prior = random.normal(size=(2048, axes))
    return temper(from_prior, log_prior, lambda x: log_likelihood(x) + log_prior(x), random)


def test_two_humps_in_twelve_dimensions_get_their_shares_and_their_evidence():
    centres, spreads = np.outer([1.0, -1.0], np.arange(12) < 2), np.array([0.5, 0.6])

    def under_each(points, spreads):
        return stats.norm(centres, spreads[:, None]).logpdf(points[:, None]).sum(2)

    found = tempered(lambda x: special.logsumexp(under_each(x, spreads), axis=1), 12)
    exact = under_each(np.zeros((1, 12)), np.hypot(1, spreads))[0]
    assert found.log_evidence == pytest.approx(special.logsumexp(exact), abs=0.2)
    in_first = found.unbounded[:, :2].sum(1) > 0
    assert found.weights @ in_first == pytest.approx(special.softmax(exact)[0], abs=0.05)


def test_a_narrow_ridge_of_which_half_is_impossible():
    def log_likelihood(x):
        return np.where(x.sum(1) > 0, stats.norm(0, 1e-3).logpdf(x[:, 0] - x[:, 1]), -np.inf)

    found = tempered(log_likelihood, 4)
    assert found.log_evidence == pytest.approx(stats.norm(0, 2**0.5).logpdf(0) - np.log(2), abs=0.2)
    median = np.quantile(found.unbounded.sum(1), 0.5, weights=found.weights, method="inverted_cdf")
    assert median == pytest.approx(stats.halfnorm(0, 2).median(), abs=0.1)


@pytest.mark.parametrize("possible", [0, 1])
def test_there_is_no_evidence_from_one_possible_draw_or_none(possible):
    found = tempered(lambda x: np.where(np.arange(len(x)) < possible, 0, -np.inf), 2)
    assert np.isnan(found.log_evidence)
