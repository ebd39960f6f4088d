"""What an agent is: a declaration of parameters and three pure functions."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, NoReturn

from aifgym.agents.distributions import Distribution
from aifgym.agents.parameter import Parameter
from aifgym.errors import AifgymError, unknown_name
from aifgym.task import Task

State = dict[str, Any]
"""Named arrays, which are also the agent's beliefs unless the name starts with an underscore."""


class Step(NamedTuple):
    """One transition. The action is the one that was applied.

    Discrete ones count from 0, and on a missed trial it is the number of arms.
    """

    action: Any
    observation: Any
    reward: Any
    terminated: Any
    truncated: Any


class Values:
    """The parameters' values by name, as in `p.alpha`."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.__dict__.update(values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise unknown_name("parameter", name, self.__dict__)


class Agent(ABC):
    """Write `start`, `policy` and `update` in `jax.numpy`. Acting and fitting derive from them.

    `parameters` adds to those of the base classes. Keywords of `__init__` are options: settings
    that change the agent's structure, and so cannot be fitted.
    """

    parameters: ClassVar[dict[str, Parameter]] = {}
    outcome_beliefs: ClassVar[tuple[str, ...]] = ("prediction_error",)
    """Beliefs that a replay's row shows after that step's outcome, rather than before it."""
    evaluation: ClassVar[dict[str, float]] = {}
    """Parameter values for evaluation after training, such as no exploration."""

    def __init__(self, task: Task) -> None:
        self.task = task

    @abstractmethod
    def start(self, p: Values, observation: Any) -> State:
        """Return the state after the first observation of a run."""

    @abstractmethod
    def policy(self, p: Values, state: State) -> Distribution:
        """Return the distribution over the next action."""

    @abstractmethod
    def update(self, p: Values, state: State, step: Step) -> State:
        """Return the state after a transition."""

    def resume(self, p: Values, state: State, observation: Any) -> State:
        """Begin a later episode. Override this to keep what was learned."""
        return self.start(p, observation)

    def beliefs(self, p: Values, state: State) -> State:
        """Return what to report. Override this to add quantities that acting does not need."""
        return {name: value for name, value in state.items() if not name.startswith("_")}

    def labels(self) -> dict[str, Any]:
        """Names for plots to use, which a recording keeps as JSON."""
        return {}

    def why_no_likelihood(self, p: Values) -> str | None:
        """Say why actions have no likelihood, if so. `p` holds NumPy values, maybe one a run."""
        return None

    def why_invalid(self, p: Values, state: State | None, observation: Any, action: Any) -> str:
        """Explain, from NumPy values, why the next state is not finite. `action` may be None."""
        return "Check its parameters, such as step sizes, and run aifgym.check_agent on it."

    def refuse_task(self, needs: str) -> NoReturn:
        raise AifgymError(
            f"{type(self).__name__} cannot act in a world with observations "
            f"{self.task.observation_space} and actions {self.task.action_space}. It needs {needs}."
        )

    @classmethod
    def declared_parameters(cls) -> dict[str, Parameter]:
        declared: dict[str, Parameter] = {}
        for base in reversed(cls.__mro__):
            declared |= vars(base).get("parameters", {})
        return declared

    def learns_across_episodes(self) -> bool:
        return type(self).resume is not Agent.resume
