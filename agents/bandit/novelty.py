"""Active inference on a bandit whose arms are unknown."""

import jax.numpy as jnp

from aifgym.agents.agent import State, Step, Values
from aifgym.agents.bandit.wins import WinCounter
from aifgym.agents.discrete.dirichlet import gain_function, learn, normalised
from aifgym.agents.distributions import Softmax
from aifgym.agents.parameter import Parameter
from aifgym.spaces import Observation
from aifgym.task import Task

_COUNT_ADDED = Parameter(1.0, 0.0, 10.0, log=True, free=False)


class NoveltyAgent(WinCounter):
    """Dirichlet counts of wins and losses for each arm, with forgetting.

    G(arm) = -(P(win) + novelty_weight novelty), and P(arm) = softmax(-precision G).
    A win adds `learning_rate_win` to its count, and a loss `learning_rate_loss`.
    `novelty` is "exact" or "tutorial".
    """

    parameters = {
        "precision": Parameter(30.0, 0.0, 200.0, log=True, prior=(10.0, 1.5)),
        "novelty_weight": Parameter(1.0, -10.0, 10.0),
        "forgetting": Parameter(0.15, 0.0, 1.0, log=True),
        "prior_count": Parameter(1.0, 0.01, 100.0, log=True, free=False),
        "learning_rate_win": _COUNT_ADDED,
        "learning_rate_loss": _COUNT_ADDED,
    }

    def __init__(self, task: Task, novelty: str = "exact", win_above: float = 0.0) -> None:
        super().__init__(task, win_above)
        self.gains = gain_function(novelty)

    def start(self, p: Values, observation: Observation) -> State:
        """Return the prior count of wins and of losses, for every arm."""
        return {"counts": jnp.full((2, self.arms), p.prior_count)} | self.watch()

    def beliefs(self, p: Values, state: State) -> State:
        """Return the counts, and each arm's utility, novelty and G."""
        # Choosing an arm makes it the certain state, so both terms are read off its column.
        predicted = normalised(state["counts"])
        from_win, from_loss = predicted * self.gains(state["counts"])
        utility, novelty = predicted[0], from_win + from_loss
        G = -(utility + p.novelty_weight * novelty)
        return super().beliefs(p, state) | {"utility": utility, "novelty": novelty, "G": G}

    def policy(self, p: Values, state: State) -> Softmax:
        """Return softmax(-precision G)."""
        return Softmax(-p.precision * self.beliefs(p, state)["G"])

    def update(self, p: Values, state: State, step: Step) -> State:
        """Forget a little, and count the wins and losses that were shown."""
        trial = self.trial(step)
        seen = jnp.stack([p.learning_rate_win * trial.wins, p.learning_rate_loss * trial.losses])
        counts = learn(state["counts"], p.prior_count, seen, p.forgetting)
        return {"counts": counts} | self.watch(state, step)
