"""The agent of the tutorial of Smith, Friston & Whyte (2022), for the hint task."""

import numpy as np

from aifgym.agents.agent import Step, Values
from aifgym.agents.discrete.agent import DiscreteAgent
from aifgym.agents.discrete.generative_model import GenerativeModel
from aifgym.agents.parameter import Parameter
from aifgym.envs.hint_task import (
    CONTEXTS,
    HINT,
    HINTS,
    LEFT,
    OUTCOMES,
    PLACES,
    RIGHT,
    START,
    WIN,
    HintTask,
)
from aifgym.spaces import Numbers
from aifgym.task import Task

POLICIES = ((START, START), (HINT, LEFT), (HINT, RIGHT), (LEFT, START), (RIGHT, START))


class HintAgent(DiscreteAgent):
    """Weighs a hint against a larger win, and learns over trials which machine is better.

    Its factors are the context and the place. The hint's accuracy and the machines' chances are
    the world's own, or the tutorial's if the data do not say.
    """

    parameters = {
        "risk_seeking": Parameter(4.0, 0.0, 32.0, log=True, resolution=1.0, prior=(4.0, 1.0)),
        "action_precision": Parameter(
            32.0, 0.0, 1000.0, log=True, resolution=0.1, prior=(4.0, 1.5)
        ),
        "loss_aversion": Parameter(1.0, 0.0, 32.0, log=True, resolution=1.0, free=False),
        "precision": Parameter(1.0, 0.0, 1000.0, log=True, resolution=0.1, free=False),
        "prior_count": Parameter(0.25, 0.001, 1000.0, log=True, free=False),
        "learning_rate": Parameter(0.5, 0.0, 100.0, log=True, resolution=0.05, free=False),
    }

    def __init__(
        self, task: Task, policies: Numbers = POLICIES, update_precision: bool = True
    ) -> None:
        self.task, self.world = task, HintTask(**task.facts.get("hint_task", {}))
        spaces = self.world.observation_space, self.world.action_space
        if (task.observation_space, task.action_space) != spaces:
            self.refuse_task("those of aifgym/HintTask-v0, which must also be the world of a table")
        super().__init__(task, policies=policies, clock=True, update_precision=update_precision)

    def generative_model(self, p: Values) -> GenerativeModel:
        """Return the task's true model, with this player's preferences and prior counts."""
        context, place = np.indices((len(CONTEXTS), len(PLACES)))
        at_hint, at_machine = place == HINT, place >= LEFT
        left = self.world.chance_of_left_hint(context)
        win = self.world.chance_of_win(place, context)
        places = np.eye(len(PLACES))
        by_time = [  # at the start, after the first move and after the second
            [0.0, 0.0, 0.0],
            [0.0, -p.loss_aversion, -p.loss_aversion],
            [0.0, p.risk_seeking, p.risk_seeking / 2],
        ]
        return GenerativeModel(
            A=[
                [~at_hint, at_hint * left, at_hint * (1 - left)],
                [~at_machine, at_machine * (1 - win), at_machine * win],
                places[:, place],
            ],
            B=[np.eye(len(CONTEXTS)), np.stack([places] * len(PLACES), axis=1)],
            C=[None, by_time, None],
            D=[None, places[START]],
            d=[[p.prior_count, p.prior_count], None],
            terminal=[],
            states={"context": CONTEXTS, "place": PLACES},
            controls={"place": PLACES},
            outcomes={"hint": HINTS, "outcome": OUTCOMES, "place": PLACES},
        )

    def misreads(self, step: Step) -> Numbers:
        """Return whether the move went elsewhere, or the reward does not follow the outcome."""
        _, outcome, place = step.observation
        return (place != step.action) | ((step.reward > 0) != (outcome == WIN))
