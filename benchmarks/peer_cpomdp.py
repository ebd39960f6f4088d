"""cpomdp's LQR and EFE agents on the 1D point mass, in microseconds a step."""

import json
from typing import Any

import gymnasium as gym
import jax
import numpy as np
from cpomdp import Agent, Belief, LinearGaussianModel, LQRController, Preference
from cpomdp.selection import EFESelector, LQRSelector
from measuring import microseconds_an_agent_step

from aifgym.envs.physics import Physics


class Compiled:
    """cpomdp's filter and selector as one compiled call, which is its fastest route.

    It needs coordinates in which the target is the origin.
    """

    def __init__(self, agent: Any) -> None:
        self.prior = agent.belief

        @jax.jit
        def step(observation: Any, belief: Any, action: Any) -> tuple:
            belief = agent._backend.infer_states(observation, belief, action)
            return belief, agent._selector.select(belief, agent._preference)

        self.step = step

    def reset(self, observation: Any) -> None:
        self.belief, self.action = self.prior, np.zeros(1)
        self.observe(None, observation)

    def act(self) -> Any:
        return np.asarray(self.action) / 20

    def observe(self, action: Any, observation: Any, *_: Any) -> None:
        seen = np.array([observation[0] - observation[2], observation[1]])
        self.belief, self.action = jax.block_until_ready(self.step(seen, self.belief, self.action))


def main() -> dict[str, float]:
    dynamics = np.array(Physics().move(*np.eye(3), 0.5))
    model = LinearGaussianModel(
        dynamics_matrix=dynamics[:, :2],
        control_matrix=dynamics[:, 2:],
        observation_matrix=np.eye(2),
        dynamics_noise=1e-6 * np.eye(2),
        observation_noise=0.02**2 * np.eye(2),
        prior=Belief(mean=[-10, 0], cov=np.eye(2)),
    )
    precision = np.diag([1.0, 1e-6])
    controller = LQRController(model, precision=precision, effort=[[0.001]], max_iter=20_000)
    agents = {
        "lqr": Agent(model, Preference([0.0, 0.0], precision), selector=LQRSelector(controller)),
        "efe": Agent(
            model,
            Preference([0.0, 0.0], precision),
            selector=EFESelector(model, action_bounds=(-20, 20)),
        ),
    }
    env = gym.make("aifgym/PointMass1D-v0")
    return {
        name: microseconds_an_agent_step(env, Compiled(agent), 1400)
        for name, agent in agents.items()
    }


if __name__ == "__main__":
    print(json.dumps(main()))
