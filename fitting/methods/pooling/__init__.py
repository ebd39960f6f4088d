"""The group model that `hierarchical` and `mcmc` share, and the sampler of its posterior."""
