"""The counterfactual bandit, after github.com/tlesch/Counterfactual-RL."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from aifgym.envs.outcomes import MAX_ARMS, bandit_spaces, reward_facts
from aifgym.envs.single import WorldEnv
from aifgym.envs.vector import WorldVectorEnv
from aifgym.envs.world import Ops, World
from aifgym.errors import AifgymError, number, unknown_name, whole_number
from aifgym.noise import make_normal
from aifgym.spaces import Numbers, Observation
from aifgym.task import Facts

MAX_TRIALS = 10_000_000
STUDY_PROBABILITIES = (0.85, 0.5, 0.5, 0.15)
STUDY_BLOCKS = (40, 80, 20, 20, 20, 20, 20)

# A row of noise is in parts, each with a number an arm. The first two are uniform. The others are
# normal, and are drawn only for Gaussian outcomes or drift; normals come in pairs, hence a spare.
_CHANCE, _RANKING, _DRIFT, _OUTCOME, _SCATTER, _SPARE = range(6)


class BanditState(NamedTuple):
    """The trial just played; before any, the first trial's levels and nothing shown.

    An arm's level is its win probability, or its mean where outcomes are Gaussian.
    """

    scheduled: Numbers  # the levels that the block gave the arms
    levels: Numbers  # those, after any scatter and drift
    outcomes: Numbers
    shown: Numbers
    choice: Numbers


class Bandit(World):
    """Every arm has an outcome on every trial, and the reward is the chosen arm's.

    Action: the arm, from 0.
    Observation: `outcomes` of the last trial (0 where hidden), and which were `shown`.
    Info: the true win `probabilities` of the last trial, or its true `means`.
    End: terminates after the last block.

    Options:
        probabilities: one for each arm, shuffled in each block so that the best arm changes;
            or a row for each block, used as given.
        arms: short for probabilities of 0.85, 0.15 and 0.5 for every other arm.
        blocks: the number of trials in each block. With drift, the default is one block of 220.
        feedback: "full" shows every arm's outcome, "partial" the chosen one's.
        outcomes: a recorded table, trials by arms, in place of every option but `feedback`.
        win, loss: the two outcomes, which are 1 and 0 by default.
        means: in place of probabilities and in their form, the means of Gaussian outcomes.
        sd: the standard deviation of Gaussian outcomes: one number, or one for each arm.
        means_sd: each block's means are drawn around `means`, with this standard deviation.
        drift: the standard deviation of each probability's or mean's change from trial to trial.
        limits: the two values at which drift is reflected: 0 and 1, or for means none.
    """

    def __init__(
        self,
        probabilities: ArrayLike | None = None,
        arms: int | None = None,
        blocks: Sequence[int] | None = None,
        feedback: str = "full",
        outcomes: ArrayLike | None = None,
        win: float | None = None,
        loss: float | None = None,
        means: ArrayLike | None = None,
        sd: ArrayLike | None = None,
        means_sd: ArrayLike | None = None,
        drift: float | None = None,
        limits: Sequence[float] | None = None,
    ) -> None:
        if feedback not in ("full", "partial"):
            raise unknown_name("feedback", feedback, ("full", "partial"))
        self.full_feedback = feedback == "full"
        self.facts = {"feedback": feedback}
        self.recorded = None if outcomes is None else _numbers("outcomes", outcomes, (2,))
        self.gaussian = means is not None
        self.drift = 0.0 if drift is None else number("drift", drift, 0)
        for_wins = {"probabilities": probabilities, "win": win, "loss": loss}
        for_means = {"means": means, "sd": sd, "means_sd": means_sd}
        if self.recorded is not None:
            timing = {"blocks": blocks, "drift": drift, "limits": limits}
            _refuse_options({**for_wins, **for_means, **timing}, "recorded outcomes")
            self.episode_steps, self.arms = self.recorded.shape
            self.facts |= reward_facts(self.recorded) | _range_facts(self.recorded)
            low, high = self.recorded.min(), self.recorded.max()
        elif means is not None:
            _refuse_options(for_wins, "means")
            self._set_schedule(_numbers("means", means, (1, 2)), blocks, limits)
            self._set_gaussian(1.0 if sd is None else sd, 0.0 if means_sd is None else means_sd)
            low, high = -math.inf, math.inf
        else:
            _refuse_options(for_means, "win probabilities. For Gaussian outcomes, give means")
            self._set_schedule(_win_probabilities(probabilities, arms), blocks, limits)
            self._set_wins(1.0 if win is None else win, 0.0 if loss is None else loss)
            low, high = self.loss, self.win
        if arms not in (None, self.arms):
            raise AifgymError(f"arms is {arms}, but the other options describe {self.arms} arms.")
        self.observation_space, self.action_space = bandit_spaces(self.arms, low, high)
        last_part = _SPARE if self.gaussian or self.drift else _RANKING
        self.noise_width = (last_part + 1) * self.arms

    def _set_schedule(
        self, levels: np.ndarray, blocks: Sequence[int] | None, limits: Sequence[float] | None
    ) -> None:
        if blocks is None:
            blocks = [sum(STUDY_BLOCKS)] if self.drift else STUDY_BLOCKS
        lengths = [whole_number("A block's length", n) for n in np.ravel(blocks).tolist()]
        self.episode_steps = whole_number("The number of trials", sum(lengths), most=MAX_TRIALS)
        self.block_of_trial = np.repeat(np.arange(len(lengths)), lengths)
        self.arms = levels.shape[-1]
        self.schedule = -np.sort(-levels) if levels.ndim == 1 else levels
        name = "means" if self.gaussian else "probabilities"
        if levels.ndim == 2 and len(levels) != len(lengths):
            raise AifgymError(
                f"{name} has {len(levels)} rows for {len(lengths)} blocks. "
                "Give one row a block, and the blocks' lengths as blocks=[...]."
            )
        widest = (-math.inf, math.inf) if self.gaussian else (0.0, 1.0)
        self.limits = widest if limits is None else checked_limits(limits, *widest)
        if levels.min() < self.limits[0] or levels.max() > self.limits[1]:
            raise AifgymError(f"{name} must be within {list(self.limits)}, not {levels.tolist()}.")

    def _set_wins(self, win: float, loss: float) -> None:
        self.win, self.loss = number("win", win), number("loss", loss)
        if self.win <= self.loss:
            raise AifgymError(f"win is {win} and loss is {loss}. Make win the larger of the two.")
        if self.schedule.ndim == 1 and not self.drift:
            self.facts["probabilities"] = self.schedule.tolist()
        if (self.win, self.loss) != (1, 0):
            both = np.array([self.loss, self.win])
            self.facts |= reward_facts(both) | _range_facts(both)

    def _set_gaussian(self, sd: ArrayLike, means_sd: ArrayLike) -> None:
        self.sd, self.means_sd = self._spreads("sd", sd), self._spreads("means_sd", means_sd)
        wander = self.drift * math.sqrt(np.bincount(self.block_of_trial).max())
        spread = np.sqrt(self.sd**2 + self.means_sd**2 + wander**2)
        usual = np.array([self.schedule - 2 * spread, self.schedule + 2 * spread])
        self.facts |= reward_facts(usual) | _range_facts(usual)

    def _spreads(self, name: str, given: ArrayLike) -> np.ndarray:
        spreads = _numbers(name, given, (0, 1))
        if spreads.min() < 0 or spreads.shape not in ((), (self.arms,)):
            raise AifgymError(f"{name} must be 0 or more: one number, or one for each arm.")
        if spreads.ndim and self.schedule.ndim == 1 and np.ptp(self.schedule):
            raise AifgymError(
                f"{name} has a value for each arm, but the means are shuffled among the arms. "
                "Give the means as a row for each block, as in means=[[1, 0]] and blocks=[100]."
            )
        return spreads

    def shape_noise(self, uniforms: np.ndarray) -> None:
        """Turn the parts that should be normal into standard normals, in place."""
        if self.gaussian or self.drift:
            make_normal(uniforms[_DRIFT * self.arms :], 1.0)

    def start(self, ops: Ops, noise: Numbers) -> tuple[BanditState, Observation]:
        """Set up the first block, and return the first state and an observation of nothing."""
        scheduled = levels = nothing = ops.xp.zeros(self._part(ops, noise, _RANKING).shape)
        if self.recorded is None:
            scheduled, levels = self._new_block(ops, 0, noise, nothing - math.inf)
        hidden, no_choice = nothing.astype(np.int8), ops.xp.full(nothing.shape[:-1], -1, int)
        state = BanditState(scheduled, levels, nothing, hidden, no_choice)
        return state, {"outcomes": +nothing, "shown": +hidden}

    def step(
        self, ops: Ops, state: BanditState, action: Numbers, noise: Numbers, t: Numbers
    ) -> tuple[BanditState, Observation, Numbers]:
        """Play trial `t` with the chosen arm. Return the state, observation and reward."""
        xp = ops.xp
        if self.recorded is None:
            scheduled, levels = self._next_levels(ops, state, noise, t)
            outcomes = self._drawn_outcomes(ops, levels, noise)
        else:
            scheduled, levels = state.scheduled, state.levels
            outcomes = xp.asarray(self.recorded)[t] + xp.zeros(levels.shape)
        # Arms first and then transposed: NumPy is slow along a short last axis.
        chosen = (xp.arange(self.arms).reshape(-1, *[1] * np.ndim(action)) == action).T
        obtained = outcomes * chosen
        seen = outcomes if self.full_feedback else obtained
        shown = (chosen | self.full_feedback).astype(np.int8)
        observation = {"outcomes": +seen, "shown": +shown}  # copies, as users may change them
        return BanditState(scheduled, levels, seen, shown, action), observation, obtained.sum(-1)

    def _part(self, ops: Ops, noise: Numbers, part: int) -> Numbers:
        return ops.xp.asarray(noise[part * self.arms : (part + 1) * self.arms]).T

    def _drawn_outcomes(self, ops: Ops, levels: Numbers, noise: Numbers) -> Numbers:
        if self.gaussian:
            return levels + self.sd * self._part(ops, noise, _OUTCOME)
        wins = levels > self._part(ops, noise, _CHANCE)
        if (self.win, self.loss) == (1, 0):
            return wins.astype(float)
        return ops.xp.where(wins, self.win, self.loss)

    def _next_levels(
        self, ops: Ops, state: BanditState, noise: Numbers, t: Numbers
    ) -> tuple[Numbers, Numbers]:
        blocks, levels = ops.xp.asarray(self.block_of_trial), state.levels
        if self.drift:
            moved = levels + self.drift * self._part(ops, noise, _DRIFT)
            levels = ops.xp.where(t > 0, reflected(moved, *self.limits), levels)
        return ops.branch(
            (t > 0) & (blocks[t] != blocks[t - 1]),
            lambda: self._new_block(ops, blocks[t], noise, state.scheduled),
            lambda: (state.scheduled, levels),
        )

    def _new_block(
        self, ops: Ops, block: Numbers, noise: Numbers, previous: Numbers
    ) -> tuple[Numbers, Numbers]:
        """The levels that the schedule gives this block, and those levels after their scatter."""
        keys = self._part(ops, noise, _RANKING)
        if self.schedule.ndim == 2:
            scheduled = ops.xp.asarray(self.schedule)[block] + ops.xp.zeros(keys.shape)
        else:
            scheduled = self._shuffled(ops, keys, previous)
        if not self.gaussian:
            return scheduled, scheduled
        scattered = scheduled + self.means_sd * self._part(ops, noise, _SCATTER)
        return scheduled, reflected(scattered, *self.limits)

    def _shuffled(self, ops: Ops, keys: Numbers, previous: Numbers) -> Numbers:
        """Rank the arms by random keys, with the first place closed to the arms that held it."""
        xp = ops.xp
        was_best = previous == self.schedule[0]
        first = (keys + was_best).argmin(-1)[..., None]
        is_first = xp.arange(self.arms) == first
        # Having lost to the winner, the other candidates' keys are uniform above its key.
        # Stretching them back to [0, 1) makes every order of the remaining arms equally likely.
        winning_key = xp.take_along_axis(keys, first, -1)
        competed = was_best == xp.take_along_axis(was_best, first, -1)
        keys = xp.where(competed, (keys - winning_key) / (1 - winning_key), keys)
        ranks = xp.where(is_first, -1.0, keys).argsort(-1).argsort(-1)
        return xp.asarray(self.schedule).take(ranks.T).T

    def info(self, ops: Ops, state: BanditState) -> dict[str, Numbers]:
        """Return the last trial's true probabilities or means; nothing for a recorded table."""
        if self.recorded is not None:
            return {}
        return {"means" if self.gaussian else "probabilities": +state.levels}

    def best_expected_return(self, steps: int | None) -> float | None:
        """Return what always choosing the best arm earns on average, in the first `steps` trials.

        It is None where the best arm's level is not fixed in advance.
        """
        if self.recorded is not None or self.drift or (self.gaussian and self.means_sd.any()):
            return None
        best = self.schedule.max(-1) * np.ones(self.block_of_trial[-1] + 1)
        if not self.gaussian:
            best = self.loss + (self.win - self.loss) * best
        return float(best[self.block_of_trial[:steps]].sum())

    def draw(self, state: BanditState) -> np.ndarray:
        """Return an RGB image of the arms' levels, the last outcomes and the last choice."""
        from aifgym.envs.drawing import draw_bandit

        heights, outcomes = state.levels, state.outcomes
        if self.gaussian:
            heights = np.clip(0.5 + heights / (2 * self.facts["reward_scale"]), 0, 1)
        elif self.recorded is None:
            outcomes = outcomes - self.loss
        return draw_bandit(heights, outcomes, state.shown, state.choice)


