"""Active inference that learns a world of discrete observations from nothing.

It acts on the expected free energy

    G(s, a) = -(R(s, a) + novelty_weight stake N(s, a))

R is the reward to come if it takes a and then does the best that it knows. N is the information to
be gained from then on, less the reward that it would give up for it:

    R(s, a) = reward + discount E[max_a' R(s', a')]
    N(s, a) = gain + d discovery_worth + novelty_discount (1 - d) E[N(s')]
    N(s)    = max_a [N(s, a) - (max_a' R(s, a') - R(s, a)) / (novelty_weight stake)]

where d is the chance of a discovery, and the stake is the range of the rewards. Rewards stop at an
episode's end, but learning goes on: there, N is that of the states in which episodes begin.
"""

import math
from functools import partial

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import Agent, State, Step, Values
from aifgym.agents.distributions import Softmax
from aifgym.agents.parameter import Parameter
from aifgym.agents.tabular import experience
from aifgym.agents.tabular.experience import Outlook
from aifgym.agents.tabular.induction import back_up
from aifgym.agents.tabular.known import Dynamics, KnownWorld, Preferences, read_preferences
from aifgym.agents.tabular.learned import LearnedWorld, Prediction, Rows
from aifgym.agents.tabular.numbering import Numbering, is_discrete
from aifgym.envs.outcomes import is_bandit
from aifgym.errors import whole_number
from aifgym.spaces import Numbers, Observation
from aifgym.task import Task

MAX_PAIRS = 1_000_000
_LEAST_SLOTS, _SLOTS_TO_SPARE, _MAX_SLOTS = 16, 2**16, 2**25
# The work of one step: it sweeps over a block of states, as often as the backups allow.
_PAIRS_IN_A_BLOCK, _BACKUPS, _MOST_SWEEPS = 4096, 6144, 16
_FIRST_SWEEPS = 500


def terms(outlook: Outlook, predicted: Prediction, values: State) -> tuple[Array, Array]:
    """Return R(s, a) and N(s, a), by one backup from the states' `values`."""
    successors, reward, gain, discovery = predicted
    R = back_up(successors, reward, values["_R"], outlook.discount)
    gained, goes_on = gain + discovery * outlook.discovery_worth, 1 - discovery
    return R, back_up(successors, gained, values["_N"], outlook.novelty_discount * goes_on)


def swept(outlook: Outlook, predicted: Prediction, state: State, rows: Rows, sweeps: int) -> State:
    """Return R(s) and N(s), after `sweeps` of backward induction over the states in `rows`."""

    def sweep(_: Array, values: State) -> State:
        R, N = terms(outlook, predicted, values)
        regret = R.max(-1, keepdims=True) - R
        novelty = values["_N"].at[rows].set((N - outlook.nats_per_reward * regret).max(-1))
        return {
            "_R": values["_R"].at[rows].set(R.max(-1)),
            "_N": novelty.at[-1].set(values["_N"][state["_starts"]].mean()),
        }

    return jax.lax.fori_loop(0, sweeps, sweep, {"_R": state["_R"], "_N": state["_N"]})


def _with_first_value(p: Values, before: State, state: State) -> State:
    """A new state's R starts at its prior. Any other value would echo round the world's loops."""
    is_new = state["_states_seen"] > before["_states_seen"]
    row = jnp.where(is_new, state["_here"], len(state["_R"]))
    first = experience.outlook(p, state).prior.untried_return
    return state | {"_R": state["_R"].at[row].set(first, mode="drop")}


