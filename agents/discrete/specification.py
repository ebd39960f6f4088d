"""The arrays and axes of a discrete generative model, checked against one another."""

from collections.abc import Mapping

from aifgym.agents.discrete.arrays import (
    ArrayList,
    ModelArrays,
    as_dirichlet,
    as_distribution,
    preferences,
    probabilities_and_counts,
    shapes_of,
)
from aifgym.agents.discrete.axes import (
    Dependencies,
    Names,
    Terminal,
    array_name,
    checked_dependencies,
    checked_terminal,
    named_axes,
)
from aifgym.spaces import Numbers


class Specification:
    """The data of a `GenerativeModel`, whose docstring describes these arguments."""

    def __init__(
        self,
        A: ArrayList | None = None,
        B: ArrayList | None = None,
        C: ArrayList | None = None,
        D: ArrayList | None = None,
        a: ArrayList | None = None,
        b: ArrayList | None = None,
        d: ArrayList | None = None,
        *,
        E: Numbers | None = None,
        e: Numbers | None = None,
        A_dependencies: Dependencies | None = None,
        B_dependencies: Dependencies | None = None,
        terminal: Terminal | None = None,
        states: Names | None = None,
        controls: Names | None = None,
        outcomes: Names | None = None,
    ) -> None:
        transitions, likelihoods = shapes_of("B", B, b), shapes_of("A", A, a)
        self.shape = tuple(shape[0] for shape in transitions)
        self.states = named_axes("states", self.shape, states)
        self.outcomes = named_axes("outcomes", [shape[0] for shape in likelihoods], outcomes)
        factors = list(range(len(self.shape)))
        self.A_dependencies = checked_dependencies(
            "A_dependencies", A_dependencies, [list(factors) for _ in likelihoods], self.states
        )
        self.B_dependencies = checked_dependencies(
            "B_dependencies", B_dependencies, [[f] for f in factors], self.states
        )
        names = [axis.name for axis in self.states]
        if isinstance(controls, Mapping) and set(controls) <= set(names):
            controls = {str(name): controls.get(str(name)) for name in names}
        pairs = zip(transitions, self.B_dependencies, strict=True)
        sizes = [shape[-1] if len(shape) > 1 + len(parents) else 1 for shape, parents in pairs]
        self.controls = named_axes("controls", sizes, controls)

        parents_of_A = [[self.states[f] for f in own] for own in self.A_dependencies]
        parents_of_B = [[self.states[f] for f in own] for own in self.B_dependencies]
        axes_of_A = [[axis, *parents_of_A[m]] for m, axis in enumerate(self.outcomes)]
        axes_of_B = [[self.states[f], *parents_of_B[f], self.controls[f]] for f in factors]
        self.A, self.a = probabilities_and_counts("A", A, a, axes_of_A)
        self.B, self.b = probabilities_and_counts("B", B, b, axes_of_B)
        self.C = preferences(C, self.outcomes)
        self.D, self.d = probabilities_and_counts("D", D, d, [[axis] for axis in self.states])
        self.E = None if E is None else as_distribution("E", E)
        self.e = None if e is None else as_dirichlet("e", e)
        self.terminal = checked_terminal(terminal, self.states)

    def believed_arrays(self) -> ModelArrays:
        """Return the arrays as an agent first believes them, with counts in place of the others."""

        def believed(known: Numbers, counts: Numbers | None) -> Numbers:
            return known if counts is None else counts / counts.sum(0)

        pairs = ((self.A, self.a), (self.B, self.b), (self.D, self.d))
        A, B, D = (list(map(believed, *pair)) for pair in pairs)
        C = [preferences.reshape(len(preferences), -1) for preferences in self.C]
        return ModelArrays(A, B, C, D, self.a, self.b, self.d, believed(self.E, self.e), self.e)

    def impossible(self, modality: int, outcome: int) -> str:
        """Return the message for an outcome that no state allows."""
        axis = self.outcomes[modality]
        return (
            f"The model calls this observation impossible: {array_name('A', modality, axis)} gives "
            f"outcome {axis.numbered(outcome)} probability 0 in every state that the belief and "
            "the other outcomes allow. Check A, B and D for wrong zeros."
        )
