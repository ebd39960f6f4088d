"""A point mass whose friction changes, after github.com/jkoba0512/active_inference_simple_sim."""

from collections.abc import Sequence
from operator import add
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from aifgym.envs.physics import Physics
from aifgym.envs.single import WorldEnv
from aifgym.envs.vector import WorldVectorEnv
from aifgym.envs.world import Ops, World
from aifgym.errors import AifgymError, number, positive_number, whole_number
from aifgym.noise import make_normal
from aifgym.spaces import Numbers, Observation

MAX_DIMENSIONS = 16
# Gymnasium's checker wants finite bounds. Full force on a free mass needs a million steps for this.
OBSERVATION_BOUND = 1e9
_DEFAULT = Physics()


class MassState(NamedTuple):
    """The truth about the mass."""

    position: list[Any]  # an entry an axis, as are the next two
    velocity: list[Any]
    target: list[Any]
    friction: Any  # of the step just taken; before any, of the first


class PointMass(World):
    """A mass on a weak spring, pushed toward a target. It starts at rest at the origin.

    Action: the force on each axis in [-1, 1], times `max_force`. Values outside are clipped.
    Observation: position, velocity (both noisy) and target, end to end.
    Reward: -dt (|position - target|^2 + effort_cost |force|^2).
    Info: the true `position` and `velocity`, and the `friction` of the last step.
    End: only by the time limit.

    Options:
        target: a coordinate an axis; by default 10 in 1D and (10, 7) in 2D.
        friction: one value, or one for each stretch of the episode.
        friction_changes: the numbers of steps after which the next friction takes over.
        waypoint_steps: if set, a new target is drawn this often, within +-`waypoint_range`.
        observation_noise: the standard deviation on position and velocity.
        mass, stiffness, dt, max_force, effort_cost, dimensions.
    """

    def __init__(
        self,
        dimensions: int = 1,
        target: float | Sequence[float] | None = None,
        friction: float | Sequence[float] = (0.5, 5.0),
        friction_changes: int | Sequence[int] | None = None,
        waypoint_steps: int | None = None,
        waypoint_range: float = 10.0,
        observation_noise: float = 0.02,
        mass: float = _DEFAULT.mass,
        stiffness: float = _DEFAULT.stiffness,
        dt: float = _DEFAULT.dt,
        max_force: float = _DEFAULT.max_force,
        effort_cost: float = _DEFAULT.effort_cost,
    ) -> None:
        self.dimensions = whole_number("dimensions", dimensions, most=MAX_DIMENSIONS)
        self.physics = Physics(
            positive_number("mass", mass),
            number("stiffness", stiffness, least=0),
            positive_number("dt", dt),
            positive_number("max_force", max_force),
            number("effort_cost", effort_cost, least=0),
        )
        self.observation_noise = number("observation_noise", observation_noise, least=0)
        self.waypoint_range = positive_number("waypoint_range", waypoint_range)
        self.waypoint_steps = waypoint_steps
        if waypoint_steps is not None:
            whole_number("waypoint_steps", waypoint_steps)
        self.target = self._checked_target(target)
        self._set_friction(friction, friction_changes)
        self.observation_space, self.action_space = point_mass_spaces(dimensions)
        self.noise_width = (3 if waypoint_steps else 2) * dimensions
        self.facts = {
            "physics": self.physics._asdict(),
            "observation_noise": self.observation_noise,
        }

    def _checked_target(self, target: Any) -> list[float] | None:
        if target is None:
            return None if self.waypoint_steps else [10.0, *[7.0] * (self.dimensions - 1)]
        bound = OBSERVATION_BOUND
        coordinates = [number("target", x, -bound, bound) for x in np.ravel(target).tolist()]
        if len(coordinates) != self.dimensions:
            raise AifgymError(f"target needs {self.dimensions} coordinates, not {target!r}.")
        return coordinates

    def _set_friction(self, friction: Any, changes: Any) -> None:
        self.frictions = [number("friction", b, least=0) for b in np.ravel(friction).tolist()]
        if changes is None:
            changes = [500] if len(self.frictions) == 2 else []
        self.changes = [whole_number("friction_changes", n) for n in np.ravel(changes).tolist()]
        if len(self.changes) != len(self.frictions) - 1 or (np.diff(self.changes) <= 0).any():
            raise AifgymError(
                f"{len(self.frictions)} frictions need {len(self.frictions) - 1} increasing "
                f"friction_changes, not {self.changes}."
            )
        mass, stiffness, dt, *_ = self.physics
        if dt * (2 * max(self.frictions) + dt * stiffness) >= 4 * mass:
            raise AifgymError(
                f"A time step of dt={dt} makes this mass, friction and stiffness numerically "
                "unstable. Use a smaller dt, so that dt (2 friction + dt stiffness) < 4 mass."
            )

    def shape_noise(self, uniforms: np.ndarray) -> None:
        """Turn the sensors' uniforms into normal noise, in place."""
        sensed = 2 * self.dimensions
        make_normal(uniforms[:sensed], self.observation_noise)

    def start(self, ops: Ops, noise: Numbers) -> tuple[MassState, Observation]:
        """Return the mass at rest at the origin, and its observation."""
        zero = 0.0 * abs(noise[0])  # in the shape of the slots
        rest = [zero] * self.dimensions
        target = self._waypoint(noise) if self.target is None else [zero + x for x in self.target]
        state = MassState(rest, rest, target, zero + self.frictions[0])
        return state, self._observe(ops, state, noise)

    def step(
        self, ops: Ops, state: MassState, action: Numbers, noise: Numbers, t: Numbers
    ) -> tuple[MassState, Observation, Numbers]:
        """Apply the force for one time step. Return the state, observation and reward."""
        physics, target = self.physics, state.target
        friction = self.friction_at(ops, t)
        positions, velocities, cost = [], [], 0.0
        for axis in range(self.dimensions):
            force = physics.max_force * ops.clip(action[axis], -1.0, 1.0)
            x, v = physics.move(state.position[axis], state.velocity[axis], force, friction)
            positions.append(x)
            velocities.append(v)
            cost = cost + physics.cost(x - target[axis], force)
        if self.waypoint_steps:
            due = (t + 1) % self.waypoint_steps == 0
            target = ops.branch(due, lambda: self._waypoint(noise), lambda: state.target)
        state = MassState(positions, velocities, target, 0.0 * cost + friction)
        return state, self._observe(ops, state, noise), -cost

    def friction_at(self, ops: Ops, t: Numbers) -> Numbers:
        """Return the friction of the step that follows `t` others."""
        friction = self.frictions[0]
        for index, change in enumerate(self.changes):
            friction = ops.where(t >= change, self.frictions[index + 1], friction)
        return friction

    def _waypoint(self, noise: Numbers) -> list[Any]:
        return [self.waypoint_range * (2 * u - 1) for u in noise[2 * self.dimensions :]]

    def _observe(self, ops: Ops, state: MassState, noise: Numbers) -> Any:
        return ops.vector([*map(add, state.position + state.velocity, noise), *state.target])

    def info(self, ops: Ops, state: MassState) -> dict[str, Any]:
        """Return the true position, velocity and friction."""
        return {
            "position": ops.vector(state.position),
            "velocity": ops.vector(state.velocity),
            "friction": state.friction,
        }

    def draw(self, state: MassState) -> np.ndarray:
        """Return a picture of the mass and its target."""
        from aifgym.envs.drawing import draw_point_mass

        reach = 1.4 * max(np.abs(self.target or 0).max(), self.waypoint_range)
        return draw_point_mass(state.position, state.target, state.friction, reach)


def point_mass_spaces(dimensions: int) -> tuple[spaces.Box, spaces.Box]:
    """Return the observation space and the action space."""
    observations = spaces.Box(-OBSERVATION_BOUND, OBSERVATION_BOUND, (3 * dimensions,), np.float64)
    return observations, spaces.Box(-1.0, 1.0, (dimensions,), np.float32)


class Env(WorldEnv):
    __doc__ = PointMass.__doc__
    world_type = PointMass
    metadata = WorldEnv.metadata | {"render_fps": 100}


class VectorEnv(WorldVectorEnv):
    """Many point masses at once. Keywords are the options of `PointMass`."""

    world_type = PointMass
    metadata = WorldVectorEnv.metadata | {"render_fps": 100}
