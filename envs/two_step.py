"""The two-step task of Daw et al. (2011), as Kool, Cushman & Gershman (2016) ran it."""

from collections.abc import Sequence
from operator import add
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from aifgym.envs.bandit import MAX_TRIALS, checked_limits, reflected
from aifgym.envs.outcomes import bandit_spaces
from aifgym.envs.single import WorldEnv
from aifgym.envs.vector import WorldVectorEnv
from aifgym.envs.world import Ops, World
from aifgym.errors import number, whole_number
from aifgym.noise import make_normal
from aifgym.spaces import Numbers, Observation

FIRST_STATE = 0
"""The state in which every trial begins. The second states are 1 and 2."""
COMMON_PROBABILITY = 0.7

# A row of noise: one uniform for the transition or the outcome, then for each of the four
# second-step options a uniform for its first probability, and a normal for its drift.
_CHANCE, _FIRST_PROBABILITIES, _DRIFTS = 0, slice(1, 5), slice(5, 9)


class TwoStepState(NamedTuple):
    """Where the player is, and this trial's win probabilities."""

    place: Numbers
    probabilities: list[Numbers]  # state 1's two actions, then state 2's


class TwoStep(World):
    """Each trial is two choices: the first leads to one of two states, where the second may win.

    Action: 0 or 1. In state 0, action a usually leads to state a + 1, and rarely to the other.
    Observation: the `state` in which the next choice is made; and as in the bandit, the last
        step's `outcomes` and which were `shown`. A trial's first step shows no outcome.
    Reward: 1 for a win at the second step, and otherwise 0.
    Info: the win `probabilities` of this trial, for state 1's two actions and then state 2's.
    End: terminates after `trials` trials, which is twice as many steps.

    Options:
        trials: the number of trials in an episode.
        common_probability: how often the first action leads to its usual state.
        drift: the standard deviation of each win probability's change from trial to trial.
        limits: the win probabilities start anywhere between these two, and are reflected at them.
    """

    noise_width = _DRIFTS.stop

    def __init__(
        self,
        trials: int = 200,
        common_probability: float = COMMON_PROBABILITY,
        drift: float = 0.025,
        limits: Sequence[float] = (0.25, 0.75),
    ) -> None:
        self.episode_steps = 2 * whole_number("trials", trials, most=MAX_TRIALS)
        self.common_probability = number("common_probability", common_probability, 0, 1)
        self.drift = number("drift", drift, 0, 1)
        self.limits = checked_limits(limits, 0, 1)
        shown, self.action_space = bandit_spaces(2, 0, 1)
        self.observation_space = spaces.Dict({**shown.spaces, "state": spaces.Discrete(3)})
        self.facts = {"feedback": "partial", "decisions_per_trial": 2}

    def shape_noise(self, uniforms: np.ndarray) -> None:
        """Turn the drifts' uniforms into normal steps, in place."""
        make_normal(uniforms[_DRIFTS], self.drift)

    def start(self, ops: Ops, noise: Numbers) -> tuple[TwoStepState, Observation]:
        """Draw the four win probabilities, and return the first state and observation."""
        low, high = self.limits
        probabilities = [low + (high - low) * uniform for uniform in noise[_FIRST_PROBABILITIES]]
        nothing = 0 * (noise[_CHANCE] < 0)  # in the shape of the slots
        place = nothing + FIRST_STATE
        return TwoStepState(place, probabilities), _observation(ops, place, [nothing] * 2, 0.0)

    def step(
        self, ops: Ops, state: TwoStepState, action: Numbers, noise: Numbers, t: Numbers
    ) -> tuple[TwoStepState, Observation, Numbers]:
        """Take a trial's first or second choice. Return the state, observation and reward."""

        def drifted() -> list[Numbers]:
            moved = map(add, state.probabilities, noise[_DRIFTS])
            return [reflected(probability, *self.limits) for probability in moved]

        # Drifting as a later trial begins leaves both of a trial's steps with its probabilities.
        probabilities = ops.branch((t > 0) & (t % 2 == 0), drifted, lambda: state.probabilities)
        is_common = noise[_CHANCE] < self.common_probability
        place = (state.place == FIRST_STATE) * (1 + ops.where(is_common, action, 1 - action))

        option = 2 * (state.place - 1) + action  # negative at the first step, so no option is taken
        chance = sum((option == index) * own for index, own in enumerate(probabilities))
        reward = 1.0 * (noise[_CHANCE] < chance)
        shown = [(option >= 0) & (action == arm) for arm in range(2)]
        return TwoStepState(place, probabilities), _observation(ops, place, shown, reward), reward

    def info(self, ops: Ops, state: TwoStepState) -> dict[str, Numbers]:
        """Return the four win probabilities, which agents never see."""
        return {"probabilities": ops.vector(state.probabilities)}

    def draw(self, state: TwoStepState) -> np.ndarray:
        """Return an RGB image of the three states, the player, and the win probabilities."""
        from aifgym.envs.drawing import draw_two_step

        return draw_two_step(state.place, state.probabilities)


def _observation(ops: Ops, place: Numbers, shown: list[Numbers], reward: Numbers) -> Observation:
    return {
        "outcomes": ops.vector([arm * reward for arm in shown]),
        "shown": ops.vector(shown).astype(np.int8),
        "state": +ops.xp.asarray(place),  # a copy, as users may change it
    }


class Env(WorldEnv):
    __doc__ = TwoStep.__doc__
    world_type = TwoStep


class VectorEnv(WorldVectorEnv):
    """Many two-step tasks at once, with the options of `Env`."""

    world_type = TwoStep
