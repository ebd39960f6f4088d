"""The explore-exploit task of Smith, Friston & Whyte (2022): two slot machines and a hint."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from aifgym.envs.single import WorldEnv
from aifgym.envs.vector import WorldVectorEnv
from aifgym.envs.world import Ops, World
from aifgym.errors import AifgymError, number, positive_number, unknown_name, whole_number
from aifgym.spaces import Numbers

PLACES = ("start", "hint", "left", "right")
CONTEXTS = ("left better", "right better")
HINTS = ("none", "left", "right")
OUTCOMES = ("none", "loss", "win")
START, HINT, LEFT, RIGHT = range(4)
WIN = 2
MOVES = 2
_SIDES = ("left", "right")


class HintState(NamedTuple):
    """Where the player is, which machine is better, whether one was played, and the trial."""

    place: Numbers
    context: Numbers
    played: Numbers
    trial: Numbers  # counted from 0


class HintTask(World):
    """Play one of two machines at once for a large win, or take a hint first for a smaller one.

    Action: the place to go to: 0 start, 1 hint, 2 left, 3 right.
    Observation: hint (0 none, 1 left, 2 right); outcome (0 none, 1 loss, 2 win); place.
    Reward: a win's payout. Only the first machine that is played in a trial gives an outcome.
    Info: the `context`: 0 if the left machine is better, 1 if the right.
    End: an episode is one trial, and terminates after two moves.

    Options:
        better: "left" or "right". By default the seed decides. It lasts from trial to trial.
        reversals: the numbers of trials after which the better machine changes sides.
        win_probability: how often the better machine wins, and the other loses.
        hint_accuracy: how often the hint names the better machine.
        payouts: what a win pays at the first move and at the second.
    """

    noise_width = 1
    episode_steps = MOVES

    def __init__(
        self,
        better: str | None = None,
        reversals: int | Sequence[int] = (),
        win_probability: float = 0.8,
        hint_accuracy: float = 1.0,
        payouts: Sequence[float] = (4.0, 2.0),
    ) -> None:
        if better is not None and better not in _SIDES:
            raise unknown_name("better machine", better, _SIDES)
        if np.shape(payouts) != (MOVES,):
            raise AifgymError(f"payouts must be two numbers, one for each move, not {payouts!r}.")
        self.chance_of_left = 0.5 if better is None else float(better == "left")
        self.reversals = sorted(
            {whole_number("reversals", n) for n in np.ravel(reversals).tolist()}
        )
        self.win_probability = number("win_probability", win_probability, 0, 1)
        self.hint_accuracy = number("hint_accuracy", hint_accuracy, 0, 1)
        self.payouts = [positive_number("payouts", payout) for payout in payouts]
        self.observation_space = spaces.MultiDiscrete([len(HINTS), len(OUTCOMES), len(PLACES)])
        self.action_space = spaces.Discrete(len(PLACES))
        told = {"win_probability": self.win_probability, "hint_accuracy": self.hint_accuracy}
        self.facts = {"hint_task": told, "episode_steps": MOVES}

    def chance_of_win(self, place: Numbers, context: Numbers) -> Numbers:
        """Return the probability that the machine at `place` wins."""
        better = place == LEFT + context
        return better * self.win_probability + (1 - better) * (1 - self.win_probability)

    def chance_of_left_hint(self, context: Numbers) -> Numbers:
        """Return the probability that the hint names the left machine."""
        return (1 - context) * self.hint_accuracy + context * (1 - self.hint_accuracy)

    def start(self, ops: Ops, noise: Numbers) -> tuple[HintState, Numbers]:
        """Draw the better machine, and begin the first trial."""
        context = ops.where(noise[0] < self.chance_of_left, 0, 1)
        return self._trial(ops, context, 0 * context)

    def resume(self, ops: Ops, state: HintState, noise: Numbers) -> tuple[HintState, Numbers]:
        """Begin the next trial, with the same better machine unless a reversal is due."""
        trial = state.trial + 1
        reverses = sum(trial == count for count in self.reversals)
        return self._trial(ops, (state.context + reverses) % 2, trial)

    def step(
        self, ops: Ops, state: HintState, action: Numbers, noise: Numbers, t: Numbers
    ) -> tuple[HintState, Numbers, Numbers]:
        """Go to a place, and return the next state, what is seen there and the payout."""
        plays = (action >= LEFT) * (1 - state.played)
        wins = plays * (noise[0] < self.chance_of_win(action, state.context))
        hint = (action == HINT) * (2 - (noise[0] < self.chance_of_left_hint(state.context)))
        reached = HintState(action, state.context, state.played + plays, state.trial)
        payout = ops.where(t == 0, self.payouts[0], self.payouts[1])
        return reached, ops.vector([hint, plays + wins, action]), payout * wins

    def info(self, ops: Ops, state: HintState) -> dict[str, Numbers]:
        """Return which machine is better."""
        return {"context": +state.context}  # a copy, where it is an array

    def draw(self, state: HintState) -> np.ndarray:
        """Return a picture of the four places, the player and the better machine."""
        from aifgym.envs.drawing import draw_places

        layout = {"start": (1, 1), "hint": (1, 0), "left": (0, 1), "right": (2, 1)}
        return draw_places(layout, state.place, LEFT + state.context, "the better machine")

    def _trial(self, ops: Ops, context: Numbers, trial: Numbers) -> tuple[HintState, Numbers]:
        zero = 0 * context
        return HintState(zero, context, zero, trial), ops.vector([zero, zero, zero])


class Env(WorldEnv):
    __doc__ = HintTask.__doc__
    world_type = HintTask


class VectorEnv(WorldVectorEnv):
    """Many hint tasks, stepped together."""

    world_type = HintTask
