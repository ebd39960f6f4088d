"""An agent's beliefs as the columns of a replay, with the chosen arm's as single regressors."""

import numpy as np

from aifgym.agents import Agent, BanditAgent
from aifgym.envs.outcomes import is_bandit, trial_outcomes
from aifgym.episodes import Episodes
from aifgym.fitting.data.frames import flat_columns

VALUE_BELIEFS = ("q", "value", "values", "utility", "mean")
"""The first of these that an agent reports for each arm is what `chosen_value` is taken from."""


def belief_columns(
    data: Episodes, agent: Agent, beliefs: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return a column for each entry of each belief, and in a bandit the chosen arm's too."""
    if not (is_bandit(data.task) or isinstance(agent, BanditAgent)):
        return flat_columns(beliefs)
    return _of_chosen_arm(data, agent, beliefs) | flat_columns(beliefs, data.arm_labels)


def _of_chosen_arm(
    data: Episodes, agent: Agent, beliefs: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Each is blank on a miss, and the prediction error also where there was nothing to learn."""
    actions, space = data.steps.actions, data.task.action_space
    made = ~data.missed
    cells = np.arange(len(actions)), np.where(made, actions - space.start, 0)
    # A table of values with one row, as a tabular agent has in a bandit, is a value an arm too.
    shapes = (space.n,), (1, space.n)
    by_arm = {n: x.reshape(len(x), -1) for n, x in beliefs.items() if x.shape[1:] in shapes}
    columns = {}
    if name := next((name for name in VALUE_BELIEFS if name in by_arm), None):
        columns["chosen_value"] = np.where(made, by_arm[name][cells], np.nan)
    errors = beliefs.get("prediction_error")
    if errors is not None and (errors.ndim == 1 or "prediction_error" in by_arm):
        own = errors if errors.ndim == 1 else by_arm["prediction_error"][cells]
        learns = made
        if is_bandit(data.task) and (shown := trial_outcomes(data)[1]).any():
            # An agent may learn from its feedback on a trial that shows no outcome.
            learns = made & (shown[cells] | (bool(agent.feedback) & (own != 0)))
        columns["chosen_prediction_error"] = np.where(learns, own, np.nan)
    return columns
