"""The generative model that matches the T-maze."""

import numpy as np

from aifgym.agents.discrete.generative_model import GenerativeModel
from aifgym.envs.tmaze import CONTEXTS, CUE, HINTS, LEFT, LOCATIONS, REWARDS, RIGHT, TMaze


def tmaze_model(preference: float = 2.0, **world_options: float) -> GenerativeModel:
    """Wins are liked, and losses disliked, by `preference`. Keywords are the world's options."""
    maze = TMaze.from_options(world_options)
    location, context = np.indices((len(LOCATIONS), len(CONTEXTS)))
    in_arm, at_cue = (location == LEFT) | (location == RIGHT), location == CUE
    win, left = maze.win_probability(location, context), maze.left_hint_probability(context)
    places = np.eye(len(LOCATIONS))
    return GenerativeModel(
        A=[
            places[:, location],
            [~in_arm, in_arm * win, in_arm * (1 - win)],
            [~at_cue, at_cue * left, at_cue * (1 - left)],
        ],
        B=[np.stack([places] * len(LOCATIONS), axis=1), np.eye(len(CONTEXTS))],
        C=[None, [0.0, preference, -preference], None],
        D=[places[0], [0.5, 0.5]],
        states={"location": LOCATIONS, "context": CONTEXTS},
        controls={"location": LOCATIONS},
        outcomes={"location": LOCATIONS, "reward": REWARDS, "hint": HINTS},
    )
