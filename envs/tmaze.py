"""A T-maze in which a cue tells which arm pays."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from aifgym.envs.single import WorldEnv
from aifgym.envs.vector import WorldVectorEnv
from aifgym.envs.world import Ops, World
from aifgym.errors import number, whole_number
from aifgym.spaces import Numbers

LOCATIONS = ("centre", "left", "right", "cue")
CONTEXTS = ("left pays", "right pays")
REWARDS = ("none", "win", "loss")
HINTS = ("none", "left", "right")
LEFT, RIGHT, CUE = 1, 2, 3


class MazeState(NamedTuple):
    """Where the player is, and which arm pays."""

    location: Numbers
    context: Numbers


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
            },
            "episode_steps": self.episode_steps,
        }

    def win_probability(self, location: Numbers, context: Numbers) -> Numbers:
        """Return the probability that the arm at `location` wins."""
        pays = location == LEFT + context
        return pays * self.reward_probability + (1 - pays) * (1 - self.reward_probability)

    def left_hint_probability(self, context: Numbers) -> Numbers:
        """Return the probability that the hint names the left arm."""
        return (1 - context) * self.cue_validity + context * (1 - self.cue_validity)

    def start(self, ops: Ops, noise: Numbers) -> tuple[MazeState, Numbers]:
        """Draw the context, and begin at the centre."""
        context = ops.where(noise[0] < 0.5, 0, 1)
        centre = 0 * context
        return MazeState(centre, context), ops.vector([centre, centre, centre])

    def step(
        self, ops: Ops, state: MazeState, action: Numbers, noise: Numbers, t: Numbers
    ) -> tuple[MazeState, Numbers, Numbers]:
        """Go to a location, and return the next state, what is seen there and the reward."""
        in_arm = (action == LEFT) | (action == RIGHT)
        wins = noise[0] < self.win_probability(action, state.context)
        hints_left = noise[0] < self.left_hint_probability(state.context)
        observation = ops.vector([action, in_arm * (2 - wins), (action == CUE) * (2 - hints_left)])
        return MazeState(action, state.context), observation, 1.0 * (in_arm * (2 * wins - 1))

    def info(self, ops: Ops, state: MazeState) -> dict[str, Numbers]:
        """Return which arm pays."""
        return {"context": +state.context}  # a copy, where it is an array

    def draw(self, state: MazeState) -> np.ndarray:
        """Return a picture of the four locations, the player and the arm that pays."""
        from aifgym.envs.drawing import draw_places

        layout = {"centre": (1, 0), "left": (0, 0), "right": (2, 0), "cue": (1, 1)}
        return draw_places(layout, state.location, LEFT + state.context, "the arm that pays")


class Env(WorldEnv):
    __doc__ = TMaze.__doc__
    world_type = TMaze


class VectorEnv(WorldVectorEnv):
    """Many T-mazes, stepped together."""

    world_type = TMaze
