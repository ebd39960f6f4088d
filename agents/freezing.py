"""An agent's update with its learning taken out. What `resume` carries on is what was learned."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import jax
import numpy as np

from aifgym.agents.states import OwnState, entries, is_key
from aifgym.errors import AifgymError

if TYPE_CHECKING:
    from aifgym.agents.agent import Agent, Step, Values

_COPYING = {"_where", "select_n", "_roll_static", "append", "concatenate", "slice", "squeeze"}
_COPYING |= {"broadcast_in_dim", "convert_element_type", "reshape"}


def update_without_learning(agent: "Agent", p: "Values", state: OwnState, step: "Step") -> OwnState:
    """Return the agent's update, but for the entries of the state that outlast an episode.

    It raises where that would not part learning from inference.
    """
    before = entries(state)
    resume = _Flow(lambda old: agent.resume(p, old, step.observation), state)
    update = _Flow(lambda old: agent.update(p, old, step), state)
    carried = {name for name, sources in resume.sources.items() if name in sources}
    # Learning builds on itself, whereas a latest observation is simply replaced. A random key
    # builds on itself too, but holding it would repeat one draw for ever.
    changing = {name for name in carried & update.changed if not is_key(before[name])}
    growing = {name for name in changing if name in update.sources[name]}
    for name in sorted(name for name in growing if not update.recomputes(name)):
        _refuse(
            agent,
            f"update only keeps or replaces {name!r}, which may be learning or a memory of this "
            "episode (a memory should be cleared in resume)",
        )
    learned = {name for name in changing if update.sources[name] & growing}
    for name in sorted(learned & resume.changed):
        if any(name in resume.sources[other] for other in carried - {name}):
            _refuse(agent, f"resume both changes {name!r} and learns from it")
    policy = _Flow(lambda old: {"choice": agent.policy(p, old).log_prob(step.action)}, state)
    in_use = policy.sources["choice"].union(*(update.sources[n] for n in update.changed - learned))
    for name in sorted((update.following(learned) & in_use) - learned):
        _refuse(agent, f"update computes {name!r} from what it has just learned")
    after = agent.update(p, jax.tree.map(lambda x: x, state), step)  # it may write into its copy
    held = entries(after) | {name: before[name] for name in learned}
    return jax.tree.unflatten(jax.tree.structure(after), held.values())


class _Flow:
    """Which entries of a state each entry of a function's result is computed from."""

    def __init__(self, function: Callable[[OwnState], object], state: OwnState) -> None:
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(state)
        self._equations = traced.jaxpr.eqns
        inputs = dict(zip(entries(state), traced.jaxpr.invars, strict=True))
        self._outputs = dict(zip(entries(shapes), traced.jaxpr.outvars, strict=True))
        self.changed = {name for name, new in self._outputs.items() if new is not inputs.get(name)}
        self.sources = self._reaching(inputs)
        self._inputs = inputs

    def recomputes(self, name: str) -> bool:
        """Return whether an entry is worked out from its old value, and not merely copied."""
        copies, results = {id(self._inputs[name])}, set[int]()
        for equation in self._equations:
            used, made = set(map(id, equation.invars)), set(map(id, equation.outvars))
            is_copy = equation.params.get("name", equation.primitive.name) in _COPYING
            if used & results or (used & copies and not is_copy):
                results |= made
            elif used & copies:
                copies |= made
        return id(self._outputs[name]) in results

    def following(self, names: set[str]) -> set[str]:
        """Return the results that are computed from the results with these names."""
        sources = self._reaching({name: self._outputs[name] for name in names})
        return {name for name, found in sources.items() if found}

    def _reaching(self, variables: dict[str, Any]) -> dict[str, set[str]]:
        """For each result, the names of those `variables` that it depends on."""
        found = {id(variable): {name} for name, variable in variables.items()}
        for equation in self._equations:
            if not _is_times_zero(equation):
                sources = set().union(*(found.get(id(x), ()) for x in equation.invars))
                found |= {id(x): sources | found.get(id(x), set()) for x in equation.outvars}
        return {name: found.get(id(variable), set()) for name, variable in self._outputs.items()}


def _is_times_zero(equation: Any) -> bool:
    """`0 * old` is a usual way to clear an entry."""
    constants = (getattr(factor, "val", None) for factor in equation.invars)
    return equation.primitive.name == "mul" and any(np.all(value == 0) for value in constants)


def _refuse(agent: "Agent", why: str) -> NoReturn:
    raise AifgymError(
        f"The learning of {type(agent).__name__} cannot be frozen for evaluation, because its "
        f"{why}. Give it a method update_frozen(p, state, step) that follows a step and learns "
        "nothing."
    )
