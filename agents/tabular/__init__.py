"""Active inference that learns a world of discrete observations from nothing."""

from aifgym.agents.models import Model
from aifgym.agents.tabular.agent import TabularEFE

MODELS: list[Model] = [Model("efe-tabular", TabularEFE)]
