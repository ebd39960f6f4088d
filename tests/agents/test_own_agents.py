import math

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import aifgym
from aifgym import AifgymError
from aifgym.agents import Agent, BanditAgent, Gaussian, Lapse, Parameter, Probabilities, Softmax


class Sound(BanditAgent):
    parameters = {"rate": Parameter(0.3, 0, 1), "tau": Parameter(3, 0, 20)}

    def start(self, p, observation):
        return {"q": jnp.zeros(self.arms, int), "last": 0}  # q later holds floats

    def policy(self, p, state):
        return Softmax(p.tau * state["q"])

    def update(self, p, state, step):
        _, outcomes, shown = self.trial(step)
        return {"q": state["q"] + p.rate * shown * (outcomes - state["q"]), "last": step.action}


def test_an_own_agent_equals_its_built_in_twin(subjects):
    own, built_in = (
        aifgym.fit(aifgym.model(m, bounds={"tau": (0, 20)}), subjects).table for m in (Sound, "m1")
    )
    np.testing.assert_allclose(own["log_likelihood"], built_in["log_likelihood"], atol=1e-6)


def test_an_agent_may_use_matrices_and_sorting(subjects):
    class Ranked(Sound):
        def policy(self, p, state):
            smoothed = jnp.linalg.solve(jnp.eye(4) + 0.1, state["q"]) @ jnp.eye(4)
            return Softmax(p.tau * (smoothed - jnp.sort(smoothed)[0]))

    fit = aifgym.fit(Ranked, subjects.select([0]))
    assert aifgym.replay(Ranked, subjects, fits=fit).log_likelihood == pytest.approx(
        fit.table["log_likelihood"]
    )


def assigns(self, p, state, step):
    state["q"][0] = 1
    return state


def remembers(self, p, state, step):
    self.previous = step.action
    return state


@pytest.mark.parametrize(
    ("method", "body", "message"),
    [
        (
            "update",
            lambda s, p, state, step: state if step.reward > 0 else {},
            r"line \d+.*Python `if`.*jnp.where",
        ),
        ("update", assigns, r"x.at\[i\].set"),
        ("update", remembers, "assigns to self.previous"),
        ("update", lambda s, p, state, step: None, "must return a dict"),
        ("update", lambda s, p, state, step: {"q": state["q"]}, "same names and shapes"),
        ("policy", lambda s, p, state: Softmax(np.exp(state["q"])), "jnp. in place of np."),
        (
            "policy",
            lambda s, p, state: Softmax(math.exp(p.tau) * state["q"]),
            "jnp.exp for math.exp",
        ),
        ("policy", lambda s, p, state: Softmax(p.tua * state["q"]), "Did you mean 'tau'"),
        ("policy", lambda s, p, state: state["q"], "must return a distribution"),
        ("policy", lambda s, p, state: Softmax(state["q"][:2]), r"choices of shape \(2,\)"),
        ("policy", lambda s, p, state: Probabilities(jnp.exp(state["q"])), "sum to 4"),
        ("policy", lambda s, p, state: Softmax(state["q"] / state["q"].sum()), "NaN or infinite"),
        ("policy", lambda s, p, state: Softmax(np.random.default_rng().random(4)), "np.random"),
    ],
)
def test_a_mistake_is_explained_and_never_fitted(subjects, method, body, message):
    mistaken = type("Mistaken", (Sound,), {method: body, "__module__": __name__})
    with pytest.raises(AifgymError, match=message):
        aifgym.check_agent(mistaken)
    with pytest.raises(AifgymError, match=message):
        aifgym.fit(mistaken, subjects)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fix": {"gama": 1}}, "Did you mean 'gamma'"),
        ({"bounds": {"tau": (3, 1)}}, "increasing order"),
        ({"tie": {"beta": "gamma", "gamma": "delta"}}, "lead a tie"),
        ({"fix": {"alpha": 2}}, "outside its bounds"),
        ({"tau": 4}, "tau is a parameter.*fix={'tau': 4}"),
    ],
)
def test_a_bad_model_is_refused(subjects, changes, message):
    with pytest.raises(AifgymError, match=message):
        aifgym.fit(aifgym.model("m4", **changes), subjects)


def test_indexing_by_a_missed_action_changes_no_arm_and_beliefs_never_hide_data():
    class Indexing(Sound):
        def start(self, p, observation):
            return {"q": jnp.zeros(2), "choice": 0, "mean": 0, "earlier": 0}

        def update(self, p, state, step):
            q = state["q"].at[step.action].add(1)
            return {
                "q": q,
                "choice": step.action,
                "mean": step.reward / 4,
                "earlier": state["mean"],
            }

    table = pd.DataFrame({"subject": 1, "choice": [1, None, 2], "reward": 1})
    last = aifgym.replay(Indexing, table).to_frame().iloc[2]
    assert last[["q_1", "q_2", "choice", "belief_choice", "earlier"]].tolist() == [1, 0, 2, 2, 0.25]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("power", "message"), [(5, "overflows int64.*amount is -?10000"), (-1, "negative power")]
)
def test_a_power_that_integers_cannot_hold_is_refused(power, message, sign):
    def valuing(convert):
        class Valuing(Sound):
            inputs = ("amount",)

            def policy(self, p, state):
                return Softmax(jnp.array([0, convert(state["amount"]) ** power / 1e4**power]))

        return Valuing

    table = pd.DataFrame({"choice": [1, 2, 2], "reward": 0, "amount": sign * 10_000})
    with pytest.raises(AifgymError, match=f"{message}.*astype"):
        aifgym.replay(valuing(lambda x: x), table)
    found = aifgym.replay(valuing(lambda x: x.astype(float)), table).log_likelihood
    assert found == pytest.approx(2 * sign - 3 * np.logaddexp(0, sign))


def test_a_gaussian_policy_is_clipped_to_the_action_space():
    class Pushing(Agent):
        def start(self, p, observation):
            return {}

        def policy(self, p, state):
            return Gaussian(jnp.array([2.0]), 0.5)

        def update(self, p, state, step):
            return {}

    steps = aifgym.rollout("Pendulum-v1", Pushing, details=True).steps
    on_limit = steps.actions[:, 0] == 2
    assert 0.4 < on_limit.mean() < 0.6 and steps.log_probs[on_limit] == pytest.approx(np.log(0.5))


def test_declarations_that_would_go_wrong_silently_are_refused():
    with pytest.raises(AifgymError, match="put it first"):
        type("Late", (Sound, Lapse), {})
    with pytest.raises(AifgymError, match="differ only in case"):
        aifgym.model(type("Twins", (Sound,), {"parameters": {"Tau": Parameter(0, 0, 1)}}))
