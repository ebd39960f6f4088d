"""The usual mistakes in writing an agent, each with what to write instead."""

import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Number
from pathlib import Path

import jax
import numpy as np

from aifgym.agents.agent import Agent
from aifgym.agents.distributions import Distribution, Gaussian, Softmax
from aifgym.agents.parameter import Parameter
from aifgym.agents.states import entries
from aifgym.errors import AifgymError
from aifgym.spaces import integer_range

# These are keywords of our functions or columns of our tables.
RESERVED_NAMES = frozenset(
    {"agent", "env", "data", "seed", "runs", "episodes", "steps", "details", "fits"}
    | {"subject", "model", "repeat", "log_likelihood", "n_choices", "aic", "bic", "converged"}
)
_REMEDIES = (
    (
        jax.errors.TracerBoolConversionError,
        "it uses a Python `if`, `and`, `or`, `min` or `max` on an array. Write "
        "jnp.where(condition, a, b), `&`, `|`, jnp.minimum or jnp.maximum instead",
    ),
    (
        jax.errors.TracerArrayConversionError,
        "it calls NumPy on an array, or indexes a NumPy array with one. Write jnp. in place of np.",
    ),
    (
        jax.errors.NonConcreteBooleanIndexError,
        "it indexes with a mask. Write jnp.where(mask, x, 0) instead of x[mask]",
    ),
    (
        jax.errors.TracerIntegerConversionError,
        "it indexes a list, or counts a loop, with an array. Index a jnp.array instead",
    ),
    (
        jax.errors.ConcretizationTypeError,
        "it turns an array into a Python number. Drop float() and int(), and write jnp.exp for "
        "math.exp",
    ),
)
# These errors have no class of their own.
_BY_MESSAGE = (
    (
        "setting an array element",
        "it assigns into a NumPy array. Write x = jnp.asarray(x).at[i].set(value)",
    ),
    ("item assignment", "it assigns into an array. Write x = x.at[i].set(value) instead"),
    (
        "Integers cannot be raised",
        "it raises a whole number to a negative power. Write x.astype(float) for x",
    ),
)


@contextmanager
def explained(agent: Agent) -> Iterator[None]:
    """Turn an error in tracing an agent into one that names the line and the remedy."""
    try:
        yield
    except AifgymError:
        raise
    except Exception as error:
        problem = next((text for kind, text in _REMEDIES if isinstance(error, kind)), repr(error))
        problem = next((text for words, text in _BY_MESSAGE if words in str(error)), problem)
        name = type(agent).__name__
        raise AifgymError(f"{name} fails{_agents_own_line(error)}: {problem}.") from error


def _agents_own_line(error: Exception) -> str:
    libraries = tuple(
        str(Path(file or "").parent) for file in (jax.__file__, np.__file__, __file__)
    )
    own = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(libraries)
    ]
    return f" in {own[-1].name}, line {own[-1].lineno} (`{own[-1].line}`)" if own else ""


def check_declaration(agent: type[Agent]) -> None:
    """Require that the class is complete, and that its parameters and columns are well named."""
    name, declared = agent.__name__, agent.declared_parameters()
    if inspect.isabstract(agent):
        raise AifgymError(f"{name} must define {', '.join(agent.__abstractmethods__)}.")
    for kind in ("inputs", "feedback"):
        if isinstance(columns := getattr(agent, kind), str):
            raise AifgymError(f"{name}.{kind} must be a tuple. Write {kind} = ({columns!r},).")
    for key, parameter in declared.items():
        if key in RESERVED_NAMES or not isinstance(parameter, Parameter):
            raise AifgymError(
                f"{name} declares {key!r} as {parameter!r}. Write Parameter(default, low, "
                f"high), under a name other than {', '.join(sorted(RESERVED_NAMES))}."
            )
    if len({key.lower().replace("_", "") for key in declared}) < len(declared):
        raise AifgymError(
            f"Two parameters of {name} differ only in case or underscores, which a table's "
            "header does not keep. Rename one."
        )


def check_states(agent: Agent, states: dict[str, object]) -> None:
    """Require that each function returns arrays of the same structure and shapes as `start`."""
    forms = {function: _form_of(agent, function, state) for function, state in states.items()}
    for function, form in forms.items():
        for what, found in form.items():
            if found != forms["start"][what]:
                raise AifgymError(
                    f"{type(agent).__name__}.{function} returns the {what} {found}, but start "
                    f"returns {forms['start'][what]}. Return the same names and {what} from both."
                )


def _form_of(agent: Agent, function: str, state: object) -> dict[str, object]:
    """The shapes and the structure of a state, less its inputs."""
    where = f"{type(agent).__name__}.{function}"
    for name, x in ({"state": None} if state is None else entries(state)).items():
        if isinstance(x, str) or not (isinstance(x, Number) or hasattr(x, "dtype")):
            raise AifgymError(
                f"{where} must return a dict, tuple or NamedTuple of arrays or numbers, or one "
                f"array, as in {{'q': jnp.zeros(4)}}, but its {name} is {x!r}."
            )
    if agent.inputs:
        if not isinstance(state, dict):
            raise AifgymError(
                f"{where} must return a dict, because the agent's inputs are added to its state "
                "by name. Put what it returns in one, as in {'own': ...}."
            )
        state = {key: value for key, value in state.items() if key not in agent.inputs}
    shapes = {name: np.shape(x) for name, x in entries(state).items()}
    return {"shapes": shapes, "structure": jax.tree.structure(state)}


def check_distribution(agent: Agent, policy: object) -> None:
    """Require that `policy` is a distribution over the agent's action space."""
    name, space = type(agent).__name__, agent.task.action_space
    if not isinstance(policy, Distribution):
        raise AifgymError(
            f"{name}.policy must return a distribution. Write Softmax(logits) or "
            "Probabilities(p) for choices, or Gaussian(mean, sigma) for continuous actions."
        )
    integers = integer_range(space)
    if isinstance(policy, Softmax):
        fits = integers is not None and policy.logits.shape == tuple(integers[1].ravel())
        given = f"choices of shape {policy.logits.shape}"
    elif isinstance(policy, Gaussian):
        fits = integers is None and policy.mean.shape == space.shape
        given = f"a mean of shape {policy.mean.shape}"
    else:
        return
    if not fits:
        raise AifgymError(f"{name}.policy returns {given}, but the actions are {space}.")


def unwritten_methods(policy: Distribution) -> dict[str, str]:
    """Return why `sample` or `log_prob` cannot be used, where a subclass wrote only the other."""
    name, is_choice = type(policy).__name__, isinstance(policy, Softmax)
    samples = policy.overrides("sample")
    scores = policy.overrides("log_prob") or (is_choice and policy.overrides("log_probs"))
    if samples and not scores:
        return {
            "log_prob": f"{name} overrides sample but not log_prob, so its likelihood would be "
            "that of another distribution. Write log_prob(self, action) too."
        }
    if scores and not samples and not is_choice:  # a choice is drawn from its probabilities
        return {
            "sample": f"{name} overrides log_prob but not sample, so it would act by another "
            "distribution. Write sample(self, uniforms) too, which turns a uniform number for "
            "each component into an action."
        }
    return {}
