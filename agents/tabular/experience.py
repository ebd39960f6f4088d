"""What the agent has met in the world as a whole, which sets its expectations of the rest."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import State, Step, Values
from aifgym.agents.tabular.learned import Prior
from aifgym.spaces import Numbers

_STARTS_KEPT = 32
_LONGEST_EXCURSION, _USUAL_LOSS = 100, 30  # in steps, and in stakes
_STATES_NEVER_RULED_OUT = 0.03  # so that some chance of a discovery always remains


class Outlook(NamedTuple):
    """The numbers that planning takes from the parameters and from experience."""

    discount: Array
    novelty_discount: Array
    discovery_worth: Array  # in nats
    stake: Array
    nats_per_reward: Array
    prior: Prior


def outlook(p: Values, state: State) -> Outlook:
    """Return those numbers as they are now."""
    discount = _discount(state, p.discount)
    prior = _prior(state, discount)
    worth = p.discovery_worth * _dearness(state, prior)
    exchange = 1 / (jnp.maximum(p.novelty_weight, 1e-12) * stake(state))
    return Outlook(discount, p.novelty_discount, worth, stake(state), exchange, prior)


def start(count: int, here: Array, all_known: bool, preferred: np.ndarray | None) -> State:
    """Return the record before any step, in a world of `count` states.

    Args:
        all_known: whether it can plan for states that it has not seen.
        preferred: each state's reward, if that is known.
    """
    state = {
        "_seen": jnp.full(count, all_known),
        "_seen_in_order": jnp.arange(count, dtype=jnp.int32),
        "_states_seen": count * all_known,
        "_starts": jnp.full(_STARTS_KEPT, here),
        "_least_reward": jnp.inf if preferred is None else preferred.min(),
        "_most_reward": -jnp.inf if preferred is None else preferred.max(),
        "_mean_reward": 0.0,
        "_paid_on_the_way": False,
        "_reward_for_new_states": 0.0,  # in all, on the steps that first reached them
    }
    counters = ("_episodes", "_steps", "_steps_in_episode", "_terminations", "_time_limit")
    return _at(state | dict.fromkeys(counters, 0), here)


def resume(state: State, here: Array) -> State:
    """Return the record once a later episode has begun in the state `here`."""
    episodes = state["_episodes"] + 1
    starts = state["_starts"].at[episodes % _STARTS_KEPT].set(here)
    return _at(state, here) | {"_episodes": episodes, "_starts": starts, "_steps_in_episode": 0}


def update(state: State, here: Array, step: Step, taken: Numbers) -> State:
    """Return the record after a step to the state `here`. One not `taken` was a missed trial."""
    steps, length = state["_steps"] + taken, state["_steps_in_episode"] + 1
    least, most, mean = (state[f"_{name}_reward"] for name in ("least", "most", "mean"))
    is_new = ~state["_seen"][here] & taken
    return _at(state, here) | {
        "_steps": steps,
        "_steps_in_episode": length,
        "_terminations": state["_terminations"] + (step.terminated & taken),
        "_time_limit": jnp.maximum(state["_time_limit"], step.truncated * length),
        "_least_reward": jnp.where(taken, jnp.minimum(least, step.reward), least),
        "_most_reward": jnp.where(taken, jnp.maximum(most, step.reward), most),
        "_mean_reward": mean + taken * (step.reward - mean) / jnp.maximum(steps, 1),
        "_paid_on_the_way": state["_paid_on_the_way"] | (step.reward != 0) & ~step.terminated,
        "_reward_for_new_states": state["_reward_for_new_states"] + is_new * step.reward,
    }


def stake(state: State) -> Array:
    """Return the range of the rewards, the unit that makes the agent the same in any other.

    Once episodes are known to end, it takes in the 0 that follows.
    """
    least, most, ends = state["_least_reward"], state["_most_reward"], state["_terminations"] > 0
    spread = jnp.where(ends, jnp.maximum(most, 0) - jnp.minimum(least, 0), most - least)
    size = abs(state["_mean_reward"])
    return jnp.where(spread > 0, spread, jnp.where(size > 0, size, 1.0))


def _dearness(state: State, prior: Prior) -> Array:
    """Return how many times its usual worth a discovery must promise, where exploring is dear.

    It is dear if it gives up a small reward at every step of an episode, or a known way out of a
    world that charges for every step.
    """
    exploring = state["_reward_for_new_states"] / jnp.maximum(state["_states_seen"] - 1, 1)
    share = jnp.minimum((state["_mean_reward"] - exploring) / stake(state), 1)
    length = jnp.minimum(state["_steps"] / (state["_episodes"] + 1), _LONGEST_EXCURSION)
    if_lost = (state["_R"][state["_starts"][0]] - prior.untried_return) / stake(state)
    return jnp.maximum(jnp.maximum(share * length, if_lost / _USUAL_LOSS), 1)


def _discount(state: State, most: Numbers) -> Array:
    """Return the discount: `most`, or less once a time limit has been met.

    A reward that can recur must count for about as many steps as an episode has. If only the last
    step pays, the discount need only keep the agent from dawdling, and more would make it rash.
    """
    horizon = jnp.where(state["_paid_on_the_way"], 1.5, 5.0) * jnp.maximum(state["_time_limit"], 1)
    return jnp.where(state["_time_limit"] > 0, jnp.minimum(most, 1 - 1 / horizon), most)


def _prior(state: State, discount: Numbers) -> Prior:
    """Return the belief that an untried action leads to more of the same, on average."""
    mean, count = state["_mean_reward"], len(state["_seen"])
    # A world that charges for every step is presumed to have a way out. Until one is found, that
    # hope fades slowly enough that an agent with no novelty still looks for it.
    ends, steps = state["_terminations"], state["_steps"] + 1
    ending = jnp.where(ends > 0, ends / steps, (mean < 0) / jnp.sqrt(1.0 * steps))
    unseen = count - state["_states_seen"] + _STATES_NEVER_RULED_OUT
    untried = mean / (1 - discount * (1 - ending))
    return Prior(mean, untried, jnp.minimum(unseen / count, 1.0), 1 / (1 - discount))


def _at(state: State, here: Array) -> State:
    count, is_new = state["_states_seen"], ~state["_seen"][here]
    return state | {
        "_here": here,
        "_seen": state["_seen"].at[here].set(True),
        "_seen_in_order": state["_seen_in_order"].at[count].set(here.astype(jnp.int32)),
        "_states_seen": count + is_new,
    }
