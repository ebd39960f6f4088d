"""The discrete active-inference agent."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from aifgym.agents.agent import Agent, State, Step, Values
from aifgym.agents.discrete import reporting
from aifgym.agents.discrete.arrays import ModelArrays, as_distribution, is_traced
from aifgym.agents.discrete.assembly import Assembly, Options
from aifgym.agents.discrete.generative_model import GenerativeModel
from aifgym.agents.discrete.inference.base import Terms
from aifgym.agents.discrete.perception import Moment, believed, initial_counts, reported_beliefs
from aifgym.agents.discrete.planners.base import Outlook, Plan, Situation
from aifgym.agents.discrete.tmaze_model import misreads_tmaze, tmaze_model
from aifgym.agents.distributions import Softmax
from aifgym.agents.engine.diagnostics import explained
from aifgym.agents.parameter import Parameter
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError
from aifgym.spaces import Numbers, Observation, at_path, integer_range, leaves
from aifgym.task import Task

_WEIGHT = Parameter(1.0, 0.0, 100.0, log=True, resolution=0.05, free=False)


class DiscreteAgent(Agent):
    """Inference in a `GenerativeModel`, and Q(policy) = softmax(ln E - precision G).

    G = -(utility + state_gain + novelty_a + novelty_b), each term with a weight that 0 switches
    off. Counts are kept across episodes. To fit entries of the model, declare parameters in a
    subclass, and use them in its `generative_model`.

    Args:
        model: a `GenerativeModel`, or a function that returns one. The T-maze has a default.
        depth: how many steps to plan: 2, or 500 for the backward planner.
        policies: the only sequences of controls to consider, [policy][step][factor].
        policy_prior: the model's E, if it has none.
        novelty: "exact" or "tutorial".
        planner: "policies", "sophisticated" or "backward".
        inference: "exact" or "mean-field".
        clock: whether the plan spans the episode, so that only its remaining steps count.
        update_precision: whether the actions so far change gamma, which starts at `precision`.
        prune: the probability below which the sophisticated planner drops a branch.
    """

    parameters = {
        "precision": Parameter(32.0, 0.0, 1000.0, log=True, resolution=0.1, prior=(4.0, 1.5)),
        "utility_weight": _WEIGHT,
        "state_gain_weight": _WEIGHT,
        "novelty_a_weight": _WEIGHT,
        "novelty_b_weight": _WEIGHT,
        "learning_rate": _WEIGHT,
        "forgetting": Parameter(0.0, 0.0, 1.0, log=True, free=False),
        "action_precision": Parameter(1.0, 0.0, 1000.0, log=True, resolution=0.1, free=False),
    }
    evaluation = {"novelty_a_weight": 0.0, "novelty_b_weight": 0.0}

    def __init__(
        self,
        task: Task,
        model: GenerativeModel | Callable[[], GenerativeModel] | None = None,
        depth: int | None = None,
        policies: Numbers | None = None,
        policy_prior: Numbers | None = None,
        novelty: str = "exact",
        planner: str = "policies",
        inference: str = "exact",
        clock: bool = False,
        update_precision: bool = False,
        prune: float = 0.0,
    ) -> None:
        super().__init__(task)
        self._leaves = list(leaves(task.observation_space))
        ranges = [integer_range(space) for _, space in [*self._leaves, ((), task.action_space)]]
        if any(found is None for found in ranges):
            self.refuse_task("Discrete or MultiDiscrete observations and actions")
        *observed, self._choices = (tuple(x[1].ravel().tolist()) for x in ranges if x)
        self._is_fitted = type(self).generative_model is not DiscreteAgent.generative_model
        if self._is_fitted and model is not None:
            raise AifgymError(f"{type(self).__name__} makes its own model, so it takes no other.")
        self._assumes_tmaze = model is None and not self._is_fitted and "tmaze" in task.facts
        if self._assumes_tmaze:
            model = tmaze_model(**task.facts["tmaze"])
        self._given = model() if callable(model) else model
        self._policy_prior = policy_prior
        self.options = Options(
            depth, policies, novelty, planner, inference, clock, update_precision, prune
        )
        self.model, self.parts = self._assembled(sum(observed, ()))
        self._fixed_arrays = None if self._is_fitted else self._arrays_of(self.model)

    def generative_model(self, p: Values) -> GenerativeModel:
        """Return the model. Override this to make any of its entries functions of parameters."""
        if not isinstance(self._given, GenerativeModel):
            raise AifgymError("In this world the discrete agent needs model=GenerativeModel(...).")
        return self._given

    def start(self, p: Values, observation: Observation) -> State:
        """Begin with the model's own counts."""
        counts = initial_counts(self._initial(p))
        return self.resume(p, counts | self.parts.endings.start(), observation)

    def resume(self, p: Values, state: State, observation: Observation) -> State:
        """Keep the counts, and condition the prior on the episode's first observation."""
        initial, outcomes = self._initial(p), self._outcomes(observation)
        kept = {name: state[name] for name in initial_counts(initial)}
        kept |= self.parts.endings.resume(state) | self.parts.selection.resume() | {"_time": 0}
        moment = Moment(p, initial, believed(initial, state), outcomes)
        changes = [perception.begin(moment) for perception in self.parts.perceptions]
        state = _merged(kept, changes, _is_proper(initial))
        outlooks = partial(self._outlooks, p, state, self.parts.steered)
        return state | self.parts.planner.prepare(outlooks)

    def update(self, p: Values, state: State, step: Step) -> State:
        """Follow the action and the observation, and learn from them."""
        parts, initial = self.parts, self._initial(p)
        action, outcomes = self._action(step.action), self._outcomes(step.observation)
        current, controls = believed(initial, state), jnp.asarray(parts.actions)[action]
        evidence = parts.endings.evidence(step.terminated)
        moment = Moment(p, initial, current, outcomes, controls, evidence)
        changes = [perception.advance(moment, state) for perception in parts.perceptions]
        followed, is_allowed = parts.selection.follow(moment, state, action, step)
        time = state["_time"]
        is_in_time = time < parts.planner.depth if self.options.clock else True
        is_valid = _is_proper(initial) & is_in_time & is_allowed
        state = _merged(state | followed | {"_time": time + 1}, changes, is_valid)
        beliefs = {g: parts.belief(state, g) for g in parts.steered}
        return state | parts.endings.update(state, beliefs, time + 1, step.terminated)

    def update_frozen(self, p: Values, state: State, step: Step) -> State:
        """Follow the action and the observation, with every count held."""
        counts = initial_counts(self._initial(p)) | self.parts.endings.start()
        return self.update(p, dict(state), step) | {name: state[name] for name in counts}

    def policy(self, p: Values, state: State) -> Softmax:
        """Return each action's probability. Groups that no action steers cannot change it."""
        G = self._plan(p, state, self.parts.steered).G(_weights(p))
        scores, _ = self._scores(p, state, G)
        logits = self.parts.selection.action_logits(scores, state["_time"], p.action_precision)
        if self._is_fitted:
            logits = jnp.where(jnp.isnan(state["F"]), jnp.nan, logits)
        return Softmax(logits.reshape(self._choices))

    def beliefs(self, p: Values, state: State) -> State:
        """Add the beliefs in the states, each policy's terms, G and posterior, and gamma."""
        parts, blank = self.parts, jnp.zeros(len(self.parts.planner.policies))
        passive = [[g] for g in range(len(parts.inferences)) if g not in parts.steered]
        plans = [self._plan(p, state, groups) for groups in (parts.steered, *passive)]
        plan = jax.tree.map(lambda *shares: sum(shares, blank), *plans)
        G = plan.G(_weights(p))
        scores, gamma = self._scores(p, state, G)
        every = [parts.belief(state, g) for g in range(len(parts.inferences))]
        found = super().beliefs(p, state) | reported_beliefs(parts.inferences, every)
        found |= plan.terms._asdict() | {"G": G, "policy_posterior": jax.nn.softmax(scores)}
        if self.options.planner == "backward":
            found["G_later"] = plan.later
        return found | {"gamma": gamma} | reporting.fitted_arrays(self._initial(p))

    def labels(self) -> dict[str, object]:
        """Return the names of the states, outcomes, actions and policies, and a small model."""
        return reporting.labels(self.model, self.parts, self.options.inference)

    def learns_across_episodes(self) -> bool:
        """Return whether there are counts, or ends to find."""
        return bool(initial_counts(self.model.believed_arrays())) or self.parts.endings.is_learned

    def misreads(self, step: Step) -> Numbers:
        """Return whether the world is not the T-maze that the default model describes."""
        return misreads_tmaze(step) if self._assumes_tmaze else False

    def why_misread(self) -> str:
        """Return what a built-in model assumes, and the remedy."""
        return (
            "Its built-in model assumes that an action leads to the place of that number, and that "
            "the reward follows the outcome that is shown. Remove the wrapper that changes them, "
            "or give the discrete agent a model=GenerativeModel(...) of the changed world."
        )

    def check_data(self, episodes: Episodes, free: Sequence[str]) -> None:
        """Refuse an action that no policy allows, or an episode that outlasts the clock."""
        reporting.refuse_unexplained(
            self.model, self.parts, self._arrays_of(self.model).E, episodes
        )

    def why_invalid(
        self, p: Values, state: State | None, observation: Observation, action: Numbers
    ) -> str:
        """Name the bad array, the action that no policy allows, or the impossible outcome."""
        try:
            initial = self._initial(p)
        except AifgymError as error:
            return f"At these parameters, {error}"
        current = initial if state is None else believed(initial, state)
        action = None if state is None or action is None else int(self._action(action))
        outcomes = np.asarray(self._outcomes(observation))
        reason = reporting.why_undefined(self.model, self.parts, current, state, action, outcomes)
        return reason or super().why_invalid(p, state, observation, action)

    def _outlooks(self, p: Values, state: State, groups: Sequence[int]) -> list[Outlook]:
        current, parts, outlooks = believed(self._initial(p), state), self.parts, []
        for g in groups:
            inference = parts.inferences[g]
            forecast = inference.forecast(inference.group.select(current), parts.novelty)
            belief = parts.belief(state, g)
            outlooks.append(Outlook(g, forecast, belief, parts.endings.chances(state, g)))
        return outlooks

    def _plan(self, p: Values, state: State, groups: Sequence[int]) -> Plan:
        situation = Situation(state["_time"], _weights(p), p.precision, state)
        return self.parts.planner.plan(self._outlooks(p, state, groups), situation)

    def _scores(self, p: Values, state: State, G: Numbers) -> tuple[Numbers, Numbers]:
        """Return ln Q(policy), up to a constant, and gamma."""
        E = believed(self._initial(p), state).E
        G = jnp.broadcast_to(G, (len(self.parts.planner.policies),))
        return self.parts.selection.scores(state, E, G, p.precision)

    def _initial(self, p: Values) -> ModelArrays:
        return self._fixed_arrays or self._arrays_of(self._checked_model(p))

    def _checked_model(self, p: Values) -> GenerativeModel:
        model = self.generative_model(p)
        if not isinstance(model, GenerativeModel):
            raise AifgymError(f"generative_model must return a GenerativeModel, not {model!r}.")
        return model.checked()

    def _arrays_of(self, model: GenerativeModel) -> ModelArrays:
        arrays = model.believed_arrays()
        if self._policy_prior is None:
            return arrays
        if arrays.E is not None:
            raise AifgymError("Give policy_prior, or the model's E or e, but not both.")
        return arrays._replace(E=as_distribution("policy_prior", self._policy_prior))

    def _assembled(self, observed: tuple[int, ...]) -> tuple[GenerativeModel, Assembly]:
        """Check the model at the default parameters, and find which of its arrays they change."""
        defaults = {name: x.default for name, x in self.declared_parameters().items()}
        found: list[Assembly] = []

        def assemble(values: dict[str, Numbers]) -> None:
            own = self._checked_model(Values(values)) if self._is_fitted else model
            found.append(
                Assembly(model, self._arrays_of(own), self.task, self._choices, self.options)
            )

        with jax.enable_x64(True), explained(self):
            model = self._checked_model(Values({k: np.float64(x) for k, x in defaults.items()}))
            if (outcomes := tuple(axis.size for axis in model.outcomes)) != observed:
                raise AifgymError(
                    f"The first axes of A have sizes {outcomes}, but the world's observations have "
                    f"{observed}. Give each component of the observation a modality of its size."
                )
            jax.eval_shape(assemble, {name: float(x) for name, x in defaults.items()})
        return model, found[0]

    def _outcomes(self, observation: Observation) -> Numbers:
        return jnp.concatenate([at_path(observation, path).ravel() for path, _ in self._leaves])

    def _action(self, action: Numbers) -> Numbers:
        return jnp.ravel_multi_index(tuple(action.ravel()), self._choices, mode="clip")


def _is_proper(arrays: ModelArrays) -> Numbers:
    """Return whether the arrays that depend on parameters have passed their checks."""
    checks = [jnp.isfinite(x).all() for x in jax.tree.leaves(arrays) if is_traced(x)]
    return jnp.stack(checks).all() if checks else True


def _weights(p: Values) -> Terms:
    return Terms(*(getattr(p, f"{name}_weight") for name in Terms._fields))


def _merged(state: State, changes: Sequence[State], is_valid: Numbers) -> State:
    """Return the state with each group's changes, and their summed F, which is NaN if invalid."""
    state = state | {name: value for own in changes for name, value in own.items()}
    free_energy = sum(own["F"] for own in changes)
    return state | {
        "F": free_energy if is_valid is True else jnp.where(is_valid, free_energy, jnp.nan)
    }
