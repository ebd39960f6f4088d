"""Reinforcement-learning and random baselines."""

from aifgym.agents.baselines.q_learning import QLearning, Sarsa
from aifgym.agents.baselines.random import RandomAgent
from aifgym.agents.models import Model

MODELS: list[Model] = [
    Model("q-learning", QLearning),
    Model("sarsa", Sarsa),
    Model("random", RandomAgent),
]
