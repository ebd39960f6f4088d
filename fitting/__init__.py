"""Reading behaviour, replaying it, and estimating, comparing and recovering models."""

from aifgym.fitting.estimation import fit
from aifgym.fitting.predictive import PredictiveCheck, predictive_check
from aifgym.fitting.reading.sources import read_data
from aifgym.fitting.recovery import Recovery, recover
from aifgym.fitting.replaying import Replay, replay
from aifgym.fitting.results import Fit
from aifgym.fitting.selection import Selection, select_models
from aifgym.fitting.simulation import simulate
from aifgym.fitting.summary import summarise
from aifgym.fitting.validation import held_out
from aifgym.fitting.writing import trial_table, write_study

__all__ = [
    "Fit",
    "PredictiveCheck",
    "Recovery",
    "Replay",
    "Selection",
    "fit",
    "held_out",
    "predictive_check",
    "read_data",
    "recover",
    "replay",
    "select_models",
    "simulate",
    "summarise",
    "trial_table",
    "write_study",
]
