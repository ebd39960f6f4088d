"""Common additions to a learner. The mixins combine with each other and with users' agents:

class Mine(Lapse, Perseveration, CounterfactualLearner): ...
"""

import jax.numpy as jnp
from jax import Array

from aifgym.agents.agent import Agent, State, Step, Values
from aifgym.agents.bandit.base import BanditAgent, Trial
from aifgym.agents.bandit.delta_rule import (
    INVERSE_TEMPERATURE,
    LEARNING_RATE,
    DeltaRule,
    OneRateLearner,
)
from aifgym.agents.distributions import Softmax
from aifgym.agents.parameter import Parameter
from aifgym.errors import AifgymError
from aifgym.spaces import Observation

# A mixin's super() is whichever learner follows it, which a type checker cannot know.
# mypy: disable-error-code="safe-super, attr-defined, return-value"


class Mixin(BanditAgent):
    """An addition to a learner, which is listed before the learner among a class's bases."""

    def __init_subclass__(cls) -> None:
        are_mixins = [issubclass(base, Mixin) for base in cls.__bases__ if issubclass(base, Agent)]
        if are_mixins != sorted(are_mixins, reverse=True):
            raise AifgymError(
                f"A mixin after the learner has no effect. In {cls.__name__}, put it first."
            )


class Perseveration(Mixin):
    """Adds `stickiness` to the logit of the arm that was last chosen."""

    parameters = {"stickiness": Parameter(0.0, -10.0, 10.0)}

    def start(self, p: Values, observation: Observation) -> State:
        """Return the learner's first state, with no arm yet chosen."""
        return super().start(p, observation) | {"last_choice": jnp.zeros(self.arms, bool)}

    def policy(self, p: Values, state: State) -> Softmax:
        """Return the learner's policy, drawn toward the last choice."""
        inner = super().policy(p, state)
        return inner.changed(logits=inner.logits + p.stickiness * state["last_choice"])

    def update(self, p: Values, state: State, step: Step) -> State:
        """Let the learner learn, and remember the choice unless the trial was missed."""
        chosen = self.trial(step).chosen
        last_choice = jnp.where(chosen.any(), chosen, state["last_choice"])
        return super().update(p, state, step) | {"last_choice": last_choice}


class Lapse(Mixin):
    """With probability `lapse`, chooses at random among the available arms."""

    parameters = {"lapse": Parameter(0.05, 0.0, 1.0, log=True)}

    def policy(self, p: Values, state: State) -> Softmax:
        """Return the learner's policy, mixed with an even choice."""
        return super().policy(p, state).changed(lapse=p.lapse)


class Decay(Mixin):
    """Before learning, Q_i *= 1 - decay for each arm that was not chosen."""

    parameters = {"decay": Parameter(0.1, 0.0, 1.0, log=True)}

    def update(self, p: Values, state: State, step: Step) -> State:
        """Shrink the unchosen values, and then let the learner learn."""
        kept = jnp.where(self.trial(step).chosen, 1.0, 1.0 - p.decay)
        return super().update(p, state | {"q": kept * state["q"]}, step)


class PerseveringLearner(Perseveration, OneRateLearner):
    """The delta rule, with a pull toward repeating the last choice."""


class LapsingLearner(Lapse, OneRateLearner):
    """The delta rule, with a share of random choices."""


class DecayingLearner(Decay, OneRateLearner):
    """The delta rule, with unchosen values decaying toward 0."""


class ConfirmationLearner(DeltaRule):
    """One rate for news that confirms the choice, another for the rest (Palminteri et al. 2017).

    Confirming is a positive error on the chosen arm, or a negative one on another.
    """

    parameters = {
        "alpha_confirm": LEARNING_RATE,
        "alpha_disconfirm": LEARNING_RATE,
        "tau": INVERSE_TEMPERATURE,
    }

    def learning_rates(self, p: Values, trial: Trial, errors: Array) -> Array:
        """Return each arm's rate, by whether its error confirms the choice."""
        return jnp.where((errors > 0) == trial.chosen, p.alpha_confirm, p.alpha_disconfirm)
