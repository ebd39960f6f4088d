"""Agents that are told the physics of the point mass."""

from aifgym.agents.models import Model
from aifgym.agents.point_mass import controllers, deterministic, efe, efe_full, gaussian

MODELS: list[Model] = [
    Model("deterministic", deterministic.DeterministicAgent),
    Model("gaussian", gaussian.GaussianAgent),
    Model("efe", efe.EfeAgent),
    Model("efe-full", efe_full.FullEfeAgent),
    Model("pd", controllers.PdController),
    Model("lqr", controllers.LqrController),
]
