"""The generative model that matches the T-maze."""

import jax.numpy as jnp
import numpy as np

from aifgym.agents.agent import Step
from aifgym.agents.discrete.generative_model import GenerativeModel
from aifgym.envs.tmaze import CONTEXTS, CUE, HINTS, LEFT, LOCATIONS, REWARDS, RIGHT, TMaze
from aifgym.spaces import Numbers


def tmaze_model(preference: Numbers = 2.0, **world_options: float) -> GenerativeModel:
    """Return a model that likes wins, and dislikes losses, by `preference`.

    Keywords are the world's options.
    """
    maze = TMaze.from_options(dict(world_options))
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
        terminal=[],
        states={"location": LOCATIONS, "context": CONTEXTS},
        controls={"location": LOCATIONS},
        outcomes={"location": LOCATIONS, "reward": REWARDS, "hint": HINTS},
    )


def misreads_tmaze(step: Step) -> Numbers:
    """Return whether a move went elsewhere, or the reward's sign is not that of the outcome."""
    location, outcome, _ = step.observation
    return (location != step.action) | (jnp.sign(step.reward) != jnp.array([0, 1, -1])[outcome])
