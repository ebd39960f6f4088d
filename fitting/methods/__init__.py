"""The methods of estimation. Each is a module that defines a `Method`, and is listed here."""

from aifgym.fitting.methods import hierarchical, individual, mcmc

METHODS = {
    "mle": individual.MAXIMUM_LIKELIHOOD,
    "map": individual.POSTERIOR_MODE,
    "hierarchical": hierarchical.METHOD,
    "mcmc": mcmc.METHOD,
}
"""By the name that `fit` takes."""
