"""The full posterior of a non-centred hierarchical model, by NumPyro's NUTS."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.errors import import_extra
from aifgym.fitting.coordinates import from_logits
from aifgym.fitting.family import Family
from aifgym.fitting.group_prior import hyperprior
from aifgym.fitting.hierarchical import pool
from aifgym.fitting.jobs import Arrays
from aifgym.noise import Stream, generator

_MOST_DENSE_DIMENSIONS = 2000


@dataclass(frozen=True)
class Chain:
    """The position is the group's mean and log-spread, then each subject's standardised logits."""

    family: Family  # of one model
    warmup: int
    draws: int
    seed: int
    number: int
    size = 1

    def identity(self) -> Any:
        return "mcmc", self.family.identity(), self.warmup, self.draws, self.seed, self.number

    def run(self) -> Arrays:
        infer = import_extra("numpyro.infer", "bayes")
        objective = self.family.objective()
        random = generator(Stream.POSTERIOR, self.seed, self.number)
        axes, log_likelihood = self.family.coordinates.used.shape[1], objective.differentiable()
        centre, root = self._approximation(objective)

        def potential(position: Array) -> Array:
            mean, log_spread, raw = _parts(position, axes)
            # The last term is the Jacobian of sampling the spread by its logarithm.
            prior = (
                hyperprior(self.family.coordinates, mean, log_spread, jnp)
                - (raw**2).sum() / 2
                + log_spread.sum()
            )
            return -(prior + log_likelihood(from_logits(mean + jnp.exp(log_spread) * raw)).sum())

        dense = root.ndim == 2
        start = centre + (
            root @ random.normal(size=len(centre))
            if dense
            else root * random.normal(size=len(centre))
        )
        # A chain is thousands of small steps in turn, which suit a CPU.
        with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
            kernel = infer.NUTS(
                potential_fn=potential,
                inverse_mass_matrix=jnp.asarray(root @ root.T if dense else root**2),
                dense_mass=dense,
                adapt_mass_matrix=not dense,
                target_accept_prob=0.9,
            )
            sampler = infer.MCMC(
                kernel, num_warmup=self.warmup, num_samples=self.draws, progress_bar=False
            )
            key = jax.random.PRNGKey(random.integers(2**31))
            sampler.run(
                key,
                init_params=jnp.asarray(start),
                extra_fields=("diverging", "energy", "num_steps"),
            )
            mean, log_spread, raw = _parts(np.asarray(sampler.get_samples()), axes)
            stats = {name: np.asarray(x) for name, x in sampler.get_extra_fields().items()}
        spread = np.exp(log_spread)
        return stats | {"mean": mean[:, 0], "spread": spread[:, 0], "logits": mean + spread * raw}

    def _approximation(self, objective: Any) -> tuple[np.ndarray, np.ndarray]:
        """The empirical-Bayes posterior's centre, and a root of its covariance, as NUTS's metric.

        With informative data, every standardised logit must move when the group's mean does. A
        diagonal metric cannot follow that, and warm-up is too short to learn a dense one.
        """
        runs = self.family.run_count
        pooled = pool(objective, runs, self.seed)
        means, covariances = pooled.moments()
        spread, axes = np.exp(pooled.log_spread), len(pooled.mean)
        raw = (means - pooled.mean) / spread
        raw_covariances = covariances / np.outer(spread, spread)
        centre = np.concatenate([pooled.mean, pooled.log_spread, raw.ravel()])
        # How far the data, rather than the group, hold each subject's logit in place.
        pinned = np.clip(1 - np.diagonal(raw_covariances, axis1=1, axis2=2), 0.02, 1)
        group_errors = np.append(
            spread / np.sqrt(1 + pinned.sum(0)), 1 / np.sqrt(1 + 2 * (pinned**2).sum(0))
        )
        if len(centre) > _MOST_DENSE_DIMENSIONS:
            return centre, np.append(group_errors, np.sqrt(1.02 - pinned))
        holds = np.eye(axes) - raw_covariances
        follows = np.concatenate([-holds / spread, -holds * raw[:, None]], axis=2)
        root = np.zeros((len(centre), len(centre)))
        root[:, : 2 * axes] = (
            np.vstack([np.eye(2 * axes), follows.reshape(-1, 2 * axes)]) * group_errors
        )
        for run, own in enumerate(np.linalg.cholesky(raw_covariances + 1e-9 * np.eye(axes))):
            block = slice((2 + run) * axes, (3 + run) * axes)
            root[block, block] = own
        return centre, root


def _parts(position: Any, axes: int) -> tuple[Any, Any, Any]:
    rows = position.reshape(*position.shape[:-1], -1, axes)
    return rows[..., :1, :], rows[..., 1:2, :], rows[..., 2:, :]
