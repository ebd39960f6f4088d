"""Discrete active inference, after Smith, Friston & Whyte (2022), doi:10.1016/j.jmp.2021.102632."""

from aifgym.agents.discrete.agent import DiscreteAgent
from aifgym.agents.discrete.hint import HintAgent
from aifgym.agents.models import Model

MODELS: list[Model] = [
    Model("discrete", DiscreteAgent),
    Model("hint", HintAgent),
]
