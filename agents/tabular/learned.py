"""A Dirichlet belief about what follows each pair of a state and an action.

An outcome is a next state or the episode's end. Only the outcomes that a pair has had are stored,
in a few slots, so memory grows in proportion to the number of states.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import digamma

from aifgym.agents.agent import State, Step
from aifgym.agents.tabular.induction import Successors
from aifgym.spaces import Numbers

Pair = tuple[Numbers, Numbers]
"""A state's number and an action's."""
Rows = Array | slice
"""Which states: one number, several, or a range."""

FIRST_CONCENTRATION = 0.3
_INHERITED_EVIDENCE = 30.0
_DOUBLINGS = 16
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_BY_SLOT = ("_outcomes", "_counts")
_BY_PAIR = (*_BY_SLOT, "_tries", "_reward", "_noisy", "_gain", "_unseen")
_POOLED = ("_surprises", "_chances", "_alpha", "_width")


class Prior(NamedTuple):
    """What to expect of that which has not been seen."""

    reward: Array  # of one transition
    untried_return: Array  # from an action that has never been tried, to the episode's end
    unseen_states: Array  # the chance that a new outcome is a state that has never been seen
    horizon: Array  # the steps for which a reward that lasts for ever counts


class Prediction(NamedTuple):
    """What is expected of each action in some states. The arrays are (states, actions)."""

    successors: Successors  # among which the number after the last state's is the episode's end
    reward: Array  # with the worth of whatever the successors leave out
    gain: Array  # the expected information gain, in nats
    discovery: Array  # the chance of coming upon something that may hide any reward


class LearnedWorld:
    """Learns the successors, rewards and terminations of (states, actions), in `slots` a pair."""

    def __init__(self, shape: tuple[int, int], slots: int) -> None:
        self.shape, self.slots, self.end = shape, slots, shape[0]
        # Planning reads only as many slots as are in use, rounded up to one of these.
        self.widths = sorted({min(width, slots) for width in (1, 4, 16, slots)})

    def start(self) -> State:
        """Return the belief before anything is seen."""
        first_gain = dirichlet_gain(jnp.zeros(1), FIRST_CONCENTRATION, self.end + 1)
        return {
            "_outcomes": jnp.zeros((self.slots, *self.shape), jnp.int32),
            "_counts": jnp.zeros((self.slots, *self.shape), jnp.int32),
            "_tries": jnp.zeros(self.shape, jnp.int32),
            "_reward": jnp.zeros(self.shape),
            "_noisy": jnp.zeros(self.shape, bool),
            "_gain": jnp.full(self.shape, first_gain),
            "_unseen": jnp.ones(self.shape),
            # These three have an entry for 1 try, for 2 to 3, for 4 to 7, and so on.
            "_surprises": jnp.zeros(_DOUBLINGS),
            "_chances": jnp.zeros(_DOUBLINGS),
            "_alpha": jnp.full(_DOUBLINGS, FIRST_CONCENTRATION),
            "_width": 1,
        }

    def predict(self, state: State, rows: Rows, width: int, prior: Prior) -> Prediction:
        """Return the prediction for the states in `rows`, from their first `width` slots."""
        tries, unseen = state["_tries"][rows], state["_unseen"][rows]
        outcomes, counts = (jnp.moveaxis(state[name][:width, rows], 0, -1) for name in _BY_SLOT)
        return Prediction(
            Successors(outcomes, counts / jnp.maximum(tries, 1.0)[..., None]),
            jnp.where(tries > 0, state["_reward"][rows], prior.untried_return),
            state["_gain"][rows],
            jnp.where(tries > 0, unseen * prior.unseen_states, unseen),
        )

    def learn(self, state: State, pair: Pair, after: Array, step: Step) -> State:
        """Return the belief once `pair` has led to the state `after`, by this `step`.

        An action past the last, as on a missed trial, changes nothing.
        """
        outcome = jnp.where(step.terminated, self.end, after).astype(jnp.int32)
        own = {name: state[name][..., *pair] for name in _BY_PAIR}
        own |= {name: state[name] for name in _POOLED}
        # The branch also tells the compiler that the tables are read before they are written.
        learned = jax.lax.cond(
            pair[1] < self.shape[1], self._learned, lambda own, *_: own, own, outcome, step.reward
        )
        state |= {name: state[name].at[..., *pair].set(learned[name]) for name in _BY_PAIR}
        state |= {name: learned[name] for name in _POOLED}
        # A state that the time limit always cuts off would lure the agent for ever.
        fading = jnp.where(step.truncated & ~state["_tries"][after].any(), 0.5, 1.0)
        return state | {"_unseen": state["_unseen"].at[after].multiply(fading)}

    def _learned(self, own: State, outcome: Array, reward: Array) -> State:
        """Return one pair's entries, and those pooled over all pairs, after one more try."""
        outcomes, counts, tries = own["_outcomes"], own["_counts"], own["_tries"]
        matches = (outcomes == outcome) & (counts > 0)
        slot = jnp.where(matches, -1, counts).argmin()
        in_slot = jnp.arange(self.slots) == slot
        # If the slots are full, a new outcome takes over the rarest one's count with a chance of 1
        # in that count, which keeps every expectation unbiased (Ting 2018, space saving).
        takes_over = (tries * _GOLDEN_RATIO) % 1 * (counts + 1) < 1
        error = reward - own["_reward"]
        noisy = own["_noisy"] | (tries > 0) & (error != 0)
        pooled = concentrations(own, tries, surprise=~matches.any() | (noisy & ~own["_noisy"]))
        counts, tries = counts + in_slot, tries + 1
        alpha = (pooled["_alpha"] * _doubling_of(tries)).sum()
        return pooled | {
            "_outcomes": jnp.where(in_slot & takes_over, outcome, outcomes),
            "_counts": counts,
            "_tries": tries,
            "_reward": own["_reward"] + error / tries,
            "_noisy": noisy,
            "_gain": dirichlet_gain(counts, alpha, self.end + 1) + noisy * mean_gain(tries),
            "_unseen": alpha / (tries + alpha),
            "_width": jnp.maximum(own["_width"], slot + 1),
        }


