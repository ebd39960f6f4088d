"""Former home of these names."""

from aifgym.fitting.data.frames import trial_table as trial_table
from aifgym.fitting.data.layouts.study import outcomes_path as outcomes_path
from aifgym.fitting.data.layouts.study import write_study as write_study
