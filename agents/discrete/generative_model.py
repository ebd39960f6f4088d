"""A discrete generative model, and what a user can ask of it."""

import gymnasium as gym
import numpy as np

from aifgym.agents.discrete import queries
from aifgym.agents.discrete.inference.base import Terms
from aifgym.agents.discrete.model_world import model_env
from aifgym.agents.discrete.policies import checked_policies, policy_labels
from aifgym.agents.discrete.specification import Specification
from aifgym.spaces import Numbers


class GenerativeModel(Specification):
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

    def __repr__(self) -> str:
        outcomes = tuple(axis.size for axis in self.outcomes)
        return f"<GenerativeModel: states {self.shape}, outcomes {outcomes}>"