class TabularEFE(Agent):
    """Active inference that learns any world of discrete observations and actions.

    Args:
        preferences: the worth of arriving at each observation, in place of the world's rewards.
            One that ends an episode lasts for ever, so only their differences matter.
        dynamics: the transitions, if they are known.
        successors: how many outcomes of one action in one state it keeps apart. Past that it keeps
            a fair sample of them. By default it is 16, or more in a small world.
    """

    parameters = {
        "novelty_weight": Parameter(0.3, 0.0, 100.0, log=True, resolution=1e-5, prior=(0.01, 3.0)),
        "precision": Parameter(1e8, 1e-3, 1e9, log=True, prior=(3.0, 3.0)),
        "discount": Parameter(0.999, 0.0, 0.9999, free=False),
        "novelty_discount": Parameter(0.99, 0.0, 0.9999, free=False),
        "discovery_worth": Parameter(1000.0, 0.0, 1e6, log=True, resolution=0.1, free=False),
    }
    evaluation = {"novelty_weight": 0.0, "precision": 1e8}

    def __init__(
        self,
        task: Task,
        preferences: Preferences | None = None,
        dynamics: Dynamics | None = None,
        successors: int | None = None,
    ) -> None:
        super().__init__(task)
        self.states, self.actions = self._numberings()
        states, actions = self.states.size, self.actions.size
        self.preferred = None if preferences is None else read_preferences(preferences, self.states)
        self.world: LearnedWorld | KnownWorld
        if dynamics is None:
            slots = max(_LEAST_SLOTS, _SLOTS_TO_SPARE // (states * actions))
            if successors is not None:
                slots = whole_number("successors", successors, 1, _MAX_SLOTS // (states * actions))
            self.world = LearnedWorld((states, actions), min(slots, states + 1))
        else:
            self.world = KnownWorld(dynamics, self.states, self.actions, self.preferred)
        pairs = min(_PAIRS_IN_A_BLOCK, _SLOTS_TO_SPARE // self.world.slots)
        self.block = min(states, max(2, pairs // actions))

    def start(self, p: Values, observation: Observation) -> State:
        """Return the state of knowing nothing but the options."""
        count, is_known = self.states.size, isinstance(self.world, KnownWorld)
        met = experience.start(count, self.states.index(observation), is_known, self.preferred)
        # The entry after the last state's is for an episode's end.
        values = {"_R": jnp.zeros(count + 1), "_N": jnp.zeros(count + 1), "_next_row": 0}
        state = self.world.start() | met | values
        if is_known and self.preferred is not None:  # there is enough to plan with already
            outlook, rows = experience.outlook(p, state), slice(count)
            predicted = self.world.predict(state, rows, self.world.slots, outlook.prior)
            return state | swept(outlook, predicted, state, rows, _FIRST_SWEEPS)
        return state

    def resume(self, p: Values, state: State, observation: Observation) -> State:
        """Return the state at a later episode's start, with all that was learned."""
        return _with_first_value(p, state, experience.resume(state, self.states.index(observation)))

    def policy(self, p: Values, state: State) -> Softmax:
        """Return softmax(-precision G / stake)."""
        _, _, G = self.free_energy(p, state)
        return Softmax((-p.precision * G / experience.stake(state)).reshape(self.actions.sizes))

    def update(self, p: Values, state: State, step: Step) -> State:
        """Return the state after learning from the step, and planning a little further."""
        after, action = self.states.index(step.observation), self.actions.index(step.action)
        if self.preferred is not None:
            lasting = jnp.where(step.terminated, 1 / (1 - p.discount), 1)
            step = step._replace(reward=jnp.asarray(self.preferred)[after] * lasting)
        state = self.world.learn(state, (state["_here"], action), after, step)
        if self.preferred is not None:  # a time limit cuts all of them alike, so it is ignored
            step = step._replace(truncated=False)
        updated = experience.update(state, after, step, taken=action < self.actions.size)
        return self.planned(p, _with_first_value(p, state, updated))

    def update_frozen(self, p: Values, state: State, step: Step) -> State:
        """Return the state with only its place changed."""
        return state | {"_here": self.states.index(step.observation)}

    def beliefs(self, p: Values, state: State) -> State:
        """Return, as means under the policy: R, the next step's gain in nats, and G."""
        predicted, R, G = self.free_energy(p, state)
        chances = jnp.exp(self.policy(p, state).log_probs).ravel()
        terms = {"pragmatic": R, "epistemic": predicted.gain, "G": G}
        means = {name: (chances * term).sum() for name, term in terms.items()}
        return means | {"states_seen": state["_states_seen"]}

    def free_energy(self, p: Values, state: State) -> tuple[Prediction, Array, Array]:
        """Return the prediction, R and G of each action in the present state."""
        outlook = experience.outlook(p, state)
        predicted = self.world.predict(state, state["_here"], self.world.slots, outlook.prior)
        R, N = terms(outlook, predicted, state)
        return predicted, R, -(R + p.novelty_weight * outlook.stake * N)

    def planned(self, p: Values, state: State) -> State:
        """Return the state after a few sweeps over all states, or the next block of those seen."""
        rows: Rows = slice(self.states.size)
        if self.block < self.states.size:
            places = (state["_next_row"] + jnp.arange(self.block + 1)) % state["_states_seen"]
            rows = state["_seen_in_order"][places].at[-1].set(state["_here"].astype(jnp.int32))
            state["_next_row"] = places[-1]
        outlook, widths = experience.outlook(p, state), np.array(self.world.widths)

        def sweep_at(width: int) -> State:
            sweeps = np.clip(_BACKUPS // (self.block * self.actions.size * width), 1, _MOST_SWEEPS)
            predicted = self.world.predict(state, rows, width, outlook.prior)
            return swept(outlook, predicted, state, rows, int(sweeps))

        ways = [partial(sweep_at, width) for width in self.world.widths]
        return state | jax.lax.switch((state["_width"] > widths).sum(), ways)

    def misreads(self, step: Step) -> Numbers:
        """Return whether the observation is outside its space."""
        return ~self.states.contains(step.observation)

    def why_misread(self) -> str:
        """Return the remedy for that."""
        return f"The observation is outside {self.states.space}. Widen the world's space."

    def _numberings(self) -> tuple[Numbering, Numbering]:
        space = self.task.observation_space
        if is_bandit(self.task):  # what it shows of the last trial is no state
            space = gym.spaces.Dict({k: space[k] for k in space if k not in ("outcomes", "shown")})
        if not (is_discrete(space) and is_discrete(self.task.action_space)):
            self.refuse_task("discrete observations and actions; efe-continuous takes a Box")
        states, actions = Numbering(space), Numbering(self.task.action_space)
        if states.log_size + actions.log_size > math.log(MAX_PAIRS + 0.5):
            self.refuse_task(
                f"at most {MAX_PAIRS:,} pairs of observation and action, and so no images. "
                "Wrap the world to give a few whole numbers, such as a position"
            )
        return states, actions
