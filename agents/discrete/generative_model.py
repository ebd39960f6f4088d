"""A validated discrete generative model."""

from collections.abc import Mapping

import gymnasium as gym
import numpy as np

from aifgym.agents.discrete import queries
from aifgym.agents.discrete.arrays import (
    ArrayList,
    ModelArrays,
    as_dirichlet,
    as_distribution,
    preferences,
    probabilities_and_counts,
    shapes_of,
)
from aifgym.agents.discrete.axes import (
    Dependencies,
    Names,
    Terminal,
    array_name,
    checked_dependencies,
    checked_terminal,
    named_axes,
)
from aifgym.agents.discrete.inference.base import Terms
from aifgym.agents.discrete.model_world import model_env
from aifgym.agents.discrete.policies import checked_policies, policy_labels
from aifgym.spaces import Numbers


class GenerativeModel:
    """What an agent believes of its world. Each of A to d is a list, by modality or by factor.

    The attributes have the names of the arguments. They may be changed: every use checks them anew.

    Args:
        A: likelihoods, [outcome][state of each factor that it depends on...].
        B: transitions, [next][previous state of each factor that it depends on...][control].
            The last axis may be left out if there is one control.
        C: log-preferences, [outcome] or [outcome][time], used as given. By default 0. Time 0 is
            the first observation.
        D: priors over the first state. By default uniform.
        a, b, d: Dirichlet counts, shaped as A, B and D, with None where nothing is learned.
            Where counts are given, an agent believes them, normalised, in place of A, B or D.
        E: a prior over the agent's policies. By default uniform.
        e: counts in place of E, to which each episode adds the policy that was followed.
        A_dependencies: for each modality, its factors. By default all of them.
        B_dependencies: for each factor, the factors that move it. By default itself.
        terminal: for each factor, the states that end an episode. By default an agent learns them.
        states, controls: for each factor's name, its labels.
        outcomes: for each modality's name, its labels.
    """

    def __init__(
        self,
        A: ArrayList | None = None,
        B: ArrayList | None = None,
        C: ArrayList | None = None,
        D: ArrayList | None = None,
        a: ArrayList | None = None,
        b: ArrayList | None = None,
        d: ArrayList | None = None,
        *,
        E: Numbers | None = None,
        e: Numbers | None = None,
        A_dependencies: Dependencies | None = None,
        B_dependencies: Dependencies | None = None,
        terminal: Terminal | None = None,
        states: Names | None = None,
        controls: Names | None = None,
        outcomes: Names | None = None,
    ) -> None:
        transitions, likelihoods = shapes_of("B", B, b), shapes_of("A", A, a)
        self.shape = tuple(shape[0] for shape in transitions)
        self.states = named_axes("states", self.shape, states)
        self.outcomes = named_axes("outcomes", [shape[0] for shape in likelihoods], outcomes)
        factors = list(range(len(self.shape)))
        self.A_dependencies = checked_dependencies(
            "A_dependencies", A_dependencies, [list(factors) for _ in likelihoods], self.states
        )
        self.B_dependencies = checked_dependencies(
            "B_dependencies", B_dependencies, [[f] for f in factors], self.states
        )
        names = [axis.name for axis in self.states]
        if isinstance(controls, Mapping) and set(controls) <= set(names):
            controls = {str(name): controls.get(str(name)) for name in names}
        pairs = zip(transitions, self.B_dependencies, strict=True)
        sizes = [shape[-1] if len(shape) > 1 + len(parents) else 1 for shape, parents in pairs]
        self.controls = named_axes("controls", sizes, controls)

        parents_of_A = [[self.states[f] for f in own] for own in self.A_dependencies]
        parents_of_B = [[self.states[f] for f in own] for own in self.B_dependencies]
        axes_of_A = [[axis, *parents_of_A[m]] for m, axis in enumerate(self.outcomes)]
        axes_of_B = [[self.states[f], *parents_of_B[f], self.controls[f]] for f in factors]
        self.A, self.a = probabilities_and_counts("A", A, a, axes_of_A)
        self.B, self.b = probabilities_and_counts("B", B, b, axes_of_B)
        self.C = preferences(C, self.outcomes)
        self.D, self.d = probabilities_and_counts("D", D, d, [[axis] for axis in self.states])
        self.E = None if E is None else as_distribution("E", E)
        self.e = None if e is None else as_dirichlet("e", e)
        self.terminal = checked_terminal(terminal, self.states)

    def checked(self) -> "GenerativeModel":
        """Return a copy of the model as it is now, or raise an error that names a bad array."""
        return GenerativeModel(**{k: x for k, x in vars(self).items() if k != "shape"})

    def infer(self, observation: Numbers, prior: Numbers | None = None) -> np.ndarray:
        """Return the exact joint posterior after an outcome for each modality.

        `prior` is a joint belief or a list of independent marginals. By default it is D.
        """
        return queries.posterior(self.checked(), observation, prior, joint=True)

    def marginals(self, observation: Numbers, prior: Numbers | None = None) -> list[np.ndarray]:
        """Return each factor's share of what `infer` returns, however large the joint would be."""
        return queries.posterior(self.checked(), observation, prior, joint=False)

    def predict(self, belief: Numbers, controls: Numbers) -> np.ndarray:
        """Return the joint belief after one control for each factor."""
        return queries.prediction(self.checked(), belief, controls)

    def evaluate(self, belief: Numbers, policies: Numbers, novelty: str = "exact") -> Terms:
        """Return the terms of G for each of policies[policy][step][factor], from time 0.

        `belief` is a joint belief or a list of independent marginals.
        """
        return queries.terms(self.checked(), belief, policies, novelty)

    def policy_labels(self, policies: Numbers) -> list[str]:
        """Return a label for each policy, as in "cue, left"."""
        sizes = [axis.size for axis in self.controls]
        return policy_labels(checked_policies(policies, sizes), self.controls)

    def as_env(self, steps: int, render_mode: str | None = None) -> gym.Env:
        """Return a world that follows A, B and D, whose episodes end after `steps` moves.

        They end sooner in a `terminal` state. The observation has an outcome for each modality,
        the reward is the sum of their preferences, and `info` has each factor's true state.
        """
        return model_env(self.checked(), steps, render_mode)

    def believed_arrays(self) -> ModelArrays:
        """Return the arrays as an agent first believes them, with counts in place of the others."""

        def believed(known: Numbers, counts: Numbers | None) -> Numbers:
            return known if counts is None else counts / counts.sum(0)

        pairs = ((self.A, self.a), (self.B, self.b), (self.D, self.d))
        A, B, D = (list(map(believed, *pair)) for pair in pairs)
        C = [preferences.reshape(len(preferences), -1) for preferences in self.C]
        return ModelArrays(A, B, C, D, self.a, self.b, self.d, believed(self.E, self.e), self.e)

    def impossible(self, modality: int, outcome: int) -> str:
        """Return the message for an outcome that no state allows."""
        axis = self.outcomes[modality]
        return (
            f"The model calls this observation impossible: {array_name('A', modality, axis)} gives "
            f"outcome {axis.numbered(outcome)} probability 0 in every state that the belief and "
            "the other outcomes allow. Check A, B and D for wrong zeros."
        )

    def __repr__(self) -> str:
        outcomes = tuple(axis.size for axis in self.outcomes)
        return f"<GenerativeModel: states {self.shape}, outcomes {outcomes}>"
