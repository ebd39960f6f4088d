"""An active-inference agent that learns friction, plans ahead and values information."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import State, Step, Values
from aifgym.agents.parameter import Parameter
from aifgym.agents.point_mass import friction_filter as filtering
from aifgym.agents.point_mass.base import PointMassAgent, held, sense, squared
from aifgym.agents.point_mass.friction_filter import Belief
from aifgym.agents.point_mass.regulator import feedback, riccati_sweep, settled_regulator
from aifgym.errors import whole_number
from aifgym.task import Task

# Each policy is the regulator plus one of these shares of the force limit. No two mirror each
# other, because at rest such a pair would tie and cancel.
PROBES = np.array([0.0, 0.05, -0.15, 0.4])
MIN_OBSERVATION_SIGMA = 1e-3


class FullEfeAgent(PointMassAgent):
    """Filters position, velocity and friction, and acts on G = expected cost - w information gain.

    Perception weighs accounts of the recent past, in which friction held steady or jumped.
    Each policy is followed for `horizon` steps, and the force is their average under
    softmax(-precision G). The observation noise is the world's, times `noise_scale`.
    """

    parameters = {
        "effort_scale": Parameter(1.0, 0.01, 100.0, log=True),
        "epistemic_weight": held(1e-5, high=10.0),
        "precision": held(1e5, high=1e8),
        "friction_prior": held(2.0, high=50.0),
        "friction_prior_sigma": held(5.0, low=1e-6, high=50.0),
        "friction_drift": held(1e-3, high=10.0),
        "jump_hazard": held(1e-3, low=1e-12, high=0.5),
        "jump_sigma": held(5.0, high=50.0),
        "force_sigma": held(0.01, high=100.0),
        "noise_scale": held(1.0, low=1e-2, high=100.0),
    }

    def __init__(self, task: Task, horizon: int = 16) -> None:
        super().__init__(task)
        self.horizon = whole_number("horizon", horizon, most=10_000)
        self.sigma = max(task.facts["observation_noise"], MIN_OBSERVATION_SIGMA)

    def start(self, p: Values, observation: Any) -> State:
        position, velocity, target = sense(observation)
        mean = jnp.concatenate([position, velocity, p.friction_prior[None]])
        sigmas = jnp.append(jnp.full(2 * self.dimensions, p.noise_scale * self.sigma), p.friction_prior_sigma)
        accounts = Belief(jnp.stack([mean] * 2), jnp.stack([jnp.diag(sigmas**2)] * 2))
        cost_to_go, _ = settled_regulator(self.own_physics(p), p.friction_prior)
        return self.planned(p, accounts, jnp.array([1.0, 0.0]), 0.0, cost_to_go, target)

    def update(self, p: Values, state: State, step: Step) -> State:
        position, velocity, target = sense(step.observation)
        force = self.physics.max_force * step.action
        accounts, weights = Belief(state["_means"], state["_covariances"]), state["_weights"]
        # Rows: steady, or jumped lately. Columns: the account that it comes from.
        forget = 1 / self.jump_memory
        moves = jnp.array([[1 - p.jump_hazard, forget * (1 - p.jump_hazard)], [p.jump_hazard, 1 - forget * (1 - p.jump_hazard)]]) * weights
        prior = moves.sum(1)
        accounts = jax.vmap(filtering.merge, (None, 0))(accounts, moves / prior[:, None])
        added = p.friction_drift**2 + jnp.array([0.0, 1.0]) * p.jump_sigma**2 * p.jump_hazard / prior[1]

        def perceive(belief: Belief, added: Array) -> tuple[Belief, Array]:
            belief = filtering.with_friction_variance(belief, added)
            belief = filtering.predict(self.physics, belief, force, p.force_sigma)
            return filtering.correct(belief, jnp.append(position, velocity), p.noise_scale * self.sigma)

        accounts, surprises = jax.vmap(perceive)(accounts, added)
        log_joint = jnp.log(prior) - surprises
        F = -jax.nn.logsumexp(log_joint)
        return self.planned(p, accounts, jnp.exp(log_joint + F), F, state["_cost_to_go"], target)

    jump_memory = 20

    def own_physics(self, p: Values) -> Any:
        return self.physics._replace(effort_cost=p.effort_scale * self.physics.effort_cost)

    def planned(self, p, accounts, weights, F, cost_to_go, target):
        belief = filtering.merge(accounts, weights)
        position, velocity, friction = filtering.parts(belief.mean)
        physics = self.own_physics(p)
        cost_to_go, gain = riccati_sweep(physics, cost_to_go, jnp.maximum(friction, 0))
        sd = jnp.sqrt(belief.covariance[-1, -1])
        probes = PROBES * physics.max_force

        def follow(probe, b):
            def one(carry, _):
                x, v, dx, dv, cost, info = carry
                u = self.limited(feedback(physics, gain, x, v, target) + probe)
                (x, v), (dx, dv) = jax.jvp(lambda x, v, b: physics.move(x, v, u, b), (x, v, b), (dx, dv, jnp.ones(())))
                return (x, v, dx, dv, cost + physics.cost(x - target, u), info + dx * dx + dv * dv), None
            z = jnp.zeros_like(position)
            (x, v, _, _, cost, info), _ = jax.lax.scan(one, (position, velocity, z, z, z, z), length=self.horizon)
            e = x - target
            cost = cost + cost_to_go[0, 0] * e * e + 2 * cost_to_go[0, 1] * e * v + cost_to_go[1, 1] * v * v
            return cost.sum(), jnp.log1p(info.sum() * (sd / (p.noise_scale * self.sigma)) ** 2) / 2

        bs = jnp.maximum(friction + sd * jnp.array([-1.0, 1.0]), 0)
        cost, info = jax.vmap(jax.vmap(follow, (0, None)), (None, 0))(probes, bs)
        G = cost.mean(0) - p.epistemic_weight * info.mean(0)
        q = jax.nn.softmax(-p.precision * G)
        force = (q[:, None] * self.limited(feedback(physics, gain, position, velocity, target) + probes[:, None])).sum(0)
        return {"_means": accounts.mean, "_covariances": accounts.covariance, "_weights": weights, "F": F, "_cost_to_go": cost_to_go, "force": force,
                "mean": position, "friction": friction, "friction_sigma": sd, "sigma": jnp.sqrt(jnp.diag(belief.covariance)[:self.dimensions]), "q": q}
