"""The counterfactual bandit, after github.com/tlesch/Counterfactual-RL."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from aifgym.envs.single import WorldEnv
from aifgym.envs.vector import WorldVectorEnv
from aifgym.envs.world import Ops, World
from aifgym.errors import AifgymError, unknown_name, whole_number

MAX_ARMS = 1000
MAX_TRIALS = 10_000_000
STUDY_PROBABILITIES = (0.85, 0.5, 0.5, 0.15)
STUDY_BLOCKS = (40, 80, 20, 20, 20, 20, 20)


class BanditState(NamedTuple):
    probabilities: Any  # of the trial just played; before any, of the first
    outcomes: Any
    shown: Any
    choice: Any


class Bandit(World):
    """Every arm has an outcome on every trial, and the reward is the chosen arm's.

    Action: the arm, from 0.
    Observation: `outcomes` of the last trial (0 where hidden), and which were `shown`.
    Info: the true win `probabilities` of the last trial.
    End: terminates after the last block.

    Options:
        probabilities: one for each arm, shuffled in each block so that the best arm changes;
            or a row for each block, used as given.
        arms: short for probabilities of 0.85, 0.15 and 0.5 for every other arm.
        blocks: the number of trials in each block.
        feedback: "full" shows every arm's outcome, "partial" the chosen one's.
        outcomes: a recorded table, trials by arms, in place of the three options above it.
    """

    def __init__(
        self,
        probabilities: Any = None,
        arms: int | None = None,
        blocks: Sequence[int] | None = None,
        feedback: str = "full",
        outcomes: Any = None,
    ) -> None:
        if feedback not in ("full", "partial"):
            raise unknown_name("feedback", feedback, ("full", "partial"))
        self.full_feedback = feedback == "full"
        self.facts = {"feedback": feedback}
        self.recorded = None if outcomes is None else _numbers("outcomes", outcomes, (2,))
        if self.recorded is None:
            self._set_schedule(probabilities, arms, STUDY_BLOCKS if blocks is None else blocks)
            low, high = 0.0, 1.0
        elif probabilities is not None or blocks is not None:
            raise AifgymError("Give recorded outcomes, or probabilities and blocks, but not both.")
        else:
            self.episode_steps, self.arms = self.recorded.shape
            low, high = min(self.recorded.min(), 0.0), max(self.recorded.max(), 1.0)
            self.facts |= reward_facts(self.recorded)
        if arms not in (None, self.arms):
            raise AifgymError(f"arms is {arms}, but the other options describe {self.arms} arms.")
        self.observation_space, self.action_space = bandit_spaces(self.arms, low, high)
        self.noise_width = 2 * self.arms

    def _set_schedule(self, probabilities: Any, arms: int | None, blocks: Any) -> None:
        if probabilities is None:
            count = 4 if arms is None else whole_number("arms", arms, 2, MAX_ARMS)
            best, middling, *_, worst = STUDY_PROBABILITIES
            probabilities = [best, *[middling] * (count - 2), worst]
        self.probabilities = _numbers("probabilities", probabilities, (1, 2))
        if ((self.probabilities < 0) | (self.probabilities > 1)).any():
            raise AifgymError(f"probabilities must be within [0, 1], not {probabilities}.")
        lengths = [whole_number("A block's length", n) for n in np.ravel(blocks).tolist()]
        self.episode_steps = whole_number("The number of trials", sum(lengths), most=MAX_TRIALS)
        self.block_of_trial = np.repeat(np.arange(len(lengths)), lengths)
        self.arms = self.probabilities.shape[-1]
        if self.probabilities.ndim == 1:
            self.probabilities = -np.sort(-self.probabilities)
            self.facts["probabilities"] = self.probabilities.tolist()
        elif len(self.probabilities) != len(lengths):
            raise AifgymError(
                f"probabilities has {len(self.probabilities)} rows for {len(lengths)} blocks. "
                "Give one row a block, and the blocks' lengths as blocks=[...]."
            )

    def start(self, ops: Ops, noise: Any) -> tuple[BanditState, Any]:
        keys = self._ranking_keys(ops, noise)
        probabilities = nothing = ops.xp.zeros(keys.shape)
        if self.recorded is None:
            probabilities = self._block_probabilities(ops, 0, keys, nothing)
        hidden = nothing.astype(np.int8)
        state = BanditState(probabilities, nothing, hidden, ops.xp.full(keys.shape[:-1], -1, int))
        return state, {"outcomes": +nothing, "shown": +hidden}

    def step(
        self, ops: Ops, state: BanditState, action: Any, noise: Any, t: Any
    ) -> tuple[BanditState, Any, Any]:
        xp = ops.xp
        if self.recorded is None:
            probabilities = self._scheduled(ops, state.probabilities, noise, t)
            outcomes = (probabilities > xp.asarray(noise[: self.arms]).T).astype(float)
        else:
            probabilities = state.probabilities
            outcomes = xp.asarray(self.recorded)[t] + xp.zeros(probabilities.shape)
        # Arms first and then transposed: NumPy is slow along a short last axis.
        chosen = (xp.arange(self.arms).reshape(-1, *[1] * np.ndim(action)) == action).T
        obtained = outcomes * chosen
        seen = outcomes if self.full_feedback else obtained
        shown = (chosen | self.full_feedback).astype(np.int8)
        observation = {"outcomes": +seen, "shown": +shown}  # copies, as users may change them
        return BanditState(probabilities, seen, shown, action), observation, obtained.sum(-1)

    def _scheduled(self, ops: Ops, previous: Any, noise: Any, t: Any) -> Any:
        blocks = ops.xp.asarray(self.block_of_trial)
        return ops.branch(
            (t > 0) & (blocks[t] != blocks[t - 1]),
            lambda: self._block_probabilities(
                ops, blocks[t], self._ranking_keys(ops, noise), previous
            ),
            lambda: previous,
        )

    def _ranking_keys(self, ops: Ops, noise: Any) -> Any:
        return ops.xp.asarray(noise[self.arms :]).T

    def _block_probabilities(self, ops: Ops, block: Any, keys: Any, previous: Any) -> Any:
        """Rank the arms by random keys, with the first place closed to the arms that held it."""
        xp = ops.xp
        if self.probabilities.ndim == 2:
            return xp.asarray(self.probabilities)[block] + xp.zeros(keys.shape)
        was_best = previous == self.probabilities[0]
        first = (keys + was_best).argmin(-1)[..., None]
        is_first = xp.arange(self.arms) == first
        # Having lost to the winner, the other candidates' keys are uniform above its key.
        # Stretching them back to [0, 1) makes every order of the remaining arms equally likely.
        winning_key = xp.take_along_axis(keys, first, -1)
        competed = was_best == xp.take_along_axis(was_best, first, -1)
        keys = xp.where(competed, (keys - winning_key) / (1 - winning_key), keys)
        ranks = xp.where(is_first, -1.0, keys).argsort(-1).argsort(-1)
        return xp.asarray(self.probabilities).take(ranks.T).T

    def info(self, ops: Ops, state: BanditState) -> dict[str, Any]:
        return {} if self.recorded is not None else {"probabilities": +state.probabilities}

    def best_expected_return(self, steps: int | None) -> float | None:
        """What always choosing the best arm earns on average; unknown for a recorded table."""
        if self.recorded is not None:
            return None
        best = self.probabilities.max(-1) * np.ones(self.block_of_trial[-1] + 1)
        return float(best[self.block_of_trial[:steps]].sum())

    def draw(self, state: BanditState) -> np.ndarray:
        from aifgym.envs.drawing import draw_bandit

        return draw_bandit(state.probabilities, state.outcomes, state.shown, state.choice)


def bandit_spaces(arms: int, low: float, high: float) -> tuple[spaces.Dict, spaces.Discrete]:
    whole_number("The number of arms", arms, 2, MAX_ARMS)
    outcomes = spaces.Box(float(low), float(high), (arms,), np.float64)
    return spaces.Dict(outcomes=outcomes, shown=spaces.MultiBinary(arms)), spaces.Discrete(arms)


def reward_facts(outcomes: np.ndarray) -> dict[str, Any]:
    """The size of a large outcome, outliers aside. Parameters in units of reward follow it."""
    sizes = np.abs(outcomes[outcomes != 0])
    return {"reward_scale": float(np.quantile(sizes, 0.95, method="higher")) if sizes.size else 1.0}


def _numbers(name: str, values: Any, dimensions: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise AifgymError(f"{name} must be numbers in rows of equal length ({error}).") from error
    if array.ndim not in dimensions or not array.size or not np.isfinite(array).all():
        raise AifgymError(
            f"{name} must be finite numbers with a column for each arm, not shape {array.shape}."
        )
    return array


class Env(WorldEnv):
    __doc__ = Bandit.__doc__
    world_type = Bandit


class VectorEnv(WorldVectorEnv):
    world_type = Bandit
