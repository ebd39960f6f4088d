"""An active-inference agent that learns friction, plans ahead and values information."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import State, Step, Values
from aifgym.agents.parameter import Parameter
from aifgym.agents.point_mass import friction_filter
from aifgym.agents.point_mass.base import PointMassAgent, held, sense
from aifgym.agents.point_mass.friction_filter import Belief, Modes, Noise
from aifgym.agents.point_mass.planning import Planner
from aifgym.agents.point_mass.regulator import riccati_sweep, settled_regulator
from aifgym.envs.physics import Physics
from aifgym.errors import whole_number
from aifgym.spaces import Observation
from aifgym.task import Task

# The policies' probes, as shares of the force limit. No two mirror each other, because at rest
# such a pair would tie and cancel.
PROBES = np.array([0.0, 0.05, -0.15, 0.4])
MIN_OBSERVATION_SIGMA = 1e-3


class FullEfeAgent(PointMassAgent):
    """Infers position, velocity and friction, and plans by G over a horizon.

        G(policy) = E[cost] - epistemic_weight E[information gain about friction]

    The force is the policies' average under softmax(-precision G). The agent knows the world's
    observation noise and cost, up to `noise_scale` and `effort_scale`, but never its friction.
    """

    parameters = {
        "effort_scale": Parameter(1.0, 0.01, 100.0, log=True),
        "epistemic_weight": held(1e-5, high=10.0),
        "precision": held(1e5, high=1e8),
        "friction_prior": held(2.0, high=50.0),
        "friction_prior_sigma": held(5.0, low=1e-6, high=50.0),
        "friction_drift": held(1e-4, high=10.0),
        "jump_hazard": held(1e-3, low=1e-12, high=0.5),
        "jump_sigma": held(5.0, high=50.0),
        "force_sigma": held(0.01, high=100.0),
        "noise_scale": held(1.0, low=1e-2, high=100.0),
    }

    def __init__(self, task: Task, horizon: int = 16) -> None:
        super().__init__(task)
        self.horizon = whole_number("horizon", horizon, most=10_000)
        self.observation_sigma = max(task.facts["observation_noise"], MIN_OBSERVATION_SIGMA)

    def start(self, p: Values, observation: Observation) -> State:
        """Begin the filter at the first observation, and plan."""
        position, velocity, target = sense(observation)
        observed = jnp.append(position, velocity)
        modes = friction_filter.begin(
            observed, p.friction_prior, p.friction_prior_sigma, self.noise(p)
        )
        cost_to_go, _ = settled_regulator(self.valued_physics(p), p.friction_prior)
        return self.planned(p, modes, cost_to_go, target) | {"F": 0.0}

    def update(self, p: Values, state: State, step: Step) -> State:
        """Filter the new observation, and plan again."""
        position, velocity, target = sense(step.observation)
        observed, applied = jnp.append(position, velocity), self.physics.max_force * step.action
        modes, F = friction_filter.perceive(
            self.physics, _modes(state), applied, observed, self.noise(p)
        )
        return self.planned(p, modes, state["_cost_to_go"], target) | {"F": F}

    def planned(self, p: Values, modes: Modes, cost_to_go: Array, target: Array) -> State:
        """Return the state with these beliefs, and with the force that planning finds."""
        belief = friction_filter.merge(*modes)
        position, velocity, friction = friction_filter.parts(belief.mean)
        # One sweep a step keeps the regulator up with the changing belief in friction.
        physics = self.valued_physics(p)
        regulator = riccati_sweep(physics, cost_to_go, jnp.maximum(friction, 0.0))
        planner = Planner(physics, *regulator, target, self.noise(p).observation, self.horizon)

        probes = PROBES * physics.max_force
        cost, gain = jax.vmap(planner.expectations, (None, 0))(belief, probes)
        G = cost - p.epistemic_weight * gain
        posterior = jax.nn.softmax(-p.precision * (G - G.min()))
        forces = planner.force(position, velocity, probes[:, None])
        return {
            "force": (posterior[:, None] * forces).sum(0),
            "G": (posterior * G).sum(),
            "expected_cost": (posterior * cost).sum(),
            "information_gain": (posterior * gain).sum(),
            "_means": modes.beliefs.mean,
            "_covariances": modes.beliefs.covariance,
            "_weights": modes.weights,
            "_cost_to_go": planner.cost_to_go,
        }

    def beliefs(self, p: Values, state: State) -> State:
        """Add the merged belief in position, velocity and friction, with its sigmas."""
        belief = friction_filter.merge(*_modes(state))
        position, velocity, friction = friction_filter.parts(belief.mean)
        return super().beliefs(p, state) | {
            "mean": position,
            "velocity": velocity,
            "friction": friction,
            "sigma": jnp.sqrt(jnp.diag(belief.covariance)[: self.dimensions]),
            "friction_sigma": friction_filter.friction_sigma(_modes(state)),
            "covariance": belief.covariance,
        }

    def noise(self, p: Values) -> Noise:
        """Return the uncertainties that the filter assumes."""
        observation = p.noise_scale * self.observation_sigma
        return Noise(observation, p.force_sigma, p.friction_drift, p.jump_sigma, p.jump_hazard)

    def valued_physics(self, p: Values) -> Physics:
        """Return the world's physics, with effort costing what it does to this agent."""
        return self.physics._replace(effort_cost=p.effort_scale * self.physics.effort_cost)


def _modes(state: State) -> Modes:
    return Modes(Belief(state["_means"], state["_covariances"]), state["_weights"])
