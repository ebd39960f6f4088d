"""A validated discrete generative model."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from aifgym.agents.compiling.devices import to_numpy
from aifgym.agents.discrete import inference
from aifgym.agents.discrete.dirichlet import gain_function
from aifgym.agents.discrete.inference import Arrays, Terms
from aifgym.agents.discrete.names import Axis, Names, array_name, labeller, named_axes
from aifgym.agents.discrete.policies import PolicyTree, checked_policies, refuse_large
from aifgym.agents.discrete.validation import as_counts, as_distribution, as_numbers
from aifgym.errors import AifgymError

MAX_STATES = 2**20


class GenerativeModel:
    """Each array argument is a list, with an entry for each modality or factor.

    Args:
        A: likelihoods, [outcome][state of each factor...].
        B: transitions, [next][previous][control]. Two axes mean that there is one control.
        C: log-preferences over outcomes, used as given. By default 0.
        D: priors over the first state. By default uniform.
        a, b, d: Dirichlet counts, shaped as A, B and D, with None where nothing is learned.
            Where counts are given, the model believes them, normalised, in place of A, B or D.
        states, controls: for each factor's name, its labels.
        outcomes: for each modality's name, its labels.
    """

    def __init__(
        self,
        A: Any = None,
        B: Any = None,
        C: Any = None,
        D: Any = None,
        a: Any = None,
        b: Any = None,
        d: Any = None,
        *,
        states: Names | None = None,
        controls: Names | None = None,
        outcomes: Names | None = None,
    ) -> None:
        transitions, likelihoods = _shapes("B", B, b), _shapes("A", A, a)
        self.shape = tuple(shape[0] for shape in transitions)
        if (count := math.prod(self.shape)) > MAX_STATES:
            raise AifgymError(
                f"The factors {self.shape} make {count:,} joint states, past the limit of "
                f"{MAX_STATES:,}. Inference is exact, so use fewer or smaller factors."
            )
        refuse_large("A", sum(shape[0] for shape in likelihoods), count)
        self.states = named_axes("states", self.shape, states)
        self.outcomes = named_axes("outcomes", [shape[0] for shape in likelihoods], outcomes)
        if controls is not None and states is not None and set(controls) <= set(states):
            controls = {name: controls.get(name) for name in states}
        sizes = [shape[2] if len(shape) > 2 else 1 for shape in transitions]
        self.controls = named_axes("controls", sizes, controls)

        by_factor = list(zip(self.states, self.controls, strict=True))
        self.A, self.a = _believed("A", A, a, [[axis, *self.states] for axis in self.outcomes])
        self.B, self.b = _believed("B", B, b, [[s, s, control] for s, control in by_factor])
        priors = zip(self.shape, _entries("D", D, len(self.shape)), strict=True)
        D = [np.full(size, 1 / size) if prior is None else prior for size, prior in priors]
        self.D, self.d = _believed("D", D, d, [[s] for s in self.states])
        self._joint_outcomes = inference.possible_outcomes(self.A)
        self.numbers_per_belief = max(count, self._joint_outcomes.shape[1])
        self.C = [
            np.zeros(axis.size) if C_m is None else _checked(as_numbers, "C", m, C_m, [axis])
            for m, (axis, C_m) in enumerate(
                zip(self.outcomes, _entries("C", C, len(self.A)), strict=True)
            )
        ]

    @property
    def arrays(self) -> Arrays:
        return Arrays(self.A, self.B, self.C, self.D, self.a, self.b, self.d, self._joint_outcomes)

    def infer(self, observation: Any, prior: Any = None) -> np.ndarray:
        """The exact joint posterior after one outcome a modality, from `prior` or else from D."""
        outcomes = self._outcomes(observation)
        belief = inference.joint_prior(self.D) if prior is None else self._belief(prior)
        if reason := self.why_impossible(self.A, belief, outcomes):
            raise AifgymError(reason)
        return np.asarray(_posterior(self.A, belief, outcomes))

    def evaluate(self, belief: Any, policies: Any, novelty: str = "exact") -> Terms:
        """The terms of G for each of policies[policy][step][factor], from a joint belief."""
        policies = checked_policies(policies, [axis.size for axis in self.controls])
        tree = PolicyTree.of(policies, self.numbers_per_belief)
        return to_numpy(_evaluate(self.arrays, self._belief(belief), tree, gain_function(novelty)))

    def why_impossible(self, A: Sequence[Any], belief: Any, outcomes: Any) -> str | None:
        """Name the first modality whose outcome leaves no state possible, if any does."""
        possible = np.asarray(belief) > 0
        for m, (axis, outcome) in enumerate(zip(self.outcomes, map(int, outcomes), strict=True)):
            possible = possible & (np.asarray(A[m])[outcome] > 0)
            if not possible.any():
                return (
                    f"The model calls this observation impossible: {array_name('A', m, axis)} "
                    f"gives outcome {labeller([axis])(0, outcome)} probability 0 in every state "
                    "that the belief and the other outcomes allow. Check A, B and D for wrong "
                    "zeros."
                )
        return None

    def __repr__(self) -> str:
        return f"<GenerativeModel: states {self.shape}, outcomes {tuple(map(len, self.A))}>"

    def _belief(self, belief: Any) -> np.ndarray:
        if isinstance(belief, list) and len({np.shape(part) for part in belief}) > 1:
            raise AifgymError(f"Give the joint belief, of shape {self.shape}, not marginals.")
        array = as_distribution("belief", belief, joint=True)
        if array.shape not in (self.shape, (math.prod(self.shape),)):
            raise AifgymError(f"belief has shape {array.shape}, but the joint has {self.shape}.")
        return array.reshape(self.shape)

    def _outcomes(self, observation: Any) -> np.ndarray:
        outcomes = np.atleast_1d(as_numbers("observation", observation))
        if outcomes.shape != (len(self.A),):
            raise AifgymError(
                f"Give one outcome for each of {len(self.A)} modalities, not {observation}."
            )
        for m, (axis, outcome) in enumerate(zip(self.outcomes, outcomes, strict=True)):
            if outcome not in range(axis.size):
                raise AifgymError(
                    f"observation[{m}] is {outcome:g}, but {array_name('A', m, axis)} has outcomes "
                    f"0 to {axis.size - 1}."
                )
        return outcomes.astype(int)


@jax.enable_x64(True)
@jax.jit
def _posterior(A: Sequence[Any], prior: Any, outcomes: Any) -> Any:
    joint = prior * inference.likelihood(A, outcomes)
    return joint / joint.sum()


_evaluate = jax.enable_x64(True)(jax.jit(inference.evaluate, static_argnums=3))


def _shapes(letter: str, known: Any, counts: Any) -> list[tuple[int, ...]]:
    """Read shapes without copying, so that a model past the limits allocates nothing."""
    either = counts if known is None else known
    if either is None:
        raise AifgymError(f"The model needs {letter}, or the counts {letter.lower()}.")
    if not isinstance(either, list | tuple | np.ndarray) or not len(either):
        raise AifgymError(
            f"{letter} must be a list of arrays. With only one, write {letter}=[array]."
        )
    pairs = zip(
        _entries(letter, known, len(either)),
        _entries(letter.lower(), counts, len(either)),
        strict=True,
    )
    shapes = []
    for index, (array, count) in enumerate(pairs):
        entry = count if array is None else array
        shape = getattr(entry, "shape", None) or as_numbers(f"{letter}[{index}]", entry).shape
        if len(shape) < 2 or 0 in shape:
            raise AifgymError(
                f"{letter}[{index}] has shape {shape}, but needs at least two axes. {letter} is a "
                f"list of arrays: with only one, write {letter}=[array]."
            )
        shapes.append(shape)
    return shapes


def _entries(letter: str, arrays: Any, count: int) -> list[Any]:
    if arrays is None:
        return [None] * count
    if not hasattr(arrays, "__len__") or len(arrays) != count:
        kind = "modality" if letter in "AaC" else "factor"
        raise AifgymError(f"{letter} must be a list of {count}: an array for each {kind}.")
    return list(arrays)


def _believed(letter: str, known: Any, counts: Any, axes: list[list[Axis]]) -> tuple[list, list]:
    """Return the probabilities that the model believes, and its counts."""
    believed, kept = _entries(letter, known, len(axes)), _entries(letter.lower(), counts, len(axes))
    for index, own_axes in enumerate(axes):
        if believed[index] is not None or kept[index] is None:
            believed[index] = _checked(as_distribution, letter, index, believed[index], own_axes)
        if kept[index] is not None:
            kept[index] = _checked(as_counts, letter.lower(), index, kept[index], own_axes)
            totals = kept[index].sum(0)
            for column in np.argwhere(totals == 0):
                name = array_name(letter.lower(), index, own_axes[0])
                raise AifgymError(
                    f"Column {column.tolist()} of {name} is all 0, so nothing is possible there. "
                    "Give it a positive count."
                )
            believed[index] = kept[index] / totals
    return believed, kept


def _checked(convert: Any, letter: str, index: int, values: Any, axes: list[Axis]) -> np.ndarray:
    name, shape = array_name(letter, index, axes[0]), tuple(axis.size for axis in axes)
    array = as_numbers(name, values)
    if letter in "Bb" and array.ndim == 2:
        array = array[..., None]
    if array.shape != shape:
        raise AifgymError(f"{name} has shape {array.shape}, but the other arrays need {shape}.")
    return convert(name, array, labeller(axes))
