"""An agent's own state, which is any pytree, as the flat named arrays that the engine holds."""

from typing import Any

import jax

from aifgym.agents.states import State, entries, is_key


class Layout:
    """The structure of an agent's `first` state, once the `inputs` of a choice are added to it."""

    def __init__(self, first: Any, inputs: State) -> None:
        first = _with_inputs(first, inputs)
        self._structure, self._names = jax.tree.structure(first), list(found := entries(first))
        self.generators = {name: jax.random.key_impl(x) for name, x in found.items() if is_key(x)}

    def flatten(self, state: Any, inputs: State) -> State:
        """Return the agent's state and its inputs by name, with random keys as plain arrays."""
        flat = entries(_with_inputs(state, inputs))
        return flat | {name: jax.random.key_data(flat[name]) for name in self.generators}

    def unflatten(self, flat: State) -> Any:
        """Return the state as the agent wrote it, with its inputs."""
        generators = self.generators.items()
        flat = flat | {n: jax.random.wrap_key_data(flat[n], impl=kind) for n, kind in generators}
        return jax.tree.unflatten(self._structure, [flat[name] for name in self._names])


def _with_inputs(state: Any, inputs: State) -> Any:
    return state | inputs if inputs else state
