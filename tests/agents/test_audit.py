"""An index out of range, or an integer that overflows, is refused wherever it changes a result."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import aifgym
from aifgym import AifgymError
from aifgym.agents import BanditAgent, Parameter, Softmax
from aifgym.agents.engine.compiling.faults import Follower, no_faults, worst

TWO = np.array([1.0, 3.0])


def pair():
    return jnp.array(TWO)


def hazard_in(function, x):
    """The kind of hazard that spoils the function's result, which must be what JAX gives."""
    follower = Follower()
    with jax.enable_x64(True):
        given = (jnp.array(x),)
        found, faults = jax.jit(lambda *x: follower.apply(function, x, no_faults(x), 7))(*given)
        np.testing.assert_allclose(found, jax.jit(function)(*given), rtol=1e-12)
        fault = int(worst(faults))
    if not fault:
        return None
    hazard, occasion = follower.cause(fault)
    assert occasion == 7 and hazard.origin.code.co_filename == __file__
    return hazard.kind


def counting_to(x):
    return jax.lax.fori_loop(0, x, lambda i, total: total + pair()[i], 0.0)


@pytest.mark.parametrize(
    ("function", "last_good", "first_bad", "kind"),
    [
        (lambda x: pair()[x], 1, 2, "read"),
        (lambda x: pair()[x], -2, -3, "read"),
        (lambda x: jnp.ones((2, 3))[jnp.arange(2), x], 2, 3, "read"),
        (lambda x: jnp.take(jnp.arange(2), x), 1, 2, "read"),
        (lambda x: jax.jit(lambda i: pair()[i])(x), 1, 2, "read"),
        (lambda x: jax.vmap(lambda i: pair()[i])(x + jnp.arange(2)), 0, 1, "read"),
        (lambda x: jax.lax.scan(lambda i, _: (i + 1, pair()[i]), x, length=2)[1], 0, 1, "read"),
        (lambda x: jax.lax.cond(x > 0, lambda: pair()[x], lambda: 0.0), -9, 2, "read"),
        (lambda x: jnp.where(pair()[x] > 2, 1, 0), 1, 2, "read"),
        (lambda x: jax.nn.relu(pair()[x] * pair()) @ pair(), 1, 2, "read"),
        (counting_to, 2, 3, "read"),
        (lambda x: jax.vmap(counting_to)(jnp.array([1, x])), 2, 3, "read"),
        (lambda x: pair().at[x].set(0), 1, 2, "write"),
        (lambda x: jnp.ones((2, 3)).at[1, x].add(1), 2, 3, "write"),
        (lambda x: jax.ops.segment_sum(pair(), jnp.array([0, x]), 2), 1, 2, "write"),
        (lambda x: jax.lax.dynamic_update_slice(jnp.zeros(3), pair(), [x]), 1, 2, "write"),
        (lambda x: jax.lax.switch(x, [lambda: 0, lambda: 1]), 1, 2, "branch"),
        (lambda x: x * x * x, 2**21 - 1, 2**21, "overflow"),
        (lambda x: x**3, -(2**21), -(2**21) - 1, "overflow"),
        (lambda x: x + 2**62, 2**62 - 1, 2**62, "overflow"),
        (lambda x: jnp.arange(1, 30).clip(max=x)[:21].prod(), 9, 21, "overflow"),
        (lambda x: jnp.full(2, x) @ jnp.full(2, x), 2**31 - 1, 2**31, "overflow"),
        (lambda x: 2**x, 62, 63, "overflow"),
        (lambda x: 2**x, 62, 64, "power"),
        (lambda x: 2**x, 0, -2, "power"),
        (lambda x: 1 << x, 62, 63, "overflow"),
        (lambda x: x.astype(jnp.int8), 127, 128, "overflow"),
        (lambda x: x.astype(jnp.uint8) - 1, 1, 0, "overflow"),
        (lambda x: (x * 1e9).astype(jnp.int32), 2, 3, "overflow"),
        (lambda x: jnp.full(2, 100, jnp.int8).at[0].add(x.astype(jnp.int8)), 27, 28, "overflow"),
        (lambda x: 6 // x, 1, 0, "division"),
    ],
)
def test_a_fault_is_found_just_where_it_begins(function, last_good, first_bad, kind):
    assert (hazard_in(function, last_good), hazard_in(function, first_bad)) == (None, kind)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.where(x < 2, pair()[x], 0),
        lambda x: jnp.where(x < 2, pair().at[x].set(9), pair()),
        lambda x: (x < 2) * pair()[x],
        lambda x: jnp.array([1.0, 0.0]) @ pair()[jnp.array([0, x])],
        lambda x: jnp.stack([pair()[0], pair()[x]])[0],
        lambda x: pair().at[x].add(0),
        lambda x: pair().at[x].set(9, mode="drop"),
        lambda x: pair().at[x].add(9, mode="clip"),
        lambda x: pair().at[x].get(mode="clip"),
        lambda x: pair().at[x].get(mode="fill", fill_value=0),
        lambda x: jnp.take(pair(), x, mode="fill", fill_value=0),
        lambda x: jnp.take(pair(), x, mode="wrap"),
        lambda x: jax.nn.one_hot(x, 2),
        lambda x: jnp.nonzero(jnp.arange(5) < x, size=2)[0],
        lambda x: jnp.unique(jnp.arange(5) * x, size=2),
        lambda x: jnp.repeat(pair(), jnp.array([x, 1]), total_repeat_length=3),
        lambda x: jnp.searchsorted(pair(), x) + jnp.interp(x, pair(), pair()),
        lambda x: jnp.median(pair() * x) + jnp.linalg.solve(jnp.eye(2) * x, pair()),
        lambda x: (-1) ** x + 2 ** (x // 2) + 2.0**x,
        lambda x: (x.astype(jnp.uint32) * 1664525 + 1013904223) * 1664525,
        lambda x: jax.random.randint(jax.random.fold_in(jax.random.key(0), x), (3,), -5, 2**40),
        lambda x: jax.random.choice(jax.random.split(jax.random.PRNGKey(x))[1], 5, (2,), False),
        lambda x: jax.random.beta(jax.random.key(x), pair(), 2.0),
    ],
)
def test_what_is_meant_or_harmless_is_no_fault(function):
    assert hazard_in(function, 70) is None


