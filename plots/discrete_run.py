"""The parts of a discrete agent's recording that its figure draws."""

from collections.abc import Sequence

import numpy as np

from aifgym.agents.discrete.generative_model import GenerativeModel
from aifgym.episodes import Episodes, rows_before_steps
from aifgym.errors import AifgymError, whole_number
from aifgym.spaces import Numbers, at_path, integer_range, leaves

MAX_OBSERVATIONS = 150  # drawn by default, unless the first trial alone has more


class DiscreteRun:
    """Some trials of one run. Arrays have a row for each move, or for each observation."""

    def __init__(self, episodes: Episodes, run: int, trials: Sequence[int] | None) -> None:
        own = episodes.select([whole_number("run", run, 0, len(episodes.subjects) - 1)])
        self.labels, self.total = episodes.metadata["labels"], len(own)
        if trials is None:
            trials = range(max(1, int(((own.lengths + 1).cumsum() <= MAX_OBSERVATIONS).sum())))
        if not len(trials):
            raise AifgymError("Give at least one trial to draw.")
        self.trials = np.array([whole_number("A trial", x, 0, self.total - 1) for x in trials])
        self.lengths = own.lengths[self.trials]
        steps = own.first_steps(self.trials, self.lengths)
        self.beliefs, self._infos = steps.beliefs, steps.infos
        self.ends = (self.lengths + 1).cumsum() - 1  # each trial's last observation
        self._before_moves = rows_before_steps(self.lengths)
        self.move_times = self._before_moves + 0.5

        actions, sizes = _components(own.task.action_space, steps.actions)
        self.actions = np.ravel_multi_index(tuple(actions.T), tuple(sizes))
        self.action_count = int(sizes.prod())
        spaces = leaves(own.task.observation_space)
        parts = [_components(leaf, at_path(steps.observations, path)) for path, leaf in spaces]
        self.outcomes, self.outcome_sizes = map(np.hstack, zip(*parts, strict=True))

    def by_observation(self, by_move: np.ndarray) -> np.ndarray:
        """Return each move's row at the observation before it, and NaN at each trial's last."""
        rows = np.full((self.ends[-1] + 1, *by_move.shape[1:]), np.nan)
        rows[self._before_moves] = by_move
        return rows

    def marginals(self) -> list[np.ndarray]:
        """Return each factor's belief after each observation, or NaN where that is not known."""
        factors = range(len(self.labels["states"]))
        if "belief" not in self.beliefs:
            return [self.by_observation(self.beliefs[f"marginal_{f}"]) for f in factors]
        joint = self.by_observation(self.beliefs["belief"])
        if "arrays" in self.labels and "controls" in self.labels:
            for move, end in zip(self.lengths.cumsum() - 1, self.ends, strict=True):
                model, controls = self._model_at(move), self.labels["controls"][self.actions[move]]
                joint[end] = model.infer(
                    self.outcomes[end], model.predict(joint[end - 1], controls)
                )
        return [joint.sum(tuple(1 + other for other in factors if other != f)) for f in factors]

    def true_states(self, factor: int) -> np.ndarray | None:
        """Return a factor's state, if an info has its name, or a modality its name and labels."""
        described = self.labels["states"][factor]
        truth = self._infos.get(described["name"] or f"state_{factor}")
        if truth is not None and truth.ndim == 1:
            return truth
        if described["name"] and described in self.labels["outcomes"]:
            return self.outcomes[:, self.labels["outcomes"].index(described)]
        return None

    def count_labels(self, name: str) -> tuple[str, list[Sequence[str] | None]]:
        """Return the title of an array of counts, and the labels of each of its axes."""
        if name == "e":
            return "e (habits)", [self.labels.get("policies")]
        letter, index, states = name[0], int(name[2:]), self.labels["states"]
        own = self.labels["outcomes" if letter == "a" else "states"][index]
        parents = {"a": range(len(states)), "b": [index], "d": []}[letter]
        if letter != "d" and "dependencies" in self.labels:
            parents = self.labels["dependencies"][letter.upper()][index]
        labels = [own["labels"], *(states[f]["labels"] for f in parents), *[None] * (letter == "b")]
        return f"{letter}[{own['name'] or index}]", labels

    def _model_at(self, move: int) -> GenerativeModel:
        """Return the model that the agent believed at a move."""

        def recorded(letter: str, usual: Sequence[Numbers]) -> list[Numbers]:
            kept = (self.beliefs.get(f"{letter}_{index}") for index in range(len(usual)))
            return [x if rows is None else rows[move] for rows, x in zip(kept, usual, strict=True)]

        A, B = self.labels["arrays"]["A"], self.labels["arrays"]["B"]
        return GenerativeModel(
            A=recorded("A", A),
            B=recorded("B", B),
            a=recorded("a", [None] * len(A)),
            b=recorded("b", [None] * len(B)),
            A_dependencies=self.labels["dependencies"]["A"],
            B_dependencies=self.labels["dependencies"]["B"],
        )


def _components(space: Numbers, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a column for each component of a discrete space, counted from 0, and their sizes."""
    integers = integer_range(space)
    assert integers is not None
    first, sizes = integers
    return (values - first).reshape(len(values), -1).astype(int), sizes.ravel()
