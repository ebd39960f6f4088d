"""Active inference on a bandit whose arms are a changing permutation of known probabilities."""

import itertools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from aifgym.agents.agent import State, Step, Values
from aifgym.agents.bandit.wins import WinCounter
from aifgym.agents.discrete.information import entropy, mutual_information
from aifgym.agents.distributions import Softmax
from aifgym.agents.parameter import Parameter
from aifgym.envs.bandit import STUDY_PROBABILITIES
from aifgym.errors import AifgymError, as_typed, number, whole_number
from aifgym.spaces import Numbers, Observation
from aifgym.task import Task

MAX_ARMS = 8


class SwitchingAgent(WinCounter):
    """Exact inference over which permutation holds. Each trial, with `hazard`, it is redrawn.

    G(arm) = -(P(win) + state_gain_weight state_gain), and P(arm) = softmax(-precision G).
    `probabilities` defaults to the world's, or for four arms to (0.85, 0.5, 0.5, 0.15).
    """

    parameters = {
        "precision": Parameter(100.0, 0.0, 200.0, log=True, prior=(10.0, 1.5)),
        "hazard": Parameter(0.04, 1e-6, 1.0, log=True, resolution=0.005),
        "state_gain_weight": Parameter(0.5, -10.0, 10.0),
    }

    def __init__(
        self, task: Task, probabilities: Sequence[float] | None = None, win_above: float = 0.0
    ) -> None:
        super().__init__(task, win_above)
        whole_number("The number of arms for the switching agent", self.arms, most=MAX_ARMS)
        if probabilities is None:
            probabilities = task.facts.get("probabilities", STUDY_PROBABILITIES)
        wins = [number("A win probability", p, 0, 1) for p in np.ravel(probabilities).tolist()]
        if len(wins) != self.arms:
            example = as_typed(
                "aifgym.model('switching', probabilities=[0.8, 0.2])", "--set probabilities=0.8,0.2"
            )
            raise AifgymError(
                f"The switching agent needs the {self.arms} arms' win probabilities, not {wins}. "
                f"Give them as in {example}."
            )
        # Named axes: arm, permutation.
        self.win = np.array(sorted(set(itertools.permutations(wins)))).T

    def start(self, p: Values, observation: Observation) -> State:
        """Return an even belief over the permutations."""
        return {"belief": jnp.full(self.win.shape[1], 1 / self.win.shape[1])} | self.watch()

    def beliefs(self, p: Values, state: State) -> State:
        """Return the belief, and each arm's utility, state gain and G."""
        likelihood = jnp.stack([self.win, 1 - self.win])
        predicted = (likelihood * state["belief"]).sum(-1)
        state_gain = mutual_information(predicted, entropy(likelihood), state["belief"])
        G = -(predicted[0] + p.state_gain_weight * state_gain)
        return super().beliefs(p, state) | {
            "utility": predicted[0],
            "state_gain": state_gain,
            "G": G,
        }

    def policy(self, p: Values, state: State) -> Softmax:
        """Return softmax(-precision G)."""
        return Softmax(-p.precision * self.beliefs(p, state)["G"])

    def update(self, p: Values, state: State, step: Step) -> State:
        """Apply Bayes' rule to the shown outcomes, and allow for a switch."""
        trial = self.trial(step)
        by_arm = jnp.where(trial.wins[:, None], self.win, 1 - self.win)
        joint = state["belief"] * jnp.where(trial.shown[:, None], by_arm, 1.0).prod(0)
        belief = (1 - p.hazard) * joint / joint.sum() + p.hazard / joint.size
        return {"belief": belief} | self.watch(state, step)

    def why_invalid(
        self, p: Values, state: State | None, observation: Observation, action: Numbers
    ) -> str:
        """Say that the outcomes are impossible under the known probabilities."""
        if ((self.win > 0) & (self.win < 1)).all():
            return super().why_invalid(p, state, observation, action)
        return f"No permutation of the win probabilities {self.win[:, 0]} allows these outcomes."
