"""Reading behaviour, replaying it, and estimating, comparing and recovering models."""

from aifgym.fitting.compare import Selection, select_models
from aifgym.fitting.data.frames import trial_table
from aifgym.fitting.data.inspection import Inspection, inspect
from aifgym.fitting.data.layouts.study import write_study
from aifgym.fitting.data.sources import read_data
from aifgym.fitting.data.summary import summarise
from aifgym.fitting.fit import fit
from aifgym.fitting.held_out import held_out
from aifgym.fitting.paradigms.two_step import stay_probabilities
from aifgym.fitting.predictive import PredictiveCheck, predictive_check
from aifgym.fitting.recover import Recovery, recover
from aifgym.fitting.replay import Replay, replay
from aifgym.fitting.results import Fit
from aifgym.fitting.simulate import simulate

__all__ = [
    "Fit",
    "Inspection",
    "PredictiveCheck",
    "Recovery",
    "Replay",
    "Selection",
    "fit",
    "held_out",
    "inspect",
    "predictive_check",
    "read_data",
    "recover",
    "replay",
    "select_models",
    "simulate",
    "stay_probabilities",
    "summarise",
    "trial_table",
    "write_study",
]