def concentrations(pooled: State, tries: Array, surprise: Array) -> State:
    """Return the prior count alpha for each number of tries, with its evidence, after one more.

    A surprise after n tries has the chance alpha / (n + alpha). So alpha is the rate of surprises
    among pairs with about as many tries, shrunk toward the rate for half as many. It soon falls
    to nothing in a deterministic world, and later in a random one.
    """
    surprises = pooled["_surprises"] + _doubling_of(tries) * surprise
    chances = pooled["_chances"] + _doubling_of(tries) / (tries + FIRST_CONCENTRATION)
    inherited = jnp.append(FIRST_CONCENTRATION, pooled["_alpha"][:-1])
    alpha = (surprises + _INHERITED_EVIDENCE * inherited) / (chances + _INHERITED_EVIDENCE)
    return {"_surprises": surprises, "_chances": chances, "_alpha": alpha}


def dirichlet_gain(counts: Array, alpha: Numbers, outcomes: int) -> Array:
    """Return the exact expected information gain of one more draw, in nats.

    With a = counts + alpha / outcomes, a0 = sum a and f(x) = psi(x + 1) - ln x, it is
    sum (a / a0) f(a) - f(a0). `counts` leaves out any number of outcomes whose count is 0.
    """
    prior, total = jnp.maximum(alpha / outcomes, 1e-30), counts.sum() + alpha
    a = jnp.append(counts + prior, jnp.stack([prior, total]))
    weights = jnp.append(counts + prior, jnp.stack([(outcomes - len(counts)) * prior, -total]))
    return jnp.maximum((weights * (digamma(a + 1) - jnp.log(a))).sum() / total, 0.0)  # if rounded


def mean_gain(tries: Numbers) -> Array:
    """Return the gain about the mean of a noisy reward from one more sample, in nats."""
    return jnp.log1p(1 / tries) / 2


def _doubling_of(tries: Array) -> Array:
    least = 2.0 ** np.arange(_DOUBLINGS)
    return (tries >= least) & (tries < np.append(least[1:], np.inf))
