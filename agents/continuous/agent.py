"""`efe-continuous`: active inference in a world that is learned from nothing."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import Agent, State, Step, Values
from aifgym.agents.continuous.encoding import ActionCode, ObservationCode
from aifgym.agents.continuous.known import (
    KnownDynamics,
    Preferences,
    dynamics_on_rows,
    preferences_on_rows,
)
from aifgym.agents.continuous.learning import Knowledge
from aifgym.agents.continuous.memory import Memory, Transition
from aifgym.agents.continuous.model import Given
from aifgym.agents.continuous.plans import Variations, actions_of
from aifgym.agents.continuous.values import EXPLOITING, EXPLORING, Motives
from aifgym.agents.distributions import Distribution, Gaussian, Softmax
from aifgym.agents.parameter import Parameter
from aifgym.errors import whole_number
from aifgym.spaces import Observation
from aifgym.task import Task

_FIRST_FIT = 4  # steps; until then, actions are nearly random
_LONGEST_WAIT = 40  # steps between fits
_RARE_ENDINGS = 20  # until there have been this many, each is learned from at once


class Compared(NamedTuple):
    """The plans that were compared. Values are in ranges of the reward, and in nats."""

    first_action: Array
    pragmatic: Array
    epistemic: Array

    def G(self, novelty_weight: Array) -> Array:
        """Return each plan's expected free energy."""
        return -(self.pragmatic + novelty_weight * self.epistemic)


class Mind(NamedTuple):
    """The agent's state."""

    observation: Array
    turn: Array  # the steps that it has seen, whether or not it learned from them
    memory: Memory
    next_fit: Array
    knowledge: Knowledge
    plans: Array
    compared: Compared


