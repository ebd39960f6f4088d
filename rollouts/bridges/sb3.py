"""Stable-Baselines3 policies as agents, and their training on a budget."""

import copy
import random
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import gymnasium as gym
import numpy as np

from aifgym.errors import AifgymError, import_extra, whole_number

ALGORITHMS = ("ppo", "a2c", "dqn", "sac")
_PPO_SLOTS = 8


class SB3Agent:
    """A trained model behind `reset`, `act` and `observe`. It learns nothing more.

    Give the `VecNormalize` that it was trained behind, if any, as `normaliser`.
    """

    learns_across_episodes = False

    def __init__(self, model: Any, normaliser: Any = None, deterministic: bool = True) -> None:
        import_extra("stable_baselines3", "sb3")
        self.model, self.deterministic = model, deterministic
        self.normaliser = normaliser or getattr(model, "get_vec_normalize_env", lambda: None)()
        self._observation: Any = None

    def reset(self, observation: Any) -> None:
        self._observation = observation

    def act(self) -> Any:
        if self._observation is None:
            raise AifgymError("Call agent.reset(observation) before act.")
        seen = self._observation
        seen = seen if self.normaliser is None else self.normaliser.normalize_obs(seen)
        action = self.model.predict(seen, deterministic=self.deterministic)[0]
        return action.item() if isinstance(self.model.action_space, gym.spaces.Discrete) else action

    def observe(self, action: Any, observation: Any, *outcome: Any, **named: Any) -> None:
        self._observation = observation

    def __deepcopy__(self, memo: dict) -> Self:
        """Copies share the network, which acting never changes."""
        return copy.copy(self)


class _WrappedAgent(SB3Agent):
    """Sees and acts as `_wrapped` had it do in training."""

    def __init__(self, model: Any, space: gym.Space, history: int, repeat: int) -> None:
        super().__init__(model)
        self.space, self.history, self.repeat = space, history, repeat
        self.train_steps = repeat * model.num_timesteps

    def reset(self, observation: Any) -> None:
        first = gym.spaces.flatten(self.space, observation)
        self._recent: deque[Any] = deque([np.zeros_like(first)] * self.history, self.history)
        self._steps = -1
        self.observe(None, observation)

    def act(self) -> Any:
        if self._steps % self.repeat == 0:
            self._action = super().act()
        return self._action

    def observe(self, action: Any, observation: Any, *outcome: Any, **named: Any) -> None:
        self._steps += 1
        if self._steps % self.repeat == 0:
            self._recent.append(gym.spaces.flatten(self.space, observation))
            self._observation = np.concatenate(self._recent)


def is_deep(agent: Any) -> bool:
    return isinstance(agent, str) and agent in ALGORITHMS


def train_sb3(
    algorithm: str,
    env: gym.Env,
    steps: int,
    seed: int,
    history: int = 1,
    repeat: int = 1,
    **settings: Any,
) -> tuple[_WrappedAgent, list[tuple[int, float]]]:
    """Return the trained agent, and each training episode's last step and return.

    Observations and rewards are normalised; the rest is the library's default unless in `settings`.
    """
    learner = getattr(import_extra("stable_baselines3", "sb3"), algorithm.upper())
    vectors = import_extra("stable_baselines3.common.vec_env", "sb3")
    history, repeat = whole_number("history", history), whole_number("repeat", repeat)
    slots = _PPO_SLOTS if algorithm == "ppo" else 1
    curve: list[tuple[int, float]] = []
    if algorithm == "ppo":
        settings = {"n_steps": 2048 // slots} | settings  # the default batch, gathered faster

    def note_episodes(variables: dict[str, Any], _: Any) -> bool:
        used = repeat * variables["self"].num_timesteps
        curve.extend(
            (used, float(info["episode"]["r"])) for info in variables["infos"] if "episode" in info
        )
        return used < steps

    batch = vectors.VecMonitor(
        vectors.DummyVecEnv([lambda: _wrapped(env, history, repeat)] * slots)
    )
    batch = vectors.VecNormalize(batch, gamma=settings.get("gamma", 0.99))
    with _global_generators_kept():
        # Slots take consecutive seeds, so runs are spread out, over seeds that nothing else uses.
        own_seed = int(np.random.default_rng(seed).integers(7 * 2**29, 2**32 - slots))
        model = learner("MlpPolicy", batch, seed=own_seed, device="cpu", **settings)
        model.learn(-(-steps // repeat), callback=note_episodes)
    return _WrappedAgent(model, env.observation_space, history, repeat), curve


def _wrapped(env: gym.Env, history: int, repeat: int) -> gym.Env:
    flat = gym.wrappers.FlattenObservation(gym.wrappers.RepeatAction(copy.deepcopy(env), repeat))
    return gym.wrappers.FlattenObservation(
        gym.wrappers.FrameStackObservation(flat, history, padding_type="zero")
    )


@contextmanager
def _global_generators_kept() -> Iterator[None]:
    """Stable-Baselines3 seeds Python's, NumPy's and PyTorch's global generators."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with import_extra("torch", "sb3").random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
