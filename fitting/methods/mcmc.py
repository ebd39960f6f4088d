"""The full posterior of a non-centred hierarchical model, by NumPyro's NUTS."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import linalg

from aifgym.agents import Model
from aifgym.agents.engine.compiling.devices import to_numpy
from aifgym.agents.engine.compiling.threads import cores
from aifgym.episodes import Episodes
from aifgym.errors import import_extra
from aifgym.fitting.methods.group_prior import hyperprior
from aifgym.fitting.methods.jobs import Arrays, Runner
from aifgym.fitting.methods.pooling import Pooled, pool
from aifgym.fitting.methods.posterior import import_arviz, summarise_chains
from aifgym.fitting.optimising.coordinates import from_logits
from aifgym.fitting.optimising.family import Family
from aifgym.fitting.optimising.objective import Objective
from aifgym.noise import Stream, generator

_MOST_DENSE_DIMENSIONS = 2000
_STATISTICS = ("diverging", "energy", "num_steps")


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
        objective = self.family.objective()
        random = generator(Stream.POSTERIOR, self.seed, self.number)
        centre, root = _approximation(pool(objective, self.family.run_count, self.seed))
        nudge = random.normal(size=len(centre))
        start = centre + (root @ nudge if root.ndim == 2 else root * nudge)
        # A chain is thousands of small steps in turn, which suit a CPU.
        with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
            sampler = self._sampler(_potential(objective), root)
            key = jax.random.PRNGKey(random.integers(2**31))
            sampler.run(key, init_params=jnp.asarray(start), extra_fields=_STATISTICS)
            positions, statistics = to_numpy((sampler.get_samples(), sampler.get_extra_fields()))
        mean, log_spread, raw = _parts(positions, objective.coordinates.used.shape[1])
        spread = np.exp(log_spread)
        found = {"mean": mean[:, 0], "spread": spread[:, 0], "logits": mean + spread * raw}
        return statistics | found

    def _sampler(self, potential: Callable[[Array], Array], root: np.ndarray) -> Any:
        infer, dense = import_extra("numpyro.infer", "bayes"), root.ndim == 2
        kernel = infer.NUTS(
            potential_fn=potential,
            inverse_mass_matrix=jnp.asarray(root @ root.T if dense else root**2),
            dense_mass=dense,
            adapt_mass_matrix=not dense,
            target_accept_prob=0.9,
        )
        return infer.MCMC(
            kernel, num_warmup=self.warmup, num_samples=self.draws, progress_bar=False
        )


def sample_posteriors(
    models: Sequence[Model],
    data: Episodes,
    runner: Runner,
    level: float,
    seed: int,
    chains: int,
    warmup: int,
    draws: int,
) -> tuple[dict[str, Arrays], dict[str, Any]]:
    """By model, the arrays for the tables, and the InferenceData."""
    import_extra("numpyro", "bayes")
    import_arviz()
    families = [Family([model], data, True) for model in models]
    chunks = [Chain(family, warmup, draws, seed, n) for family in families for n in range(chains)]
    with ThreadPoolExecutor(cores()) as threads:
        runner = replace(runner, executor=runner.executor or threads)
        sampled = runner.run(chunks, "Sampling", "chain")
    results, posteriors = {}, {}
    for index, (model, family) in enumerate(zip(models, families, strict=True)):
        own = sampled[index * chains : (index + 1) * chains]
        results[model.name], posteriors[model.name] = summarise_chains(family, own, level)
    return results, posteriors


def _potential(objective: Objective) -> Callable[[Array], Array]:
    coordinates, log_likelihood = objective.coordinates, objective.differentiable()

    def potential(position: Array) -> Array:
        mean, log_spread, raw = _parts(position, coordinates.used.shape[1])
        jacobian = log_spread.sum()  # of sampling the spread by its logarithm
        prior = hyperprior(coordinates, mean, log_spread, jnp) - (raw**2).sum() / 2 + jacobian
        return -(prior + log_likelihood(from_logits(mean + jnp.exp(log_spread) * raw)).sum())

    return potential


def _approximation(pooled: Pooled) -> tuple[np.ndarray, np.ndarray]:
    """The empirical-Bayes posterior's centre, and a root of its covariance, as NUTS's metric.

    With informative data, every standardised logit must move when the group's mean does. A
    diagonal metric cannot follow that, and warm-up is too short to learn a dense one.
    """
    (means, covariances), spread = pooled.moments(), np.exp(pooled.log_spread)
    raw, raw_covariances = (means - pooled.mean) / spread, covariances / np.outer(spread, spread)
    centre, axes = np.concatenate([pooled.mean, pooled.log_spread, raw.ravel()]), len(spread)
    # How far the data, rather than the group, hold each subject's logit in place.
    pinned = np.clip(1 - np.diagonal(raw_covariances, axis1=1, axis2=2), 0.02, 1)
    mean_errors = spread / np.sqrt(1 + pinned.sum(0))
    group_errors = np.append(mean_errors, 1 / np.sqrt(1 + 2 * (pinned**2).sum(0)))
    if len(centre) > _MOST_DENSE_DIMENSIONS:
        return centre, np.append(group_errors, np.sqrt(1.02 - pinned))
    holds = np.eye(axes) - raw_covariances
    follows = np.concatenate([-holds / spread, -holds * raw[:, None]], axis=2)
    own_roots = np.linalg.cholesky(raw_covariances + 1e-9 * np.eye(axes))
    root = linalg.block_diag(np.diag(group_errors), *own_roots)
    root[2 * axes :, : 2 * axes] = follows.reshape(-1, 2 * axes) * group_errors
    return centre, root


def _parts(position: Any, axes: int) -> tuple[Any, Any, Any]:
    rows = position.reshape(*position.shape[:-1], -1, axes)
    return rows[..., :1, :], rows[..., 1:2, :], rows[..., 2:, :]
