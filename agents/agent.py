"""What an agent is: a declaration of parameters and three pure functions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Generic, NamedTuple, NoReturn

from aifgym.agents.distributions import Distribution
from aifgym.agents.freezing import update_without_learning
from aifgym.agents.parameter import Parameter
from aifgym.agents.states import OwnState, entries
from aifgym.agents.states import State as State
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, unknown_name
from aifgym.spaces import Numbers, Observation
from aifgym.task import Task

Columns = Sequence[str] | Mapping[str, Sequence[str] | None]
"""The names of some columns. As a dict, it also fixes the order of a column's labels."""


class Step(NamedTuple):
    """One transition: the action that was applied, and the world's answer to it.

    Discrete actions count from 0, and on a missed trial the action is their number. A
    continuous action is then NaN.
    """

    action: Numbers
    observation: Observation
    reward: Numbers
    terminated: Numbers
    truncated: Numbers


class Values:
    """The parameters' values by name, as in `p.alpha`."""

    def __init__(self, values: dict[str, Numbers]) -> None:
        self.__dict__.update(values)

    def __getattr__(self, name: str) -> Numbers:
        if name.startswith("__"):
            raise AttributeError(name)
        raise unknown_name("parameter", name, self.__dict__)


class Agent(ABC, Generic[OwnState]):
    """Write `start`, `policy` and `update` in `jax.numpy`. Acting and fitting derive from them.

    The state is any pytree of arrays, and usually a dict. `parameters` adds to those of the base
    classes. Keywords of `__init__` are options: settings that change the agent's structure, and so
    cannot be fitted.
    """

    parameters: ClassVar[dict[str, Parameter]] = {}
    inputs: ClassVar[Columns] = ()
    """Columns, or keys of a Dict observation, that are known before a choice, as `state[name]`."""
    feedback: ClassVar[Columns] = ()
    """Those that are known after it, as `step.observation[name]`."""
    outcome_beliefs: ClassVar[tuple[str, ...]] = ("prediction_error",)
    """Beliefs that a replay's row shows after that step's outcome, rather than before it."""
    evaluation: ClassVar[dict[str, float]] = {}
    """Parameter values for evaluation after training, such as no exploration."""

    def __init__(self, task: Task) -> None:
        self.task = task

    @abstractmethod
    def start(self, p: Values, observation: Observation) -> OwnState:
        """Return the state after the first observation of a run."""

    @abstractmethod
    def policy(self, p: Values, state: OwnState) -> Distribution:
        """Return the distribution over the next action."""

    @abstractmethod
    def update(self, p: Values, state: OwnState, step: Step) -> OwnState:
        """Return the state after a transition."""

    def resume(self, p: Values, state: OwnState, observation: Observation) -> OwnState:
        """Return the state at the start of a later episode. Override this to keep learning."""
        return self.start(p, observation)

    def update_frozen(self, p: Values, state: OwnState, step: Step) -> OwnState:
        """Return the state after a transition in evaluation, where it infers but does not learn.

        By default this is `update`, but entries that it builds up and `resume` carries on are held.
        """
        return update_without_learning(self, p, state, step)

    def beliefs(self, p: Values, state: OwnState) -> State:
        """Return named arrays to report. Override this to add some that acting does not need."""
        return entries(state, hidden=False)

    def labels(self) -> dict[str, object]:
        """Return names for plots to use, which a recording keeps as JSON."""
        return {}

    @property
    def levels(self) -> dict[str, Sequence]:
        """For each input or feedback of labels, those labels; the agent is given their index.

        For one of whole numbers that are not negative, it is the numbers from 0 to the largest.
        """
        found = {}
        for name, labels in self.declared_columns().items():
            if (levels := labels or self.task.levels(name)) is not None:
                found[name] = levels
        return found

    def misreads(self, step: Step) -> Numbers:
        """Return whether a transition contradicts what the agent assumes of its world.

        Acting, replay and fitting then stop, with the text of `why_misread`.
        """
        return False

    def why_misread(self) -> str:
        """Return what `misreads` has found, and the remedy."""
        return "It assumes another world. Remove any wrapper, or use another agent."

    def check_data(self, episodes: Episodes, free: Sequence[str]) -> None:
        """Raise an AifgymError if the episodes cannot be replayed, or `free` be fitted to them."""

    def why_no_likelihood(self, p: Values) -> str | None:
        """Say why actions have no likelihood, if so. `p` holds NumPy values, maybe one a run."""
        return None

    def why_invalid(
        self, p: Values, state: OwnState | None, observation: Observation, action: Numbers
    ) -> str:
        """Explain, from NumPy values, why the next state is not finite. `action` may be None."""
        return "Check its parameters, such as step sizes, and run aifgym.check_agent on it."

    def refuse_task(self, needs: str) -> NoReturn:
        """Raise the error for a world that lacks what the agent `needs`."""
        raise AifgymError(
            f"{type(self).__name__} cannot act in a world with observations "
            f"{self.task.observation_space} and actions {self.task.action_space}. It needs {needs}."
        )

    @classmethod
    def declared_parameters(cls) -> dict[str, Parameter]:
        """Return the parameters of this class and of its bases."""
        declared: dict[str, Parameter] = {}
        for base in reversed(cls.__mro__):
            declared |= vars(base).get("parameters", {})
        return declared

    @classmethod
    def declared_columns(cls) -> dict[str, tuple[str, ...] | None]:
        """Return the names of the inputs and the feedback, with labels where they are declared."""
        declared: dict[str, tuple[str, ...] | None] = {}
        for columns in (cls.inputs, cls.feedback):
            labels = columns if isinstance(columns, Mapping) else {}
            declared |= {name: tuple(map(str, labels.get(name) or ())) or None for name in columns}
        return declared

    @classmethod
    def implied_in_a_copy(cls, parameters: Mapping[str, float]) -> dict[str, float]:
        """Return any further values for a copy that is given these `parameters`."""
        return {}

    def learns_across_episodes(self) -> bool:
        """Return whether `resume` keeps anything."""
        return type(self).resume is not Agent.resume
