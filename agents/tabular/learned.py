"""A Dirichlet belief about what follows each pair of a state and an action.

An outcome is a next state or the episode's end. Only the outcomes that a pair has had are stored,
in a few slots, so memory grows in proportion to the number of states.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import digamma

from aifgym.agents.agent import State, Step
from aifgym.agents.tabular.induction import Successors
from aifgym.spaces import Numbers

Pair = tuple[Numbers, Numbers]
"""A state's number and an action's."""

FIRST_CONCENTRATION = 0.3
_INHERITED_EVIDENCE = 30.0
_DOUBLINGS = 16
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Prior(NamedTuple):
    """What to expect of that which has not been seen."""

    reward: Array  # of one transition
    untried_return: Array  # from an action that has never been tried, to the episode's end
    unseen_states: Array  # the chance that a new outcome is a state that has never been seen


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
        return {
            "_outcomes": jnp.zeros((*self.shape, self.slots), jnp.int32),
            "_counts": jnp.zeros((*self.shape, self.slots), jnp.int32),
            "_tries": jnp.zeros(self.shape, jnp.int32),
            "_reward": jnp.zeros(self.shape),
            "_noisy": jnp.zeros(self.shape, bool),
            "_gain": jnp.full(
                self.shape, dirichlet_gain(jnp.zeros(1), FIRST_CONCENTRATION, self.end + 1)
            ),
            "_unseen": jnp.ones(self.shape),
            "_surprises": jnp.zeros(_DOUBLINGS),
            "_chances": jnp.zeros(_DOUBLINGS),
            "_width": 1,
        }

    def predict(self, state: State, rows: Array, width: int, prior: Prior) -> Prediction:
        """Return the prediction for the states in `rows`, from their first `width` slots."""
        tries, unseen = state["_tries"][rows], state["_unseen"][rows]
        frequencies = state["_counts"][rows, :, :width] / jnp.maximum(tries, 1.0)[..., None]
        return Prediction(
            Successors(state["_outcomes"][rows, :, :width], frequencies),
            jnp.where(tries > 0, state["_reward"][rows], prior.untried_return),
            state["_gain"][rows],
            jnp.where(tries > 0, unseen * prior.unseen_states, unseen),
        )

    def learn(self, state: State, pair: Pair, after: Array, step: Step) -> State:
        """Return the belief once `pair` has led to the state `after`, by this `step`.

        An action past the last, as on a missed trial, changes nothing.
        """
        outcome = jnp.where(step.terminated, self.end, after).astype(jnp.int32)
        outcomes, counts = state["_outcomes"][pair], state["_counts"][pair]
        tries = jnp.where(pair[1] < self.shape[1], counts.sum(), 0)
        matches = (outcomes == outcome) & (counts > 0)
        slot = jnp.where(matches.any(), matches.argmax(), counts.argmin())
        # If the slots are full, a new outcome takes over the rarest one's count with a chance of 1
        # in that count, which keeps every expectation unbiased (Ting 2018, space saving).
        takes_over = (tries * _GOLDEN_RATIO) % 1 * (counts[slot] + 1) < 1
        outcomes = outcomes.at[slot].set(jnp.where(takes_over, outcome, outcomes[slot]))
        counts = counts.at[slot].add(1)

        error, was_noisy = step.reward - state["_reward"][pair], state["_noisy"][pair]
        noisy = was_noisy | (tries > 0) & (error != 0)
        surprise = ~matches.any() | (noisy & ~was_noisy)
        state = self._with_evidence(state, tries, surprise)
        alpha = concentration(state, tries + 1)
        gain = dirichlet_gain(counts, alpha, self.end + 1) + noisy * mean_gain(tries + 1)
        learned = {
            "_outcomes": outcomes,
            "_counts": counts,
            "_tries": tries + 1,
            "_reward": state["_reward"][pair] + error / (tries + 1),
            "_noisy": noisy,
            "_gain": gain,
            "_unseen": alpha / (tries + 1 + alpha),
        }
        for name, value in learned.items():
            state[name] = state[name].at[pair].set(value.astype(state[name].dtype))
        # A state that the time limit always cuts off would lure the agent for ever.
        fading = jnp.where(step.truncated & ~state["_tries"][after].any(), 0.5, 1.0)
        return state | {
            "_unseen": state["_unseen"].at[after].multiply(fading),
            "_width": jnp.maximum(state["_width"], slot + 1),
        }

    def _with_evidence(self, state: State, tries: Array, surprise: Array) -> State:
        """A surprise after n tries has the chance alpha / (n + alpha)."""
        here = (jnp.arange(_DOUBLINGS) == _doublings(tries)) & (tries > 0)
        return state | {
            "_surprises": state["_surprises"] + here * surprise,
            "_chances": state["_chances"] + here / (tries + FIRST_CONCENTRATION),
        }


def concentration(state: State, tries: Array) -> Array:
    """Return the prior count alpha for a pair with so many tries, as learned from all pairs.

    It is the rate of surprises among pairs with about as many tries, shrunk toward the rate for
    half as many. So it soon falls to nothing in a deterministic world, and later in a random one.
    """
    alpha: Numbers = FIRST_CONCENTRATION
    for doubling in range(_DOUBLINGS):
        surprises = state["_surprises"][doubling] + _INHERITED_EVIDENCE * alpha
        rate = surprises / (state["_chances"][doubling] + _INHERITED_EVIDENCE)
        alpha = jnp.where(doubling <= _doublings(tries), rate, alpha)
    return alpha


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


def _doublings(tries: Array) -> Array:
    return (tries >= 2 ** np.arange(1, _DOUBLINGS)).sum()
