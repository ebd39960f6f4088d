"""A validated discrete generative model."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from aifgym.agents.discrete import inference
from aifgym.agents.discrete.dirichlet import gain_function
from aifgym.agents.discrete.given import believed_and_counts, preferences, priors, shapes_of
from aifgym.agents.discrete.inference import Arrays, Terms
from aifgym.agents.discrete.names import Names, array_name, labeller, named_axes
from aifgym.agents.discrete.policies import PolicyTree, checked_policies, refuse_large
from aifgym.agents.discrete.validation import as_distribution, as_numbers
from aifgym.agents.engine.compiling.devices import to_numpy
from aifgym.errors import AifgymError

MAX_STATES = 2**20


class GenerativeModel:
    """Each array argument is a list, with an entry for each modality or factor.

    Args:
        A: likelihoods, [outcome][state of each factor...].
        B: transitions, [next][previous][control]. Two axes mean that there is one control.
        C: log-preferences over outcomes, used as given. By default 0.
        D: priors over the first state. By default uniform.
        a, b, d: Dirichlet counts, shaped as A, B and D, with None where nothing is learned.
            Where counts are given, the model believes them, normalised, in place of A, B or D.
        states, controls: for each factor's name, its labels.
        outcomes: for each modality's name, its labels.
    """

    def __init__(
        self,
        A: Any = None,
        B: Any = None,
        C: Any = None,
        D: Any = None,
        a: Any = None,
        b: Any = None,
        d: Any = None,
        *,
        states: Names | None = None,
        controls: Names | None = None,
        outcomes: Names | None = None,
    ) -> None:
        transitions, likelihoods = shapes_of("B", B, b), shapes_of("A", A, a)
        self.shape = tuple(shape[0] for shape in transitions)
        if (count := math.prod(self.shape)) > MAX_STATES:
            raise AifgymError(
                f"The factors {self.shape} make {count:,} joint states, past the limit of "
                f"{MAX_STATES:,}. Inference is exact, so use fewer or smaller factors."
            )
        refuse_large("A", sum(shape[0] for shape in likelihoods), count)
        self.states = named_axes("states", self.shape, states)
        self.outcomes = named_axes("outcomes", [shape[0] for shape in likelihoods], outcomes)
        if controls is not None and states is not None and set(controls) <= set(states):
            controls = {name: controls.get(name) for name in states}
        sizes = [shape[2] if len(shape) > 2 else 1 for shape in transitions]
        self.controls = named_axes("controls", sizes, controls)

        axes_of_A = [[axis, *self.states] for axis in self.outcomes]
        axes_of_B = [[s, s, u] for s, u in zip(self.states, self.controls, strict=True)]
        self.A, self.a = believed_and_counts("A", A, a, axes_of_A)
        self.B, self.b = believed_and_counts("B", B, b, axes_of_B)
        self.C = preferences(C, self.outcomes)
        D = priors(D, self.shape)
        self.D, self.d = believed_and_counts("D", D, d, [[s] for s in self.states])
        self._joint_outcomes = inference.possible_outcomes(self.A)
        self.numbers_per_belief = max(count, self._joint_outcomes.shape[1])

    @property
    def arrays(self) -> Arrays:
        return Arrays(self.A, self.B, self.C, self.D, self.a, self.b, self.d, self._joint_outcomes)

    def infer(self, observation: Any, prior: Any = None) -> np.ndarray:
        """The exact joint posterior after one outcome a modality, from `prior` or else from D."""
        outcomes = self._outcomes(observation)
        belief = inference.joint_prior(self.D) if prior is None else self._belief(prior)
        if reason := self.why_impossible(self.A, belief, outcomes):
            raise AifgymError(reason)
        return np.asarray(_posterior(self.A, belief, outcomes))

    def evaluate(self, belief: Any, policies: Any, novelty: str = "exact") -> Terms:
        """The terms of G for each of policies[policy][step][factor], from a joint belief."""
        policies = checked_policies(policies, [axis.size for axis in self.controls])
        tree = PolicyTree.of(policies, self.numbers_per_belief)
        return to_numpy(_evaluate(self.arrays, self._belief(belief), tree, gain_function(novelty)))

    def why_impossible(self, A: Sequence[Any], belief: Any, outcomes: Any) -> str | None:
        """Name the first modality whose outcome leaves no state possible, if any does."""
        possible = np.asarray(belief) > 0
        for m, (axis, outcome) in enumerate(zip(self.outcomes, map(int, outcomes), strict=True)):
            possible = possible & (np.asarray(A[m])[outcome] > 0)
            if not possible.any():
                return (
                    f"The model calls this observation impossible: {array_name('A', m, axis)} "
                    f"gives outcome {labeller([axis])(0, outcome)} probability 0 in every state "
                    "that the belief and the other outcomes allow. "
                    "Check A, B and D for wrong zeros."
                )
        return None

    def __repr__(self) -> str:
        return f"<GenerativeModel: states {self.shape}, outcomes {tuple(map(len, self.A))}>"

    def _belief(self, belief: Any) -> np.ndarray:
        if isinstance(belief, list) and len({np.shape(part) for part in belief}) > 1:
            raise AifgymError(f"Give the joint belief, of shape {self.shape}, not marginals.")
        array = as_distribution("belief", belief, joint=True)
        if array.shape not in (self.shape, (math.prod(self.shape),)):
            raise AifgymError(f"belief has shape {array.shape}, but the joint has {self.shape}.")
        return array.reshape(self.shape)

    def _outcomes(self, observation: Any) -> np.ndarray:
        outcomes = np.atleast_1d(as_numbers("observation", observation))
        if outcomes.shape != (len(self.A),):
            raise AifgymError(
                f"Give one outcome for each of {len(self.A)} modalities, not {observation}."
            )
        for m, (axis, outcome) in enumerate(zip(self.outcomes, outcomes, strict=True)):
            if outcome not in range(axis.size):
                raise AifgymError(
                    f"observation[{m}] is {outcome:g}, but {array_name('A', m, axis)} has outcomes "
                    f"0 to {axis.size - 1}."
                )
        return outcomes.astype(int)


@jax.enable_x64(True)
@jax.jit
def _posterior(A: Sequence[Any], prior: Any, outcomes: Any) -> Any:
    joint = prior * inference.likelihood(A, outcomes)
    return joint / joint.sum()


_evaluate = jax.enable_x64(True)(jax.jit(inference.evaluate, static_argnums=3))
