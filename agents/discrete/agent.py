"""The discrete active-inference agent."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import Agent, State, Step, Values
from aifgym.agents.discrete import inference
from aifgym.agents.discrete.actions import controls_of_actions, policies_by_action
from aifgym.agents.discrete.dirichlet import gain_function, learn, normalised
from aifgym.agents.discrete.generative_model import GenerativeModel
from aifgym.agents.discrete.inference import Arrays
from aifgym.agents.discrete.policies import PolicyTree, checked_policies, enumerate_policies
from aifgym.agents.discrete.tmaze_model import tmaze_model
from aifgym.agents.discrete.validation import as_distribution
from aifgym.agents.distributions import Softmax
from aifgym.agents.parameter import Parameter
from aifgym.errors import AifgymError
from aifgym.spaces import at_path, integer_range, leaves
from aifgym.task import Task

_WEIGHT = Parameter(1.0, 0.0, 100.0, log=True, resolution=0.05, free=False)


class DiscreteAgent(Agent):
    """Exact inference in a `GenerativeModel`, and Q(policy) = softmax(ln prior - precision G).

    G = -(utility + state_gain + novelty_a + novelty_b), each term with a weight that 0 switches
    off. The counts a, b and d are kept across episodes.

    Options: `model`; `depth` (2) or a list of `policies`; `policy_prior`; and `novelty`, which is
    "exact" or "tutorial".
    """

    parameters = {
        "precision": Parameter(32.0, 0.0, 1000.0, log=True, resolution=0.1, prior=(4.0, 1.5)),
        "utility_weight": _WEIGHT,
        "state_gain_weight": _WEIGHT,
        "novelty_a_weight": _WEIGHT,
        "novelty_b_weight": _WEIGHT,
        "learning_rate": _WEIGHT,
        "forgetting": Parameter(0.0, 0.0, 1.0, log=True, free=False),
    }

    def __init__(
        self,
        task: Task,
        model: GenerativeModel | None = None,
        depth: int | None = None,
        policies: Any = None,
        policy_prior: Any = None,
        novelty: str = "exact",
    ) -> None:
        super().__init__(task)
        self.leaves = list(leaves(task.observation_space))
        ranges = [integer_range(space) for _, space in [*self.leaves, ((), task.action_space)]]
        if any(found is None for found in ranges):
            self.refuse_task("Discrete or MultiDiscrete observations and actions")
        *observed, self.choices = (tuple(found[1].ravel().tolist()) for found in ranges if found)
        self.model = self._checked_model(model, sum(observed, ()))
        self.gains = gain_function(novelty)
        controls, size = [axis.size for axis in self.model.controls], self.model.numbers_per_belief
        self.controls = controls_of_actions(self.choices, controls)
        if policies is None:
            self.policies = enumerate_policies(self.controls, 2 if depth is None else depth, size)
        elif depth is None:
            self.policies = checked_policies(policies, controls)
        else:
            raise AifgymError("Give a depth or a list of policies, but not both.")
        self.tree = PolicyTree.of(self.policies, max(size, len(self.controls)))
        self.log_prior = self._log_prior(policy_prior)
        self.by_action = policies_by_action(self.policies, self.controls)
        self.counted = (self.by_action >= 0) & np.isfinite(self.log_prior[self.by_action])

    def learns_across_episodes(self) -> bool:
        return bool(self._initial_counts())

    def start(self, p: Values, observation: Any) -> State:
        return self.resume(p, self._initial_counts(), observation)

    def resume(self, p: Values, state: State, observation: Any) -> State:
        model, initial = self._believed(state), self._initial_counts()
        prior = inference.joint_prior(model.D)
        counts = {name: state[name] for name in initial}
        for f in _learned(model.d):
            counts[f"_d_{f}"] = learn(state[f"d_{f}"], initial[f"d_{f}"], 0.0, p.forgetting)
            # The joint of this factor's first state and the present, for later outcomes to inform.
            first = jnp.eye(prior.shape[f])[:, np.indices(prior.shape)[f]]
            counts[f"_first_{f}"] = first * prior
        return self._conditioned(p, model, counts | {"belief": prior}, observation)

    def update(self, p: Values, state: State, step: Step) -> State:
        model = self._believed(state)
        controls = self._controls(step.action)
        transitions = inference.under(model.B, controls)
        likelihood = inference.likelihood(model.A, self._outcomes(step.observation))

        def log_evidence(transitions: list[Array]) -> Array:
            return jnp.log((likelihood * inference.move(transitions, state["belief"])).sum())

        moved = {}
        for f in _learned(model.b):
            # B dlnP(o)/dB is the posterior over (next, previous): the two-step joint's marginal.
            joint = transitions[f] * jax.grad(log_evidence)(transitions)[f]
            used = jnp.arange(model.b[f].shape[2]) == controls[f]
            evidence = p.learning_rate * joint[:, :, None] * used
            moved[f"b_{f}"] = learn(model.b[f], self.model.b[f], evidence, p.forgetting)
        for name in ("belief", *(f"_first_{f}" for f in _learned(model.d))):
            moved[name] = inference.move(transitions, state[name])
        return self._conditioned(p, model, state | moved, step.observation)

    def policy(self, p: Values, state: State) -> Softmax:
        scores = self._scores(p, self._terms(p, state))[self.by_action]
        possible = self.counted.any(1)
        # An action that no policy starts with would have a NaN gradient inside the sum.
        scores = jnp.where(self.counted, scores, np.where(possible, -np.inf, 0.0)[:, None])
        logits = jnp.where(possible, jax.nn.logsumexp(scores, axis=1), -jnp.inf)
        return Softmax(logits.reshape(self.choices))

    def beliefs(self, p: Values, state: State) -> State:
        terms = self._terms(p, state)
        posterior = jax.nn.softmax(self._scores(p, terms))
        planning = terms._asdict() | {"G": self._G(p, terms), "policy_posterior": posterior}
        return super().beliefs(p, state) | planning

    def labels(self) -> dict[str, Any]:
        return {
            kind: [axis.described() for axis in getattr(self.model, kind)]
            for kind in ("states", "outcomes")
        }

    def why_invalid(self, p: Values, state: State | None, observation: Any, action: Any) -> str:
        model = self._believed(self._initial_counts() if state is None else state)
        if state is None or action is None:
            prior = inference.joint_prior(model.D)
        else:
            transitions = inference.under(model.B, self._controls(action))
            prior = inference.move(transitions, state["belief"])
        impossible = self.model.why_impossible(model.A, prior, self._outcomes(observation))
        return impossible or super().why_invalid(p, state, observation, action)

    def _conditioned(self, p: Values, model: Arrays, state: State, observation: Any) -> State:
        """Weigh the predicted belief by an observation, and learn a and d from the result."""
        outcomes = self._outcomes(observation)
        likelihood = inference.likelihood(model.A, outcomes)
        evidence = (likelihood * state["belief"]).sum()
        belief = likelihood * state["belief"] / evidence
        state = state | {"belief": belief, "F": -jnp.log(evidence)}
        for m in _learned(model.a):
            seen = jnp.arange(len(model.a[m])) == outcomes[m]
            weight = p.learning_rate * jnp.expand_dims(seen, range(1, belief.ndim + 1)) * belief
            state[f"a_{m}"] = learn(model.a[m], self.model.a[m], weight, p.forgetting)
        for f in _learned(model.d):
            first = state[f"_first_{f}"] = likelihood * state[f"_first_{f}"] / evidence
            posterior = first.reshape(len(first), -1).sum(1)
            state[f"d_{f}"] = state[f"_d_{f}"] + p.learning_rate * posterior
        return state

    def _terms(self, p: Values, state: State) -> inference.Terms:
        return inference.evaluate(self._believed(state), state["belief"], self.tree, self.gains)

    def _G(self, p: Values, terms: inference.Terms) -> Array:
        weighted = (getattr(p, f"{name}_weight") * term for name, term in terms._asdict().items())
        return inference.Terms(*weighted).G

    def _scores(self, p: Values, terms: inference.Terms) -> Array:
        return self.log_prior - p.precision * self._G(p, terms)

    def _initial_counts(self) -> State:
        groups = {letter: getattr(self.model, letter) for letter in "abd"}
        return {f"{x}_{i}": group[i] for x, group in groups.items() for i in _learned(group)}

    def _believed(self, state: State) -> Arrays:
        """The model's arrays, with the present counts in place of the initial ones."""
        arrays = self.model.arrays._asdict()
        for letter in "abd":
            arrays[letter] = [state.get(f"{letter}_{i}") for i in range(len(arrays[letter]))]
            pairs = zip(arrays[letter.upper()], arrays[letter], strict=True)
            arrays[letter.upper()] = [given if n is None else normalised(n) for given, n in pairs]
        return Arrays(**arrays)

    def _outcomes(self, observation: Any) -> Array:
        return jnp.concatenate([at_path(observation, path).ravel() for path, _ in self.leaves])

    def _controls(self, action: Array) -> Array:
        index = jnp.ravel_multi_index(tuple(action.ravel()), self.choices, mode="clip")
        return jnp.asarray(self.controls)[index]

    def _checked_model(self, model: Any, observed: tuple[int, ...]) -> GenerativeModel:
        if model is None and "tmaze" in self.task.facts:
            model = tmaze_model(**self.task.facts["tmaze"])
        if not isinstance(model, GenerativeModel):
            raise AifgymError("In this world the discrete agent needs model=GenerativeModel(...).")
        if (outcomes := tuple(axis.size for axis in model.outcomes)) != observed:
            raise AifgymError(
                f"The first axes of A have sizes {outcomes}, but the world's observations have "
                f"{observed}. Give each component of the observation a modality of its size."
            )
        return model

    def _log_prior(self, prior: Any) -> np.ndarray:
        if prior is None:
            return np.zeros(len(self.policies))
        prior = as_distribution("policy_prior", prior)
        if prior.shape != (len(self.policies),):
            raise AifgymError(
                f"policy_prior has shape {prior.shape}, for {len(self.policies)} policies."
            )
        return np.log(prior, out=np.full(len(prior), -np.inf), where=prior > 0)


def _learned(counts: Any) -> list[int]:
    return [index for index, array in enumerate(counts) if array is not None]
