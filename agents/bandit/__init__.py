"""Agents for bandits and other tasks that come as trials."""

from aifgym.agents.bandit import (
    baselines,
    counterfactual,
    hybrid,
    kalman,
    novelty,
    switching,
    variants,
)
from aifgym.agents.models import Model

MODELS: list[Model] = [
    *counterfactual.MODELS.values(),
    Model("confirmation", variants.ConfirmationLearner),
    Model("perseveration", variants.PerseveringLearner),
    Model("lapse", variants.LapsingLearner),
    Model("decay", variants.DecayingLearner),
    Model("kalman", kalman.KalmanLearner),
    Model("novelty", novelty.NoveltyAgent),
    Model("switching", switching.SwitchingAgent),
    Model("ucb", baselines.UpperConfidenceBound),
    Model("thompson", baselines.ThompsonSampling),
    Model("hybrid", hybrid.HybridLearner),
]
