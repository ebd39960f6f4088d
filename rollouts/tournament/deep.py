"""Training Stable-Baselines3's algorithms on a budget of environment steps."""

import copy
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from aifgym.errors import AifgymError, import_extra, option, whole_number
from aifgym.rollouts.bridges.sb3 import (
    SB3Agent,
    global_generators_kept,
    network_actions,
    worlds_action,
)
from aifgym.rollouts.tournament.training import Training
from aifgym.spaces import Numbers, Observation

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

ALGORITHMS = ("ppo", "a2c", "dqn", "sac")
_PPO_SLOTS = 8
_ONLY_ACTIONS = {"dqn": gym.spaces.Discrete, "sac": gym.spaces.Box}


def is_deep(agent: object) -> bool:
    """Whether `agent` names an algorithm that Stable-Baselines3 is to train."""
    return isinstance(agent, str) and agent in ALGORITHMS


def train_deep(
    algorithm: str,
    env: gym.Env,
    training: Training,
    seed: int,
    history: int = 1,
    repeat: int = 1,
    normalise: bool = True,
    **settings: object,
) -> SB3Agent:
    """Train within the budget of `training`, which counts the steps, and return the agent.

    The network learns from every step that it takes. If it has learned nothing, that is an error.

    Args:
        history: how many of the latest observations it sees.
        repeat: for how many steps it holds each action.
        normalise: whether observations and rewards are scaled by their running statistics.
        settings: for the algorithm's constructor. The rest are the library's defaults.
    """
    library = import_extra("stable_baselines3", "sb3")
    vectors = import_extra("stable_baselines3.common.vec_env", "sb3")
    history, repeat = whole_number("history", history), whole_number("repeat", repeat)
    if not isinstance(network_actions(env.action_space), _ONLY_ACTIONS.get(algorithm, object)):
        raise AifgymError(
            f"{algorithm} needs {_ONLY_ACTIONS[algorithm].__name__} actions, not "
            f"{env.action_space}. Use ppo or a2c, which take these."
        )
    slots = _PPO_SLOTS if algorithm == "ppo" else 1
    if algorithm == "ppo":
        settings = {"n_steps": 2048 // slots} | settings  # the default batch, gathered faster
    batch = vectors.DummyVecEnv([lambda: _wrapped(env, training, history, repeat)] * slots)
    if normalise:
        batch = vectors.VecNormalize(batch, gamma=settings.get("gamma", 0.99))
    with global_generators_kept():
        # Slots take consecutive seeds, so runs are spread out, over seeds that nothing else uses.
        own_seed = int(np.random.default_rng(seed).integers(7 * 2**29, 2**32 - slots))
        constructor = getattr(library, algorithm.upper())
        model = constructor("MlpPolicy", batch, seed=own_seed, device="cpu", **settings)
        needed = repeat * slots * max(2, getattr(model, "learning_starts", 0) + 1)
        if training.budget < needed:
            raise AifgymError(
                f"{algorithm} would learn nothing from {training.budget:,} steps: with these "
                f"settings its first update needs {needed:,}. Raise {option('train_steps')}."
            )
        padding = _padding(env.observation_space)
        agent = _WrappedAgent(model, history, repeat, padding).playing(env, seed)
        _Learning(agent, training, training.budget // (repeat * slots) * slots).run()
    return agent


class _TargetReached(Exception):
    """Ends `learn` between two batches, where the library offers no other way."""


class _Learning:
    """The library's `learn`, with a last batch that is fitted to the budget and learned from."""

    def __init__(self, agent: SB3Agent, training: Training, decisions: int) -> None:
        self.agent, self.model = agent, agent.model
        self.training, self.decisions = training, decisions
        self.collect = self.model.collect_rollouts
        self.first_weights = self.model.policy.parameters_to_vector()

    def run(self) -> None:
        on_policy = hasattr(self.model, "rollout_buffer")
        self.model.collect_rollouts = self.on_policy_batch if on_policy else self.off_policy_batch
        with suppress(_TargetReached):
            self.model.learn(self.decisions, callback=self.may_continue)
        if not self.has_learned():
            raise AifgymError(
                f"Its network is unchanged after {self.training.steps:,} steps, so it is untrained."
                " Check its learning_rate, and its n_epochs or gradient_steps."
            )

    def on_policy_batch(self, env: Any, callback: Any, buffer: Any, n_rollout_steps: int) -> bool:
        # The last batch takes in the remainder, as an update from a few steps alone does harm.
        left = self.left_after_pause()
        buffer.buffer_size = left if left < 2 * n_rollout_steps else n_rollout_steps
        return self.collect(env, callback, buffer, buffer.buffer_size)

    def off_policy_batch(self, env: Any, train_freq: Any, **others: Any) -> Any:
        left = self.left_after_pause()
        shortened = train_freq._replace(frequency=min(train_freq.frequency, left))
        return self.collect(env, train_freq=shortened, **others)._replace(continue_training=True)

    def may_continue(self, variables: dict[str, Any], _: object) -> bool:
        """A batch that is measured in episodes can only be cut short from inside."""
        by_episode = "train_freq" in variables and variables["train_freq"].unit.value == "episode"
        return not by_episode or self.model.num_timesteps < self.decisions

    def left_after_pause(self) -> int:
        """Evaluate if that is due, and return how many decisions each slot has left."""
        if self.training.is_due() and self.has_learned():
            with global_generators_kept():
                self.training.check(self.agent)
            if self.training.is_over():
                raise _TargetReached
        return (self.decisions - self.model.num_timesteps) // self.model.n_envs

    def has_learned(self) -> bool:
        return not np.array_equal(self.model.policy.parameters_to_vector(), self.first_weights)


class _Counted(gym.Wrapper):
    """Reports the world's own steps and returns, and takes a network's actions."""

    def __init__(self, env: gym.Env, training: Training) -> None:
        super().__init__(env)
        self.training, self.total = training, 0.0
        self.action_space = network_actions(env.action_space)

    def step(self, action: Numbers) -> tuple:
        action = worlds_action(self.env.action_space, action)
        _, reward, terminated, truncated, _ = outcome = self.env.step(action)
        self.training.steps += 1
        self.total += float(reward)
        if terminated or truncated:
            self.training.end_episode(self.total)
            self.total = 0.0
        return outcome


def _wrapped(env: gym.Env, training: Training, history: int, repeat: int) -> gym.Env:
    repeated = gym.wrappers.RepeatAction(_Counted(copy.deepcopy(env), training), repeat)
    flat = gym.wrappers.FlattenObservation(repeated)
    if history == 1:
        return flat
    padding = _padding(env.observation_space)
    return gym.wrappers.FlattenObservation(
        gym.wrappers.FrameStackObservation(flat, history, padding_type=padding)
    )


def _padding(space: gym.Space) -> np.ndarray:
    """What stands for the observations before an episode's first: the nearest to zeros."""
    flat: Any = gym.spaces.flatten_space(space)
    return np.clip(np.zeros_like(flat.low), flat.low, flat.high)


class _WrappedAgent(SB3Agent):
    """Sees and acts as `_wrapped` had it do in training."""

    def __init__(
        self, model: "BaseAlgorithm", history: int, repeat: int, padding: np.ndarray
    ) -> None:
        super().__init__(model, seed=0)
        self.history, self.repeat, self.padding = history, repeat, padding

    def reset(self, observation: Observation) -> None:
        self._recent: deque[Any] = deque([self.padding] * self.history, self.history)
        self._steps = -1
        self.observe(None, observation)

    def act(self) -> Numbers:
        if self._steps % self.repeat == 0:
            self._action = super().act()
        return self._action

    def observe(
        self, action: Numbers, observation: Observation, *outcome: object, **named: object
    ) -> None:
        self._steps += 1
        if self._steps % self.repeat == 0:
            self._observation = observation
            self._recent.append(gym.spaces.flatten(self._observation_space, observation))

    def _network_input(self) -> Observation:
        return np.concatenate(self._recent)
