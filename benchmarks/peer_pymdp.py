"""pymdp on its T-maze with 16 two-step policies, compiled as a careful user would.

Usage: peer_pymdp.py RUNS STEPS. Prints microseconds an agent-step, in a loop and in its rollout.
"""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
from measuring import best_of
from pymdp.agent import Agent
from pymdp.envs import SimplifiedTMaze, rollout


def make_agent(env: SimplifiedTMaze, runs: int) -> Agent:
    """Return a batch of agents that like wins and plan two steps."""
    preferences = [jnp.zeros(len(A)) for A in env.A]
    preferences[1] = jnp.array([0.0, 2.0, -2.0])
    agent = Agent(
        env.A,
        env.B,
        preferences,
        env.D,
        A_dependencies=env.A_dependencies,
        B_dependencies=env.B_dependencies,
        policy_len=2,
        batch_size=runs,
    )
    assert len(agent.policies) == 16
    return agent


def in_a_loop(env: SimplifiedTMaze, steps: int = 2000) -> float:
    """Return the microseconds of one compiled step."""
    agent = make_agent(env, 1)

    @jax.jit
    def step(observation: np.ndarray, prior: list) -> tuple:
        beliefs = agent.infer_states([observation[m][None, None] for m in range(len(env.A))], prior)
        action = agent.sample_action(agent.infer_policies(beliefs)[0])
        return action, agent.update_empirical_prior(action, beliefs)

    def run() -> None:
        # Its world is left out, as ours is, and it gets the simplest observation at every step.
        observation = np.zeros(len(env.A), np.int32)
        for _ in range(steps):
            np.asarray(step(observation, agent.D)[0])

    return best_of(run) / steps * 1e6


def in_its_rollout(env: SimplifiedTMaze, runs: int, steps: int) -> float:
    """Return the microseconds of one agent's step in pymdp's own compiled rollout."""
    agent = make_agent(env, runs)
    compiled = jax.jit(lambda key: rollout(agent, env, steps, key)[1]["action"])
    return best_of(lambda: np.asarray(compiled(jax.random.PRNGKey(0)))) / (runs * steps) * 1e6


if __name__ == "__main__":
    maze = SimplifiedTMaze()
    print(
        json.dumps(
            {"loop": in_a_loop(maze), "rollout": in_its_rollout(maze, *map(int, sys.argv[1:]))}
        )
    )
