"""The point mass's equations, shared by the world and by the agents that model it."""

from typing import NamedTuple

from aifgym.spaces import Numbers


class Physics(NamedTuple):
    """Everything about the mass that agents are told. Friction is not part of it."""

    mass: float = 1.0
    stiffness: float = 0.1
    dt: float = 0.01
    max_force: float = 20.0
    effort_cost: float = 0.001

    def move(
        self, position: Numbers, velocity: Numbers, force: Numbers, friction: Numbers
    ) -> tuple[Numbers, Numbers]:
        """v' = v + dt (u - b v - k x) / m, then x' = x + dt v'."""
        net_force = force - friction * velocity - self.stiffness * position
        velocity = velocity + self.dt / self.mass * net_force
        return position + self.dt * velocity, velocity

    def cost(self, error: Numbers, force: Numbers) -> Numbers:
        """dt ((x' - target)^2 + effort_cost u^2), for each axis. The reward is minus their sum."""
        return self.dt * (error * error + self.effort_cost * force * force)
