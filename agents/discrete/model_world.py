"""A world that follows a generative model: the generative process."""

import math

import gymnasium as gym
import numpy as np

from aifgym.agents.discrete.specification import Specification
from aifgym.envs.single import WorldEnv
from aifgym.envs.world import Ops, World
from aifgym.errors import AifgymError, whole_number
from aifgym.spaces import Numbers


class ModelWorld(World):
    """Draws the first states from D, later ones from B, and outcomes from A.

    Action: one number, which counts the combinations of the factors' controls.
    Observation: an outcome for each modality.
    Reward: the sum of the outcomes' preferences.
    Info: each factor's state, under its name, or else as `state_0`, `state_1` and so on.
    """

    def __init__(self, model: Specification, steps: int) -> None:
        self.episode_steps = whole_number("steps", steps)
        self.noise_width = len(model.B) + len(model.A)
        self.controls = [axis.size for axis in model.controls]
        self.observation_space = gym.spaces.MultiDiscrete([axis.size for axis in model.outcomes])
        self.action_space = gym.spaces.Discrete(math.prod(self.controls))
        self.terminal = model.terminal if any(model.terminal or ()) else None
        self.facts = {} if self.terminal else {"episode_steps": self.episode_steps}
        self._A, self._B, self._D = (list(map(_thresholds, x)) for x in (model.A, model.B, model.D))
        self._C = [C.reshape(len(C), -1) for C in model.C]
        self._A_dependencies, self._B_dependencies = model.A_dependencies, model.B_dependencies
        self._names = [axis.name or f"state_{f}" for f, axis in enumerate(model.states)]

    def start(self, ops: Ops, noise: Numbers) -> tuple[list[Numbers], Numbers]:
        """Draw the first states and their outcomes."""
        state = [_draw(ops, D, (), noise[f]) for f, D in enumerate(self._D)]
        return state, ops.vector(self._outcomes(ops, state, noise))

    def step(
        self, ops: Ops, state: list[Numbers], action: Numbers, noise: Numbers, t: Numbers
    ) -> tuple[list[Numbers], Numbers, Numbers]:
        """Draw the next states and their outcomes, and return those with their preference."""
        reached = []
        for f, (B, parents) in enumerate(zip(self._B, self._B_dependencies, strict=True)):
            control = action // math.prod(self.controls[f + 1 :]) % self.controls[f]
            reached.append(_draw(ops, B, (*(state[g] for g in parents), control), noise[f]))
        outcomes = self._outcomes(ops, reached, noise)
        reward = sum(
            ops.xp.asarray(C)[outcome, ops.clip(t + 1, 0, C.shape[1] - 1)]
            for C, outcome in zip(self._C, outcomes, strict=True)
        )
        return reached, ops.vector(outcomes), reward

    def info(self, ops: Ops, state: list[Numbers]) -> dict[str, Numbers]:
        """Return each factor's true state."""
        return dict(zip(self._names, state, strict=True))

    def draw(self, state: list[Numbers]) -> np.ndarray:
        """Return a picture of each factor's state."""
        from aifgym.envs.drawing import draw_factors

        return draw_factors([len(D) + 1 for D in self._D], state)

    def _outcomes(self, ops: Ops, state: list[Numbers], noise: Numbers) -> list[Numbers]:
        return [
            _draw(ops, A, tuple(state[f] for f in parents), noise[len(state) + m])
            for m, (A, parents) in enumerate(zip(self._A, self._A_dependencies, strict=True))
        ]


class ModelEnv(WorldEnv):
    """The world of a model with one controlled factor and no terminal state. It can be compiled."""

    world_type = ModelWorld


class GeneralModelEnv(ModelEnv):
    """Adds terminal states, and an action with a component for each factor that has a choice."""

    world: ModelWorld

    def __init__(self, model: Specification, steps: int, render_mode: str | None) -> None:
        super().__init__(render_mode, model=model, steps=steps)
        self._choices = [size for size in self.world.controls if size > 1]
        if len(self._choices) > 1:
            self.action_space = gym.spaces.MultiDiscrete(self._choices)

    def step(self, action: Numbers) -> tuple[Numbers, float, bool, bool, dict[str, Numbers]]:
        """Take a step. Where there are terminal states, running out of steps is a truncation."""
        if len(self._choices) > 1:
            if np.asarray(action) not in self.action_space:
                raise AifgymError(
                    f"Invalid action {action!r}: the actions are {self.action_space}."
                )
            action = np.ravel_multi_index(tuple(action), self._choices)
        observation, reward, is_last, _, info = super().step(action)
        if self.world.terminal is None:
            return observation, reward, is_last, False, info
        pairs = zip(info.values(), self.world.terminal, strict=True)
        terminated = any(state in terminal for state, terminal in pairs)
        self._running = not (terminated or is_last)
        return observation, reward, terminated, is_last and not terminated, info


def model_env(model: Specification, steps: int, render_mode: str | None) -> gym.Env:
    """Return the Gymnasium environment of a checked model."""
    if math.prod(axis.size for axis in model.controls) >= 2**63:
        raise AifgymError("The factors' controls have more than 2^63 combinations. Use fewer.")
    if any(model.terminal or ()) or sum(axis.size > 1 for axis in model.controls) > 1:
        return GeneralModelEnv(model, steps, render_mode)
    return ModelEnv(render_mode, model=model, steps=steps)


def _thresholds(probabilities: np.ndarray) -> np.ndarray:
    """Return the cumulative probabilities of all but the last entry, on the last axis."""
    return np.moveaxis(probabilities.cumsum(0)[:-1], 0, -1)


def _draw(ops: Ops, thresholds: np.ndarray, column: tuple, uniform: Numbers) -> Numbers:
    return (ops.xp.asarray(thresholds)[column] <= uniform).sum()
