"""A snapshot and a digest notice the same edits."""

import sys
from types import ModuleType

import pytest

from aifgym.edits import Snapshot, digest

SOURCE = """
import numpy as np
from types import SimpleNamespace

RATE, TABLE, ARRAY, SETTINGS = 1, {"rates": [1]}, np.zeros(3), SimpleNamespace(rate=1)

def scaled(by):
    return lambda x: by * x

def helper(x, power=1, *, offset=0):
    return RATE * TABLE["rates"][0] * ARRAY[0] * SETTINGS.rate * tastes.RATE * x**power + offset

class Base:
    rate = 1

class Mine(Base):
    double = staticmethod(scaled(2))

    @property
    def value(self):
        return helper(self.rate)
"""


@pytest.mark.parametrize(
    "edit",
    [
        "RATE = 2",
        "TABLE['rates'][0] = 2",
        "ARRAY[1] = 2",
        "SETTINGS.rate = 2",
        "tastes.RATE = 2",
        "Base.rate = 2",
        "Base.other = Base.rate; del Base.rate",
        "Mine.double.__closure__[0].cell_contents = 3",
        "helper.__defaults__ = (2,)",
        "helper.__kwdefaults__['offset'] = 2",
        "def helper(x): return x",
    ],
)
def test_an_edit_is_noticed_and_an_unrelated_one_is_not(edit, monkeypatch):
    notebook, tastes = ModuleType("my_notebook"), ModuleType("tastes")
    notebook.tastes, tastes.RATE = tastes, 1
    monkeypatch.setitem(sys.modules, "my_notebook", notebook)
    exec(SOURCE, vars(notebook))
    snapshot, before = Snapshot([notebook.Mine]), digest(notebook.Mine)
    exec("UNUSED = 2", vars(notebook))
    assert not snapshot.is_outdated() and digest(notebook.Mine) == before
    exec(edit, vars(notebook))
    assert snapshot.is_outdated() and digest(notebook.Mine) != before
