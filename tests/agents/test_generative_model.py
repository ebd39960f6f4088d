import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from aifgym import AifgymError
from aifgym.agents import GenerativeModel, information_gain, novelty

TERMS = ("utility", "state_gain", "novelty_a", "novelty_b")


@pytest.mark.parametrize(("scale", "expected"), [(1, 0.505), (10, 0.0505), (100, 0.00505)])
def test_the_tutorials_novelty(scale, expected):
    assert novelty(scale * np.array([[0.25, 1], [0.75, 1]]), [0.9, 0.1]) == pytest.approx(
        expected, abs=1e-12
    )


def test_the_reference_values(reference):
    for case in reference("novelty.json")["cases"]:
        assert information_gain(case["a"], case["s"]) == pytest.approx(
            case["information_gain"], abs=1e-9
        )
    for case in reference("pomdp.json")["cases"]:
        inputs, expected = dict(case["inputs"]), case["expected"]
        observation, policies = inputs.pop("observation"), inputs.pop("policies")
        model = GenerativeModel(**inputs)
        np.testing.assert_allclose(
            posterior := model.infer(observation), expected["posterior"], rtol=0, atol=1e-9
        )
        for name, values in model.evaluate(posterior, policies)._asdict().items():
            np.testing.assert_allclose(values, expected[name], rtol=0, atol=1e-9)


def exact_gain(a):
    """For each column of counts."""
    total = a.sum(0)
    return (
        a / total * (np.log(total / a) + special.digamma(a + 1) - special.digamma(total + 1))
    ).sum(0)


@given(st.lists(st.floats(-6, 4), min_size=2, max_size=2))
def test_information_gain_equals_scipys_digamma(exponents):
    a = 10.0 ** np.array(exponents)[:, None]
    assert information_gain(a, [1.0]) == pytest.approx(exact_gain(a)[0], abs=1e-12)


@pytest.mark.parametrize("function", [novelty, information_gain])
def test_extreme_and_zero_counts_are_finite(function):
    a = np.array([[1e-12, 1e12, 0, 0, 1e-12], [1e-12, 1e12, 3, 0, 1e12]])
    assert function(a[:, 1:2], [1.0]) == pytest.approx(1 / 4e12, rel=1e-6, abs=0)
    assert function(a[:, 2:4], [0.5, 0.5]) == 0
    with jax.enable_x64(True):
        value, slope = jax.value_and_grad(function)(a, np.full(5, 0.2))
    assert np.isfinite(value) and np.isfinite(slope).all()


def test_xor_needs_the_joint():
    xor = np.array([np.eye(2), 1 - np.eye(2)])
    model = GenerativeModel(A=[xor], B=[np.eye(2)] * 2, D=[[0.6, 0.4], [0.5, 0.5]])
    np.testing.assert_allclose(model.infer([1]), [[0, 0.6], [0.4, 0]])


def test_a_fact_shown_twice_counts_once():
    model = GenerativeModel(A=[np.eye(2)] * 2, B=[np.eye(2)])
    assert model.evaluate([0.5, 0.5], [[0]]).state_gain == pytest.approx([np.log(2)])


@settings(max_examples=4)
@given(st.integers(0, 1000))
def test_random_models_against_flat_enumeration(seed):
    random, shape, controls = np.random.default_rng(seed), (3, 2, 2), (2, 1, 3)
    a = [random.gamma(1, size=(n, *shape)) + 0.01 for n in (2, 3)]
    b = [random.gamma(1, size=(n, n, u)) + 0.01 for n, u in zip(shape, controls, strict=True)]
    C, belief = [random.normal(size=n) for n in (2, 3)], random.dirichlet(np.ones(12))
    policies = random.integers(0, controls, (5, 3, 3))
    A = [(x / x.sum(0)).reshape(len(x), -1) for x in a]
    expected = np.zeros((5, 4))
    for index, policy in enumerate(policies):
        s = belief
        for step in policy:
            used = [b_f[:, :, u] for b_f, u in zip(b, step, strict=True)]
            marginals = [m.ravel() for m in stats.contingency.margins(s.reshape(shape))]
            novelty_b = sum(exact_gain(n) @ m for n, m in zip(used, marginals, strict=True))
            first, second, third = (n / n.sum(0) for n in used)
            s = np.kron(np.kron(first, second), third) @ s
            joint = np.array([p * q * s for p, q in itertools.product(*A)])
            gain = special.rel_entr(joint, np.outer(joint.sum(1), s)).sum()
            utility = sum(C_m @ A_m @ s for C_m, A_m in zip(C, A, strict=True))
            expected[index] += utility, gain, sum(exact_gain(x).ravel() @ s for x in a), novelty_b
    found = GenerativeModel(a=a, b=b, C=C).evaluate(belief.reshape(shape), policies)
    np.testing.assert_allclose(
        np.transpose([getattr(found, n) for n in TERMS]), expected, atol=1e-10
    )


NAMED = {
    "A": [np.eye(2)],
    "B": [np.eye(2)],
    "states": {"light": ["off", "on"]},
    "outcomes": {"eye": ["dark", "bright"]},
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": [[[1, 0.5], [0, 0.4]]]}, r"A\[0\] \(eye\)\[:, 1=on\] sums to 0.9"),
        ({"A": [np.full((2, 3), 0.5)]}, r"A\[0\] \(eye\) has shape \(2, 3\).*\(2, 2\)"),
        ({"A": np.eye(2)}, r"write A=\[array\]"),
        ({"a": [[[1, 1], [-1, 1]]]}, r"a\[0\] \(eye\)\[1=bright, 0=off\] is -1"),
        ({"D": [[0.5, 0.6]]}, r"D\[0\] \(light\) sums to 1.1"),
        ({"C": [[0, np.nan]]}, r"C\[0\].*finite"),
        ({"states": {"light": ["off"]}}, "list of 2 labels"),
    ],
)
def test_a_bad_array_is_named_with_its_index(change, message):
    with pytest.raises(AifgymError, match=message):
        GenerativeModel(**NAMED | change)


def test_bad_observations_and_policies_are_named():
    model = GenerativeModel(**NAMED, D=[[1, 0]])
    with pytest.raises(AifgymError, match=r"observation\[0\] is 2, but A\[0\] \(eye\)"):
        model.infer([2])
    with pytest.raises(AifgymError, match=r"impossible: A\[0\] \(eye\) gives outcome 1=bright"):
        model.infer([1])
    with pytest.raises(AifgymError, match=r"policies\[0, 1, 0\] is 1"):
        model.evaluate([1, 0], [[0, 1]])


def test_a_huge_state_space_is_refused_without_allocating(within_caps):
    A = np.broadcast_to(0.5, (2, *[10] * 12))
    assert "joint states, past the limit" in str(
        within_caps(GenerativeModel, A=[A], B=[np.eye(10)] * 12)
    )
