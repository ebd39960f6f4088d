"""Batched likelihoods, and the search for their optima."""
