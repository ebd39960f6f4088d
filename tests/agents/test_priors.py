import numpy as np
import pytest
from scipy import integrate, stats

from aifgym import AifgymError
from aifgym.agents import Parameter
from aifgym.agents.priors import log_density

STATED = [
    ("gamma(shape=4.82, scale=0.88)", stats.gamma(4.82, scale=0.88), (0, 6)),
    ("Gamma(3, rate=2)", stats.gamma(3, scale=0.5), (0, np.inf)),
    ("normal(0.15, 1.42)", stats.norm(0.15, 1.42), (-1, 20)),
    ("lognormal(mean=-1, sd=0.5)", stats.lognorm(0.5, scale=np.exp(-1)), (0, 1)),
    ("beta(1.1, 3)", stats.beta(1.1, 3), (0, 1)),
    ("uniform", stats.uniform(-2, 5), (-2, 3)),
]


@pytest.mark.parametrize(("text", "exact", "bounds"), STATED)
def test_a_stated_prior_is_scipys_density_cut_off_at_the_bounds(text, exact, bounds):
    x, mass = np.array([0.2, 0.5, 0.9]), integrate.quad(exact.pdf, *bounds)[0]
    for given in (text, exact):
        parameter = Parameter(0.5, *bounds, prior=given)
        found = log_density(parameter.prior.coefficients(*bounds), x)
        np.testing.assert_allclose(found, exact.logpdf(x) - np.log(mass), atol=1e-7)
    drawn = parameter.draw_from_prior(4000, np.random.default_rng(0))
    share = (exact.cdf(0.5) - exact.cdf(bounds[0])) / mass
    assert (drawn < 0.5).mean() == pytest.approx(share, abs=0.025)


@pytest.mark.parametrize(
    ("bounds", "unbounded"),
    [((0, 4), np.log(1 / 3)), ((-1, np.inf), np.log(2)), ((-np.inf, 4), -np.log(3)), ((), 1)],
)
def test_the_unbounded_scale(bounds, unbounded):
    parameter = Parameter(1.0, *bounds)
    assert parameter.unbounded(1.0) == pytest.approx(unbounded)
    assert parameter.bounded(unbounded) == pytest.approx(1)
    assert parameter.unbounded(parameter.shifted(1.0, 0.7)) == pytest.approx(unbounded + 0.7)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("gamma(3, 2)", "scale or as a rate"),
        ("beta(2, 2)", "does not suit the bounds"),
        ("normal(0, -1)", "must be positive"),
        ("normal(0, 1, 2)", "Cannot read"),
        ("normal(len('a'), 1)", "Cannot read"),
        ("cauchy(0, 1)", "Cannot read"),
        (stats.gamma(2, loc=1), "cannot be a prior"),
        (3, "two numbers"),
    ],
)
def test_a_bad_prior_is_refused(prior, message):
    with pytest.raises(AifgymError, match=message):
        Parameter(1.0, 0, 20, prior=prior)
