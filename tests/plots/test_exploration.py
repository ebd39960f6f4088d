import numpy as np
import pytest
from gymnasium import spaces

from aifgym import AifgymError
from aifgym.episodes import Episodes, Steps
from aifgym.plots.exploration import plot_exploration
from aifgym.task import Task


def recording(space, observations, beliefs=("pragmatic", "epistemic")):
    """One episode of three steps."""
    ends, terms = np.array([False, False, True]), dict.fromkeys(beliefs, np.arange(3.0))
    steps = Steps(observations, np.zeros(3), np.ones(3), ends, ends, ~ends, beliefs=terms)
    return Episodes.from_steps(Task(space, spaces.Discrete(2)), steps, [3], [0])


def test_the_map_counts_visits_on_the_worlds_grid():
    figure = plot_exploration(
        recording(spaces.Discrete(6, start=1), np.array([1, 3, 3, 4])), width=3
    )
    returns, places, _, epistemic = figure.axes[:4]
    assert places.collections[0].get_array().filled(0).tolist() == [[1, 0, 2], [1, 0, 0]]
    assert returns.lines[0].get_xydata().tolist() == [[3, 3]]
    assert epistemic.lines[0].get_ydata().tolist() == [0, 1, 2]


def test_any_two_numbers_of_an_observation_can_be_the_map():
    space = spaces.Dict(at=spaces.Box(0, 9, (2,)), mode=spaces.Discrete(4))
    observations = {"at": np.arange(8.0).reshape(4, 2), "mode": np.arange(4)}
    places = plot_exploration(recording(space, observations), components=(2, 1)).axes[1]
    assert places.collections[0].get_offsets().tolist() == [[0, 1], [1, 3], [2, 5], [3, 7]]
    assert places.get_xlabel() == "observation['mode']"
    with pytest.raises(AifgymError, match="details=True"):
        plot_exploration(recording(space, observations, beliefs=()))
