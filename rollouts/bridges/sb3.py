"""Stable-Baselines3 policies as agents."""

import copy
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Self

import gymnasium as gym
import numpy as np

from aifgym.errors import AifgymError, import_extra
from aifgym.noise import checked_seed
from aifgym.spaces import Numbers, Observation, Space, assemble, at_path, integer_range, leaves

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
        return worlds_action(self._action_space, action)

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
        with global_generators_kept(seed):
            return model.predict(seen, deterministic=False)[0]


def network_actions(space: Space) -> gym.Space:
    """Return a world's actions as the library can learn them: flat, and counted from 0."""
    if (integers := integer_range(space)) is not None:
        count = integers[1]
        if isinstance(space, gym.spaces.MultiBinary):
            return gym.spaces.MultiBinary(count.size)
        is_one = isinstance(space, gym.spaces.Discrete)
        return (
            gym.spaces.Discrete(int(count)) if is_one else gym.spaces.MultiDiscrete(count.ravel())
        )
    if not isinstance(space, gym.spaces.Box) or not space.is_bounded():
        raise AifgymError(
            f"A network cannot take the actions {space}. Wrap the world so that they are "
            "Discrete, MultiDiscrete, MultiBinary or a Box with finite bounds."
        )
    return gym.spaces.Box(
        space.low.ravel().astype(np.float32), space.high.ravel().astype(np.float32)
    )


def worlds_action(space: Space, action: Numbers) -> Numbers:
    """Return a network's action as a member of the world's `space`."""
    action = np.reshape(action, space.shape)
    if (integers := integer_range(space)) is not None:
        action = action + integers[0]
    else:
        action = np.clip(
            action if space.dtype.kind == "f" else np.rint(action), space.low, space.high
        )
    return (
        int(action) if isinstance(space, gym.spaces.Discrete) else np.asarray(action, space.dtype)
    )


@contextmanager
def global_generators_kept(seed: int | None = None) -> Iterator[None]:
    """Restore Python's, NumPy's and any PyTorch's global generators, after a block seeded thus."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    with ExitStack() as restoring:
        restoring.callback(random.setstate, python_state)
        restoring.callback(np.random.set_state, numpy_state)
        if torch := sys.modules.get("torch"):
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
            restoring.enter_context(torch.random.fork_rng(devices=gpus))
        if seed is not None:
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            if torch:
                torch.manual_seed(seed)
        yield
