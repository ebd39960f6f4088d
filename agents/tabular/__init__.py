"""Active inference that learns a world of discrete observations from nothing."""

from aifgym.agents.models import Model

MODELS: list[Model] = []
