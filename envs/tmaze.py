"""A T-maze in which a cue tells which arm pays."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from aifgym.envs.single import WorldEnv
from aifgym.envs.vector import WorldVectorEnv
from aifgym.envs.world import Ops, World
from aifgym.errors import number, whole_number

LOCATIONS = ("centre", "left", "right", "cue")
CONTEXTS = ("left pays", "right pays")
REWARDS = ("none", "win", "loss")
HINTS = ("none", "left", "right")
LEFT, RIGHT, CUE = 1, 2, 3


class MazeState(NamedTuple):
    location: Any
    context: Any


class TMaze(World):
    """Four locations, each one move from any other, and a hidden context drawn each episode.

    Action: the location to go to: 0 centre, 1 left, 2 right, 3 cue.
    Observation: location; reward (0 none, 1 win, 2 loss); hint (0 none, 1 left, 2 right).
    Reward: +1 for a win and -1 for a loss, in the two arms only.
    Info: the `context`: 0 if the left arm pays, 1 if the right.
    End: terminates after `moves` moves.

    Options:
        cue_validity: how often the hint names the arm that pays.
        reward_probability: how often that arm wins, and the other loses.
        moves.
    """

    noise_width = 1

    def __init__(
        self, cue_validity: float = 0.95, reward_probability: float = 0.8, moves: int = 2
    ) -> None:
        self.cue_validity = number("cue_validity", cue_validity, 0, 1)
        self.reward_probability = number("reward_probability", reward_probability, 0, 1)
        self.episode_steps = whole_number("moves", moves)
        self.observation_space = spaces.MultiDiscrete([len(LOCATIONS), len(REWARDS), len(HINTS)])
        self.action_space = spaces.Discrete(len(LOCATIONS))
        self.facts = {
            "tmaze": {
                "cue_validity": self.cue_validity,
                "reward_probability": self.reward_probability,
            }
        }

    def win_probability(self, location: Any, context: Any) -> Any:
        pays = location == LEFT + context
        return pays * self.reward_probability + (1 - pays) * (1 - self.reward_probability)

    def left_hint_probability(self, context: Any) -> Any:
        return (1 - context) * self.cue_validity + context * (1 - self.cue_validity)

    def start(self, ops: Ops, noise: Any) -> tuple[MazeState, Any]:
        context = ops.where(noise[0] < 0.5, 0, 1)
        centre = 0 * context
        return MazeState(centre, context), ops.vector([centre, centre, centre])

    def step(
        self, ops: Ops, state: MazeState, action: Any, noise: Any, t: Any
    ) -> tuple[MazeState, Any, Any]:
        in_arm = (action == LEFT) | (action == RIGHT)
        wins = noise[0] < self.win_probability(action, state.context)
        hints_left = noise[0] < self.left_hint_probability(state.context)
        observation = ops.vector([action, in_arm * (2 - wins), (action == CUE) * (2 - hints_left)])
        return MazeState(action, state.context), observation, 1.0 * (in_arm * (2 * wins - 1))

    def info(self, ops: Ops, state: MazeState) -> dict[str, Any]:
        return {"context": +state.context}  # a copy, where it is an array

    def draw(self, state: MazeState) -> np.ndarray:
        from aifgym.envs.drawing import draw_tmaze

        return draw_tmaze(LOCATIONS, state.location, LEFT + state.context)


class Env(WorldEnv):
    __doc__ = TMaze.__doc__
    world_type = TMaze


class VectorEnv(WorldVectorEnv):
    world_type = TMaze
