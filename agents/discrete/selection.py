"""From each policy's G to the probability of each action (Smith, Friston & Whyte 2022).

    Q(policy) = softmax(ln E - gamma G - F)
    P(u) = softmax(action_precision ln sum of Q over the policies that take u now)

F is 0 for a policy that agrees with the actions so far, and infinite otherwise.
"""

import jax
import jax.numpy as jnp
import numpy as np

from aifgym.agents.agent import State, Step
from aifgym.agents.discrete.arrays import refuse_large
from aifgym.agents.discrete.dirichlet import learn
from aifgym.agents.discrete.perception import Moment
from aifgym.agents.discrete.policies import places_among
from aifgym.agents.discrete.tables import grouped
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError
from aifgym.spaces import Numbers

PRECISION_UPDATES = 16


def updated_precision(log_prior: Numbers, G: Numbers, F: Numbers, precision: Numbers) -> Numbers:
    """Return gamma, which rises if the evidence F favours the policies that G does.

    From beta = beta0 = 1 / precision, and with gamma = 1 / beta, it repeats
    beta += (beta0 + (Q with F - Q without F) . G - beta) / 2, keeping beta above beta0 / 100.
    """

    def update(_: Numbers, ratio: Numbers) -> Numbers:
        # This follows beta / beta0, which stays finite at a precision of 0.
        scores = log_prior - precision / ratio * G
        error = ((jax.nn.softmax(scores - F) - jax.nn.softmax(scores)) * G).sum()
        return jnp.maximum(ratio + (1 + precision * error - ratio) / 2, 1 / 100)

    return precision / jax.lax.fori_loop(0, PRECISION_UPDATES, update, jnp.ones(()))


class ActionSelection:
    """Each step chooses afresh among the `policies`, of which it is given only the first step."""

    def __init__(self, policies: np.ndarray, actions: np.ndarray) -> None:
        self.actions = places_among(policies, actions).T  # (steps, policies)
        if len(unset := np.argwhere(self.actions.T < 0)):
            policy, step = unset[0]
            raise AifgymError(f"policies[{policy}][{step}] has controls that no action sets.")
        widest = max(np.bincount(step).max() for step in self.actions)
        refuse_large("The table of actions by policies", len(self.actions), len(actions), widest)
        self._takers = np.full((len(self.actions), len(actions), widest), -1)
        for takers, step in zip(self._takers, self.actions, strict=True):
            own = grouped(step, len(actions))
            takers[:, : own.shape[1]] = own

    def resume(self) -> State:
        """Return the entries that this adds to the state at the start of an episode."""
        return {}

    def follow(
        self, moment: Moment, state: State, action: Numbers, step: Step
    ) -> tuple[State, Numbers]:
        """Return the entries that an action changes, and whether a policy allows it."""
        return {}, True

    def scores(
        self, state: State, E: Numbers, G: Numbers, precision: Numbers
    ) -> tuple[Numbers, Numbers]:
        """Return ln Q(policy), up to a constant, and gamma."""
        return _log_prior(E) - precision * G, precision

    def action_logits(self, scores: Numbers, time: Numbers, action_precision: Numbers) -> Numbers:
        """Return ln P(u), up to a constant, from ln Q(policy), up to a constant."""
        takers = self._now(self._takers, time)
        scores = jnp.where(takers >= 0, scores[takers], -jnp.inf)
        # An action that no policy takes would have a NaN gradient inside the sum.
        impossible = (scores == -jnp.inf).all(1)
        scores = jnp.where(impossible[:, None], 0.0, scores)
        summed = scores[:, 0] if scores.shape[1] == 1 else jax.nn.logsumexp(scores, axis=1)
        return jnp.where(impossible, -jnp.inf, action_precision * summed)

    def unexplained(
        self, episodes: Episodes, actions: np.ndarray, possible: np.ndarray
    ) -> np.ndarray:
        """Return which recorded `actions` are taken by none of the `possible` policies."""
        return episodes.steps.scored & ~np.isin(actions, self.actions[:, possible])

    def _now(self, by_step: np.ndarray, time: Numbers) -> Numbers:
        return by_step[0]


class ClockedSelection(ActionSelection):
    """Policies span the episode. Those that agree with its actions compete, and become habits."""

    def __init__(self, policies: np.ndarray, actions: np.ndarray, update_precision: bool) -> None:
        super().__init__(policies, actions)
        self._update_precision = update_precision

    def resume(self) -> State:
        """Let every policy compete again."""
        return {"_agrees": np.ones(self.actions.shape[1], bool)}

    def follow(
        self, moment: Moment, state: State, action: Numbers, step: Step
    ) -> tuple[State, Numbers]:
        """Drop the policies that take another action. At an episode's end, count the rest in e."""
        p, initial, current, *_ = moment
        changes = {"_agrees": state["_agrees"] & self.taking(action, state["_time"])}
        weights = changes["_agrees"] * (1.0 if current.E is None else current.E)
        if initial.e is not None:
            # No step remains at an episode's end, so G is 0 and only E and F are left in Q.
            habit = p.learning_rate * weights / weights.sum()
            learned = learn(state["e"], initial.e, habit, p.forgetting)
            changes["e"] = jnp.where(step.terminated | step.truncated, learned, state["e"])
        return changes, weights.sum() > 0

    def scores(
        self, state: State, E: Numbers, G: Numbers, precision: Numbers
    ) -> tuple[Numbers, Numbers]:
        """Add the evidence F of the actions so far, which may also change gamma."""
        log_prior, F = _log_prior(E), jnp.where(state["_agrees"], 0.0, jnp.inf)
        gamma = (
            updated_precision(log_prior, G, F, precision) if self._update_precision else precision
        )
        return log_prior - gamma * G - F, gamma

    def taking(self, action: Numbers, time: Numbers) -> Numbers:
        """Return whether each policy takes this action at this time."""
        return self._now(self.actions, time) == action

    def unexplained(
        self, episodes: Episodes, actions: np.ndarray, possible: np.ndarray
    ) -> np.ndarray:
        """Return which `actions`, with those before them, begin none of the `possible` policies."""
        planned, count = self.actions[:, possible], self._takers.shape[1]
        unexplained = np.ones(len(actions), bool)
        time = episodes.step_in_episode
        episode = episodes.episode_of_step
        # Number each distinct beginning, of the policies and of the episodes alike.
        of_policy, of_episode = np.zeros(planned.shape[1], int), np.zeros(len(episodes), int)
        for step, taken in enumerate(planned):
            rows = np.flatnonzero(time == step)
            known, of_policy = np.unique(of_policy * count + taken, return_inverse=True)
            begun = of_episode[episode[rows]] * count + actions[rows]
            unexplained[rows] = ~np.isin(begun, known)
            of_episode[episode[rows]] = np.searchsorted(known, begun)
        return unexplained

    def _now(self, by_step: np.ndarray, time: Numbers) -> Numbers:
        return jnp.asarray(by_step)[jnp.minimum(time, len(by_step) - 1)]


def _log_prior(E: Numbers | None) -> Numbers:
    """ln E, which is -inf at 0, with a finite gradient there. A uniform prior adds nothing."""
    if E is None:
        return 0.0
    is_zero = E == 0
    return jnp.where(is_zero, -jnp.inf, jnp.log(jnp.where(is_zero, 1.0, E)))
