"""Active inference that learns a world of continuous observations from nothing."""

from aifgym.agents.continuous.agent import ContinuousEfeAgent
from aifgym.agents.models import Model

MODELS = [Model("efe-continuous", ContinuousEfeAgent)]
