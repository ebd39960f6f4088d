"""Running and recording agents, tournaments, and bridges to other libraries."""

import lazy_loader

# These two share their modules' names, which an import of the module would otherwise take over.
from aifgym.rollouts.record import record  # noqa: F401
from aifgym.rollouts.rollout import rollout  # noqa: F401

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
