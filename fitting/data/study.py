"""Former home of this name."""

from aifgym.fitting.data.sheets import read_matrix as read_matrix
