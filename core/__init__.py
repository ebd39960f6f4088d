"""Gymnasium worlds, agents that act in them, and fitting of those agents to behaviour.

Importing this package registers the worlds. The names in __init__.pyi load on first use, and JAX
with them.
"""

import lazy_loader

from aifgym import envs  # noqa: F401

__version__ = "0.4.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