class ContinuousEfeAgent(Agent[Mind]):
    """Learns what follows an action, what it pays and whether it ends the episode, and acts on

        G = -(expected reward + novelty_weight * reward_range * expected information gain)

    summed over the discounted future. Each step compares some variations on the last plan by
    imagining them, with learned values for what lies beyond. Nothing depends on the world's units.

    Args:
        preferences: a function from the observation to a number, used in place of the reward.
        dynamics: a function from the observation and the action to the next observation.
        horizon: the steps in a plan.
        candidates: the variations that each step tries.
        memory: the most transitions that are kept.
        features: the sines in the model of the dynamics.
        landmarks: the places at which values and local models are kept.
    """

    parameters = {
        "novelty_weight": Parameter(3.0, 0.0, 100.0, log=True, free=False),
        "discount": Parameter(0.99, 0.0, 0.999, free=False),
        "caution": Parameter(0.5, 0.0, 100.0, log=True, free=False),
        "precision": Parameter(1e3, 1e-2, 1e6, log=True, free=False),
        "lapse": Parameter(0.03, 0.0, 1.0, free=False),
        "action_noise": Parameter(0.1, 0.0, 1.0, log=True, resolution=1e-4, free=False),
    }
    evaluation = {"novelty_weight": 0.0, "lapse": 0.0, "action_noise": 0.0, "precision": 1e6}

    def __init__(
        self,
        task: Task,
        preferences: Preferences | None = None,
        dynamics: KnownDynamics | None = None,
        horizon: int = 40,
        candidates: int = 45,
        memory: int = 1024,
        features: int = 128,
        landmarks: int = 256,
    ) -> None:
        super().__init__(task)
        observations = ObservationCode(task.observation_space)
        actions = ActionCode(task.action_space)
        self.given = Given(
            observations,
            actions,
            None if preferences is None else preferences_on_rows(preferences, observations),
            None if dynamics is None else dynamics_on_rows(dynamics, observations, actions),
        )
        horizon = whole_number("horizon", horizon, most=500)
        candidates = whole_number("candidates", candidates, 4, 2000)
        self.variations = Variations(actions, horizon, candidates)
        # A plan is judged at several lengths, so that a good start with a bad end still shows.
        self.stops = np.ceil(horizon * np.array([1 / 20, 1 / 8, 1 / 2, 1])).astype(int).tolist()
        self.sizes = (
            whole_number("features", features, most=2048),
            whole_number("landmarks", landmarks, 4, 2048),
            whole_number("memory", memory, 32, 65_536),
        )
        # Tracing takes long, and a jitted function is traced only once.
        self._learned, self._planned = jax.jit(self._learn), jax.jit(self._plan)

    def start(self, p: Values, observation: Observation) -> Mind:
        """Return the state of an agent that has seen nothing else."""
        now, plans = self.given.observations.encode(observation), self.variations.first_plans()
        first_actions = self.variations.around(plans, jnp.array(0))[0, :, :-1]
        zeros = jnp.zeros_like(first_actions[:, 0])
        return Mind(
            now,
            jnp.array(0, int),
            Memory.empty(self.sizes[-1], len(now), self.given.actions.size),
            jnp.array(_FIRST_FIT, int),
            Knowledge.prior(self.given, *self.sizes),
            plans,
            Compared(first_actions, zeros, zeros),
        )

    def resume(self, p: Values, state: Mind, observation: Observation) -> Mind:
        """Keep what was learned, and plan afresh."""
        now, plans = self.given.observations.encode(observation), self.variations.first_plans()
        return self._planned(state._replace(observation=now, plans=plans), *_settings(p))

    def update(self, p: Values, state: Mind, step: Step) -> Mind:
        """Remember the transition, refit if that is due, and plan from the new observation."""
        after = self.given.observations.encode(step.observation)
        preferences, action = self.given.preferences, self.given.actions.encode(step.action)
        reward = step.reward if preferences is None else preferences(after[None])[0]
        transition = Transition(state.observation, action, after, reward, step.terminated)
        return self._planned(self._learned(state, transition, *_settings(p)), *_settings(p))

    def update_frozen(self, p: Values, state: Mind, step: Step) -> Mind:
        """Plan from the new observation, with the knowledge that it has."""
        after = self.given.observations.encode(step.observation)
        return self._planned(state._replace(observation=after, turn=state.turn + 1), *_settings(p))

    def policy(self, p: Values, state: Mind) -> Distribution:
        """Return softmax(-precision G), or for a Box, noise around the best plan's action."""
        actions = self.given.actions
        first, G = state.compared.first_action, state.compared.G(p.novelty_weight)
        clueless = state.memory.steps < (1 if self.given.dynamics else _FIRST_FIT)
        if not actions.discrete:
            noise = jnp.where(clueless, 1.0, p.action_noise)
            return Gaussian(actions.decode(first[G.argmin()]), noise * actions.radius)
        G_of_action = jnp.where(first > 0, G[:, None], jnp.inf).min(0).reshape(actions.choices)
        return Softmax(-p.precision * G_of_action, lapse=jnp.where(clueless, 1.0, p.lapse))

    def beliefs(self, p: Values, state: Mind) -> State:
        """Return the best plan's G and its two terms: reward in the world's units, and nats."""
        compared, scale = state.compared, state.knowledge.model.reward_scale
        best = compared.G(p.novelty_weight).argmin()
        pragmatic = scale.least / (1 - p.discount) + scale.range * compared.pragmatic[best]
        epistemic = compared.epistemic[best].astype(float)
        G = -(pragmatic + p.novelty_weight * scale.range * epistemic)
        return {"G": G, "pragmatic": pragmatic, "epistemic": epistemic, "reward_range": scale.range}

    def why_no_likelihood(self, p: Values) -> str | None:
        """Say so if a continuous action has no noise."""
        if self.given.actions.discrete or (p.action_noise > 0).all():
            return None
        return "With no action_noise its actions have no likelihood. Set action_noise above 0."

    @classmethod
    def implied_in_a_copy(cls, parameters: Mapping[str, float]) -> dict[str, float]:
        """A copy with no wish to explore has no lapses or noise either."""
        return cls.evaluation if parameters.get("novelty_weight") == 0 else {}

    def _learn(self, mind: Mind, new: Transition, discount: Array, motives: Motives) -> Mind:
        model = mind.knowledge.model
        memory = mind.memory.add(new, model.scaling, model.reward_scale.range)
        rare_ending = new.terminated & (model.outcomes.ended.sum() < _RARE_ENDINGS)
        due = (memory.steps >= mind.next_fit) | rare_ending
        knowledge = jax.lax.cond(
            due,
            lambda: mind.knowledge.refitted(self.given, memory, discount, motives),
            lambda: mind.knowledge,
        )
        wait = jnp.clip(memory.steps // 10, 3, _LONGEST_WAIT)
        next_fit = jnp.where(due, memory.steps + wait, mind.next_fit)
        memory = memory._replace(fresh=memory.fresh & ~due)
        return Mind(
            new.after, mind.turn + 1, memory, next_fit, knowledge, mind.plans, mind.compared
        )

    def _plan(self, mind: Mind, discount: Array, motives: Motives) -> Mind:
        model, habits, values = mind.knowledge
        plans = self.variations.around(mind.plans, mind.turn)

        def act(step: Array | int, observations: Array) -> Array:
            return actions_of(plans[step], habits.best.act(self.given.actions, observations))

        here = jnp.tile(mind.observation, (plans.shape[1], 1))
        paths = model.imagine(self.given, discount, here, act, self.stops)
        way = jnp.where(motives.novelty_weight > 0, EXPLORING, EXPLOITING)
        pragmatic, epistemic = values.after(paths, motives).mean(0)[:, way].T
        compared = Compared(act(0, here), pragmatic, epistemic)
        plans = self.variations.survivors(plans, compared.G(motives.novelty_weight))
        return mind._replace(plans=plans, compared=compared)


def _settings(p: Values) -> tuple[Array, Motives]:
    """The parameters of learning and planning. A search among plans has no gradient in them."""
    motives = Motives(jnp.float32(p.novelty_weight), jnp.float32(p.caution))
    return jax.lax.stop_gradient((p.discount, motives))
