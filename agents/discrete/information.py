"""Entropy and mutual information, with finite values and gradients at probabilities of 0."""

from aifgym.agents.discrete.tables import array_module
from aifgym.spaces import Numbers

# Smaller probabilities add nothing to an entropy, and their reciprocals would overflow.
_NEGLIGIBLE = 1e-300


def entropy(probabilities: Numbers) -> Numbers:
    """Return -sum p ln p, over the first axis."""
    xp = array_module(probabilities)
    logs = xp.log(xp.where(probabilities > _NEGLIGIBLE, probabilities, 1.0))
    return -(probabilities * logs).sum(0)


def mutual_information(predicted: Numbers, ambiguity: Numbers, belief: Numbers) -> Numbers:
    """Return I(state; outcome) = H[outcome] - E H[outcome | state].

    Outcomes are the first axis of `predicted`, and states the last of the other two.
    """
    return entropy(predicted) - (ambiguity * belief).sum(-1)
