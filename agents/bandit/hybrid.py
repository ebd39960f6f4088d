"""Model-based and model-free learning, mixed, in the two-step task.

After Daw et al. (2011), as Kool, Cushman & Gershman (2016) model it.
"""

from collections.abc import Sequence

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
from jax import Array

from aifgym.agents.agent import Agent, State, Step, Values
from aifgym.agents.distributions import Softmax
from aifgym.agents.parameter import Parameter
from aifgym.envs.outcomes import is_bandit
from aifgym.envs.two_step import COMMON_PROBABILITY, FIRST_STATE
from aifgym.episodes import MISSED, Episodes
from aifgym.errors import AifgymError, number, option
from aifgym.spaces import Numbers, Observation
from aifgym.task import Task

_BOTH = np.arange(2)


class HybridLearner(Agent):
    """With first choice a, second state s, second choice b and reward r:

        P(a) = softmax(tau [weight Q_MB(a) + (1 - weight) Q1(a) + stickiness (a was the last a)])
        P(b) = softmax(tau Q2(s, b))            Q_MB(a) = sum_s T(s|a) max_b Q2(s, b)
        e = r - Q2(s, b)      Q1(a) += alpha (Q2(s, b) - Q1(a) + trace e)      Q2(s, b) += alpha e

    T gives `common_probability` to whichever pairing of actions with states has been seen more
    often, and 0.5 while they are level. A trial with a missed choice teaches nothing.
    """

    parameters = {
        "alpha": Parameter(0.5, 0.0, 1.0, log=True),
        "tau": Parameter(4.0, 0.0, 20.0, log=True, resolution=0.1, reward_power=-1),
        "trace": Parameter(0.5, 0.0, 1.0),
        "weight": Parameter(0.5, 0.0, 1.0),
        "stickiness": Parameter(0.0, -20.0, 20.0, prior=(0.0, 0.1), reward_power=1),
    }
    inputs = ("state",)
    outcome_beliefs = ("prediction_error", "first_step_error")

    def __init__(self, task: Task, common_probability: float = COMMON_PROBABILITY) -> None:
        super().__init__(task)
        actions = task.action_space
        if not isinstance(actions, gym.spaces.Discrete) or actions.n != 2:
            self.refuse_task("a two-step task with two actions, such as aifgym/TwoStep-v0")
        self.common_probability = number("common_probability", common_probability, 0.5, 1)
        if not 0 < len(levels := self.levels.get("state", ())) <= 4:
            raise _states_error("hybrid needs three states")
        # Labs number the states from 0 or from 1.
        self.first_state = max(len(levels) - 3, FIRST_STATE)

    def start(self, p: Values, observation: Observation) -> State:
        """Return values of 0, and no evidence yet about the transitions."""
        return {
            "model_free": jnp.zeros(2),  # Q1
            "_second_step": jnp.zeros((2, 2)),  # Q2
            "_pairing_evidence": 0,  # transitions from action a to state a + 1, less the others
            "_first_choice": jnp.zeros(2, bool),  # in this trial
            "_last_first_choice": jnp.zeros(2, bool),  # in the last whole trial
            "prediction_error": 0.0,
            "first_step_error": 0.0,
        }

    def beliefs(self, p: Values, state: State) -> State:
        """Return the learned values, Q_MB, and as `q` the values of the two present options."""
        evidence, best = state["_pairing_evidence"], state["_second_step"].max(1)
        paired = 0.5 + jnp.sign(evidence) * (self.common_probability - 0.5)
        model_based = paired * best + (1 - paired) * best[::-1]
        at_first = p.weight * model_based + (1 - p.weight) * state["model_free"]
        here = self._second_state(state["state"])
        q = jnp.where(here.any(), (here[:, None] * state["_second_step"]).sum(0), at_first)
        learned = dict(zip(("in_state_1", "in_state_2"), state["_second_step"], strict=True))
        return super().beliefs(p, state) | learned | {"model_based": model_based, "q": q}

    def policy(self, p: Values, state: State) -> Softmax:
        """Return the softmax of the present options' values, with stickiness at the first step."""
        sticks = state["_last_first_choice"] & ~self._second_state(state["state"]).any()
        return Softmax(p.tau * (self.beliefs(p, state)["q"] + p.stickiness * sticks))

    def update(self, p: Values, state: State, step: Step) -> State:
        """Remember a first choice. After a second choice, learn from the whole trial."""
        chosen, here = jnp.arange(2) == step.action, self._second_state(state["state"])
        whole = here.any() & chosen.any() & state["_first_choice"].any()
        first, second = whole & state["_first_choice"], whole & here[:, None] & chosen
        rewarded = step.observation["shown"].any() if is_bandit(self.task) else True

        reached = (second * state["_second_step"]).sum()
        error = jnp.where(whole & rewarded, step.reward - reached, 0.0)
        first_error = reached - (first * state["model_free"]).sum()
        pairing = jnp.where((first & here).any(), 1, -1)
        return {
            "model_free": state["model_free"] + first * p.alpha * (first_error + p.trace * error),
            "_second_step": state["_second_step"] + second * p.alpha * error,
            "_pairing_evidence": state["_pairing_evidence"] + whole * pairing,
            "_first_choice": chosen & ~here.any(),
            "_last_first_choice": jnp.where(whole, first, state["_last_first_choice"]),
            "prediction_error": error,
            "first_step_error": first_error,
        }

    def check_data(self, episodes: Episodes, free: Sequence[str] = ()) -> None:
        """Raise unless each choice in the first state is followed by one in a second state."""
        steps = episodes.steps
        at_second = steps.observations["state"][episodes.observation_rows] > self.first_state
        made, goes_on = steps.actions != MISSED, episodes.step_in_episode > 0
        after_a_choice = np.roll(made, 1) | ~goes_on
        expected = np.roll(~at_second, 1) & goes_on
        if (wrong := made & after_a_choice & (at_second != expected)).any():
            step = wrong.argmax()
            raise _states_error(
                f"At step {episodes.step_in_run[step] + 1} of subject "
                f"{episodes.subjects[episodes.run_of_step[step]]}, first and second states do "
                "not alternate"
            )

    def _second_state(self, state: Numbers) -> Array:
        """Which of the two second states this is; neither, at a trial's first step."""
        return state - self.first_state - 1 == _BOTH


def _states_error(problem: str) -> AifgymError:
    return AifgymError(
        f"{problem}. `state` must be 0 at a trial's first step, and 1 or 2 at its second. "
        f"Change other codes with recode, as in {option('recode', {'state_2': {0: 1, 1: 2}})}."
    )
