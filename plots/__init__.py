"""Figures, animations and reports. Plot functions return Matplotlib figures and need no display."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