class ByStimulus(BanditAgent):
    inputs = ("stimulus",)
    parameters = {"tau": Parameter(1, 0, 10)}

    def start(self, p, observation):
        return {"q": jnp.zeros((2, 2))}

    def policy(self, p, state):
        return Softmax(p.tau * state["q"][state["stimulus"]])

    def update(self, p, state, step):
        cell = state["stimulus"], step.action
        return {"q": state["q"].at[cell].add(0.5 * (step.reward - state["q"][cell]))}


def trials(count=4, subjects="ab"):
    one = pd.DataFrame({"choice": [1, 2] * (count // 2), "stimulus": 0, "reward": 1.0})
    table = pd.concat([one.assign(subject=name) for name in subjects], ignore_index=True)
    return table.assign(probability_1=0.5, probability_2=0.5, better_outcome=1, worse_outcome=0)


FITS = pd.DataFrame({"subject": ["a", "b"], "tau": 1.0})


@pytest.mark.parametrize(
    "verb",
    [
        aifgym.fit,
        aifgym.replay,
        aifgym.fitting.held_out,
        lambda agent, table: aifgym.simulate(FITS, table, model=agent),
        lambda agent, table: aifgym.recover(table, models=agent, from_prior=True),
    ],
)
def test_one_stimulus_out_of_range_late_in_the_data_is_refused(verb):
    table = trials(5000)
    table.loc[9990, "stimulus"] = 2
    message = r"outside an array of shape \(2, 2\) .*subject b.* stimulus is 2.* line \d+ .*from 0"
    with pytest.raises(AifgymError, match=message):
        verb(ByStimulus, table)


def test_an_index_that_is_out_of_range_only_at_the_estimate_is_refused():
    class Stepped(ByStimulus):
        def policy(self, p, state):
            return Softmax(jnp.array([p.tau, jnp.arange(10.0)[jnp.round(p.tau).astype(int)] / 99]))

    table = trials(20).assign(choice=1)
    table.loc[0, "choice"] = 2
    aifgym.replay(Stepped, table, tau=9)
    with pytest.raises(AifgymError, match=r"outside an array of shape \(10,\)"):
        aifgym.fit(Stepped, table)


def test_a_miss_may_be_written_at_but_not_learned_from():
    class Averaging(ByStimulus):
        def update(self, p, state, step):
            return {"q": state["q"] + step.reward - state["q"][0, step.action]}

    table = trials(subjects="a").assign(choice=[1, None, 1, 2], reward=[1, None, 1, 1])
    found = aifgym.replay(ByStimulus, table).log_probs
    np.testing.assert_allclose(found, [-np.log(2), 0, *-np.logaddexp(0, [-0.5, 0.75])])
    with pytest.raises(AifgymError, match=r"reads outside.*missed trial"):
        aifgym.replay(Averaging, table)


def test_the_action_of_a_miss_may_be_kept_for_a_later_write():
    class Sticky(ByStimulus):
        def start(self, p, observation):
            return {"last": 0}

        def policy(self, p, state):
            return Softmax(jnp.zeros(2).at[state["last"]].add(p.tau))

        def update(self, p, state, step):
            return {"last": step.action}

    table = trials(subjects="a").assign(choice=[1, None, 2, 2], reward=[1, None, 1, 1])
    stays = -np.logaddexp(0, -1)
    np.testing.assert_allclose(
        aifgym.replay(Sticky, table).log_probs, [stays, 0, -np.log(2), stays]
    )


class Streaks(BanditAgent):
    """Has a bias for each length of a streak on the second arm, but only up to `room`."""

    parameters, room = {"bias": Parameter(0, -20, 20)}, 3

    def start(self, p, observation):
        return {"streak": 0}

    def policy(self, p, state):
        return Softmax(jnp.array([0, p.bias * jnp.ones(self.room)[state["streak"]]]))

    def update(self, p, state, step):
        return {"streak": (state["streak"] + 1) * (step.action == 1)}


def test_an_index_that_only_simulated_subjects_reach_is_refused():
    table = trials(8)
    assert aifgym.replay(Streaks, table).log_likelihood == pytest.approx([-8 * np.log(2)] * 2)
    with pytest.raises(AifgymError, match=r"reads outside.*a#1"):
        aifgym.simulate(FITS.assign(bias=20), table, model=Streaks)


def test_check_agent_plays_a_whole_episode():
    class Timed(Streaks):
        room = 100

        def update(self, p, state, step):
            return {"streak": state["streak"] + 1}

    aifgym.check_agent(Timed, gym.make("aifgym/CounterfactualBandit-v0", arms=2, blocks=[100]))
    with pytest.raises(AifgymError, match=r"reads outside.*step 101"):
        aifgym.check_agent(Timed, gym.make("aifgym/CounterfactualBandit-v0", arms=2, blocks=[101]))
