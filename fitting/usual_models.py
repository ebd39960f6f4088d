"""The models that are fitted to each kind of task when none is named."""

from aifgym.agents.bandit import counterfactual
from aifgym.envs.outcomes import is_bandit
from aifgym.episodes import Episodes
from aifgym.fitting.data.columns import trial_starts
from aifgym.fitting.simulation.statistics import is_two_step


def usual_models(data: Episodes) -> list[str]:
    """Return their names, or none if the task has no usual models."""
    if is_two_step(data):
        return ["hybrid"]
    return list(counterfactual.MODELS) if is_bandit(data.task) and trial_starts(data).all() else []
