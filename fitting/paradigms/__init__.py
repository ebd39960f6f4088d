"""What is particular to each standard task. Shared code asks `paradigm_of`."""

from aifgym.episodes import Episodes
from aifgym.fitting.paradigms.bandit import Bandit
from aifgym.fitting.paradigms.paradigm import Paradigm
from aifgym.fitting.paradigms.two_step import TwoStep

PARADIGMS = (TwoStep, Bandit, Paradigm)
"""In the order in which they are tried. The last suits all data."""


def paradigm_of(data: Episodes) -> Paradigm:
    """Return the first paradigm that suits these data."""
    return next(paradigm for kind in PARADIGMS if (paradigm := kind(data)).suits())
