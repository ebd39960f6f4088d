"""Tracing one step of an agent, to check what its functions return and to fix their types."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import Agent, State, Step, Values
from aifgym.agents.engine.compiling import zeros_of
from aifgym.agents.engine.conventions import Conventions
from aifgym.agents.engine.diagnostics import (
    check_distribution,
    check_states,
    explained,
    unwritten_methods,
)
from aifgym.agents.engine.layout import Layout
from aifgym.errors import AifgymError
from aifgym.spaces import Numbers


class Survey(NamedTuple):
    """What is known of an agent before it runs."""

    layout: Layout
    blank_state: State  # zeros with the names, shapes and types of the state
    unwritten: dict[str, str]  # why a method of its policy cannot be used
    trace: str


def survey(agent: Agent, conventions: Conventions) -> Survey:
    """Trace the agent until its types settle. A value that starts as 0 may later be a float."""
    names, found = tuple(agent.declared_parameters()), []

    def settle(values: Array, step: Step) -> State:
        p, step = Values({name: values[i] for i, name in enumerate(names)}), conventions.step(step)
        states = {"start": agent.start(p, step.observation)}
        check_states(agent, states)
        layout = Layout(states["start"], inputs := conventions.inputs(step.observation))
        state = jax.tree.map(_widest, layout.flatten(states["start"], inputs))
        check_distribution(agent, policy := agent.policy(p, layout.unflatten(state)))
        found.append((layout, unwritten_methods(policy)))
        while True:  # a float may take several updates to reach an entry
            states["update"] = agent.update(p, layout.unflatten(state), step)
            if agent.learns_across_episodes():
                states["resume"] = agent.resume(p, layout.unflatten(state), step.observation)
            check_states(agent, states)
            flat = (layout.flatten(one, inputs) for one in states.values())
            old, state = state, jax.tree.map(_widest, state, *flat)
            if all(state[name].dtype == old[name].dtype for name in state):
                return state

    with jax.enable_x64(True), explained(agent):
        trace = jax.make_jaxpr(settle, return_shape=True)
        traced, shapes = trace(np.zeros(len(names)), conventions.blank_step())
    layout, unwritten = found[0]
    return Survey(layout, zeros_of(shapes), unwritten, str(traced))


def _widest(first: Numbers, *others: Numbers) -> Array:
    """Return `first` in the type that holds them all, with at least 32 bits for a number."""
    dtype = jnp.result_type(first, *others)
    if getattr(dtype, "kind", "?") not in "biuf":
        raise AifgymError("An agent's state can hold only real numbers, booleans and random keys.")
    narrow = {"i": int, "u": int, "f": float}.get(dtype.kind) if dtype.itemsize < 4 else None
    return jnp.asarray(first).astype(narrow or dtype)
