"""Stable-Baselines3 policies as agents."""

import copy
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

import gymnasium as gym
import numpy as np

from aifgym.errors import AifgymError, import_extra
from aifgym.noise import checked_seed
from aifgym.spaces import Numbers, Observation, assemble, at_path, integer_range, leaves

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.vec_env import VecNormalize


class SB3Agent:
    """A trained model behind `reset`, `act` and `observe`. It learns nothing more.

    The network counts discrete observations and actions from 0, wherever their spaces start.

    Args:
        model: the Stable-Baselines3 model.
        normaliser: the `VecNormalize` that it was trained behind, if the model does not hold it.
        deterministic: whether to take the most likely action, or to sample one.
        seed: for those samples in your own loop. Rollouts and tournaments give their own.
    """

    learns_across_episodes = False

    def __init__(
        self,
        model: "BaseAlgorithm",
        normaliser: "VecNormalize | None" = None,
        deterministic: bool = True,
        seed: int | None = None,
    ) -> None:
        import_extra("stable_baselines3", "sb3")
        self.model, self.deterministic = model, deterministic
        self.normaliser = normaliser or getattr(model, "get_vec_normalize_env", lambda: None)()
        self._observation_space, self._action_space = model.observation_space, model.action_space
        self._random = np.random.default_rng(checked_seed(seed))
        self._observation: Observation = None

    def playing(self, env: gym.Env, seed: int) -> Self:
        """Return a copy that acts in the spaces of `env`, and whose samples follow `seed`."""
        twin = copy.copy(self)
        twin._observation_space, twin._action_space = env.observation_space, env.action_space
        twin._random = np.random.default_rng(seed)
        return twin

    def reset(self, observation: Observation) -> None:
        """Begin an episode at its first observation."""
        self._observation = observation

    def act(self) -> Numbers:
        """Return the policy's action for the latest observation."""
        if self._observation is None:
            raise AifgymError("Call agent.reset(observation) before act.")
        seen = self._network_input()
        seen = seen if self.normaliser is None else self.normaliser.normalize_obs(seen)
        if self.deterministic:
            action = self.model.predict(seen, deterministic=True)[0]
        else:
            action = self._sample(seen)
        if (integers := integer_range(self._action_space)) is None:
            return action
        action = (action + integers[0]).astype(self._action_space.dtype)
        return action if action.ndim else action.item()

    def observe(
        self, action: Numbers, observation: Observation, *outcome: object, **named: object
    ) -> None:
        """Take note of the next observation. The rest of the transition is ignored."""
        self._observation = observation

    def __deepcopy__(self, memo: dict) -> Self:
        """Copies share the network, which acting never changes."""
        twin = copy.copy(self)
        twin._random = copy.deepcopy(self._random)
        return twin

    def _network_input(self) -> Observation:
        parts = []
        for path, leaf in leaves(self._observation_space):
            part, integers = at_path(self._observation, path), integer_range(leaf)
            parts.append(part if integers is None else np.asarray(part) - integers[0])
        return assemble(self._observation_space, iter(parts))

    def _sample(self, seen: Observation) -> np.ndarray:
        """The library draws from global generators, and DQN also from its action space's."""
        seed, model = int(self._random.integers(2**32)), copy.copy(self.model)
        if isinstance(model.action_space, gym.spaces.Discrete):
            model.action_space = gym.spaces.Discrete(model.action_space.n, seed=seed)
        with global_generators_kept():
            import_extra("torch", "sb3").manual_seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            return model.predict(seen, deterministic=False)[0]


@contextmanager
def global_generators_kept() -> Iterator[None]:
    """Restore Python's, NumPy's and PyTorch's global generators, which the library seeds."""
    torch = import_extra("torch", "sb3")
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices=gpus):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
