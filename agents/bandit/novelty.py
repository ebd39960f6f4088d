"""Active inference on a bandit whose arms are unknown."""

from typing import Any

import jax.numpy as jnp

from aifgym.agents.agent import State, Step, Values
from aifgym.agents.bandit.base import BanditAgent
from aifgym.agents.discrete.dirichlet import gain_function, learn, normalised
from aifgym.agents.distributions import Softmax
from aifgym.agents.parameter import Parameter
from aifgym.task import Task


class NoveltyAgent(BanditAgent):
    """Dirichlet counts of wins and losses for each arm, with forgetting.

    G(arm) = -(P(win) + novelty_weight novelty), and P(arm) = softmax(-precision G).
    `novelty` is "exact" or "tutorial".
    """

    parameters = {
        "precision": Parameter(30.0, 0.0, 200.0, log=True, prior=(10.0, 1.5)),
        "novelty_weight": Parameter(1.0, -10.0, 10.0),
        "forgetting": Parameter(0.15, 0.0, 1.0, log=True),
        "prior_count": Parameter(1.0, 0.01, 100.0, log=True, free=False),
    }

    def __init__(self, task: Task, novelty: str = "exact") -> None:
        super().__init__(task)
        self.gains = gain_function(novelty)

    def start(self, p: Values, observation: Any) -> State:
        return {"counts": jnp.full((2, self.arms), p.prior_count)}

    def beliefs(self, p: Values, state: State) -> State:
        # Choosing an arm makes it the certain state, so both terms are read off its column.
        predicted = normalised(state["counts"])
        utility = predicted[0]
        novelty = (predicted * self.gains(state["counts"])).sum(0)
        G = -(utility + p.novelty_weight * novelty)
        return state | {"utility": utility, "novelty": novelty, "G": G}

    def policy(self, p: Values, state: State) -> Softmax:
        return Softmax(-p.precision * self.beliefs(p, state)["G"])

    def update(self, p: Values, state: State, step: Step) -> State:
        trial = self.trial(step)
        seen = jnp.stack([trial.wins, trial.losses])
        return {"counts": learn(state["counts"], p.prior_count, seen, p.forgetting)}