def reflected(values: Numbers, low: float, high: float) -> Numbers:
    """Return `values` folded back between two limits, as often as it takes."""
    if math.isinf(high - low):
        return values
    return high - abs((values - low) % (2 * (high - low)) - (high - low))


def checked_limits(limits: Sequence[float], least: float, most: float) -> tuple[float, float]:
    """Return the option `limits` as two increasing numbers between `least` and `most`."""
    pair = [number("A limit", limit, least, most) for limit in np.ravel(limits).tolist()]
    if len(pair) != 2 or pair[0] >= pair[1]:
        raise AifgymError(f"limits must be a lower and an upper limit, not {limits!r}.")
    return pair[0], pair[1]


def _range_facts(outcomes: np.ndarray) -> Facts:
    """Lets an agent that counts wins refuse a world in which nothing, or everything, is one."""
    return {"outcome_range": [float(outcomes.min()), float(outcomes.max())]}


def _win_probabilities(probabilities: ArrayLike | None, arms: int | None) -> np.ndarray:
    if probabilities is not None:
        return _numbers("probabilities", probabilities, (1, 2))
    count = 4 if arms is None else whole_number("arms", arms, 2, MAX_ARMS)
    best, middling, *_, worst = STUDY_PROBABILITIES
    return np.array([best, *[middling] * (count - 2), worst])


def _refuse_options(options: Mapping[str, object], beside: str) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise AifgymError(f"{given[0]} cannot be used with {beside}.")


def _numbers(name: str, values: ArrayLike, dimensions: tuple[int, ...]) -> np.ndarray:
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
    """Many bandits at once, with the options of `Env`."""

    world_type = Bandit
