"""The questions that a user can ask of a generative model without an agent."""

import math
import pickle
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from aifgym.agents.discrete.arrays import (
    ModelArrays,
    as_distribution,
    as_numbers,
    refuse_large,
)
from aifgym.agents.discrete.axes import array_name
from aifgym.agents.discrete.dirichlet import NoveltyForm
from aifgym.agents.discrete.endings import ToldEndings
from aifgym.agents.discrete.groups import Structure
from aifgym.agents.discrete.inference.base import Belief, Inference, Terms
from aifgym.agents.discrete.inference.exact import ExactInference
from aifgym.agents.discrete.perception import joint_of, marginals_of
from aifgym.agents.discrete.planners.base import Outlook, Situation
from aifgym.agents.discrete.planners.sequences import SequencePlanner
from aifgym.agents.discrete.policies import checked_policies
from aifgym.agents.discrete.specification import Specification
from aifgym.agents.discrete.tables import distinct_rows, spread
from aifgym.agents.engine.compiling import compiled, to_numpy
from aifgym.errors import AifgymError
from aifgym.spaces import Numbers


def posterior(model: Specification, observation: Numbers, prior: Numbers, joint: bool) -> Numbers:
    """Return the `joint` posterior, or else the list of its marginals."""
    arrays, outcomes = model.believed_arrays(), _checked_outcomes(model, observation)
    if joint:
        refuse_large("The joint belief", *model.shape, remedy="Ask for model.marginals instead.")
    no_move = np.zeros((1, len(model.shape)), int)
    inferences, beliefs = _split(model, list(arrays.D) if prior is None else prior, no_move)
    for inference, belief in zip(inferences, beliefs, strict=True):
        own = inference.group.select(arrays)
        if (m := first_impossible(inference, own, belief, outcomes)) is not None:
            raise AifgymError(model.impossible(m, outcomes[m]))
        rows = (A[outcomes[m]] for m, A in zip(inference.group.modalities, own.A, strict=True))
        likelihood = inference.by_state(np.multiply, rows, inference.sensor_parents, 1.0)
        weighed = belief[0] * likelihood[:, None]
        belief[0] = weighed / weighed.sum()
    return (joint_of if joint else marginals_of)(inferences, beliefs)


def prediction(model: Specification, belief: Numbers, controls: Numbers) -> np.ndarray:
    """Return the joint belief after the controls."""
    refuse_large("The joint belief", *model.shape)
    (step,) = checked_policies([[controls]], [axis.size for axis in model.controls])
    inferences, beliefs = _split(model, belief, step)
    predict = _compiled(_predicting, pickle.dumps((inferences,)))
    return np.array(predict(model.believed_arrays(), beliefs))


def terms(model: Specification, belief: Numbers, policies: Numbers, novelty: str) -> Terms:
    """Return the terms of G for each policy."""
    policies = checked_policies(policies, [axis.size for axis in model.controls])
    inferences, beliefs = _split(model, belief, policies.reshape(-1, len(model.shape)))
    setting = inferences, policies, model.terminal, NoveltyForm.named(novelty)
    found = to_numpy(_compiled(_planning, pickle.dumps(setting))(model.believed_arrays(), beliefs))
    return Terms(*(np.full(len(policies), term) for term in found))


def first_impossible(
    inference: Inference, arrays: ModelArrays, predicted: Belief, outcomes: Numbers
) -> int | None:
    """Return the first modality whose outcome leaves none of a group's joint states possible."""
    group = inference.group
    possible = np.asarray(predicted[0]).reshape(group.shape) > 0
    for m, A, parents in zip(group.modalities, arrays.A, inference.sensor_parents, strict=True):
        possible = possible & spread(np.asarray(A)[outcomes[m]] > 0, parents, len(group.shape))
        if not possible.any():
            return m
    return None


@lru_cache(maxsize=32)
def _compiled(make: Callable[..., Callable], setting: bytes) -> Callable:
    """One compilation for each structure, whatever the numbers in its arrays."""
    return compiled(make(*pickle.loads(setting)))


def _predicting(inferences: Sequence[Inference]) -> Callable:
    def predict(arrays: ModelArrays, beliefs: Sequence[Belief]) -> Numbers:
        pairs = zip(inferences, beliefs, strict=True)
        moved = [x.predict(x.group.select(arrays), belief, x.controls[0]) for x, belief in pairs]
        return joint_of(inferences, moved)

    return predict


def _planning(
    inferences: Sequence[Inference], policies: np.ndarray, terminal: Numbers, novelty: NoveltyForm
) -> Callable:
    planner = SequencePlanner(inferences, policies, clock=False)
    endings = ToldEndings(dict(enumerate(inferences)) if terminal else {}, terminal)

    def plan(arrays: ModelArrays, beliefs: Sequence[Belief]) -> Terms:
        outlooks = [
            Outlook(
                g, x.forecast(x.group.select(arrays), novelty), beliefs[g], endings.chances({}, g)
            )
            for g, x in enumerate(inferences)
        ]
        return planner.plan(outlooks, Situation(0, Terms(1, 1, 1, 1), 1.0, {})).terms

    return plan


def _split(
    model: Specification, belief: Numbers, controls: np.ndarray
) -> tuple[list[ExactInference], list[Belief]]:
    """Return the model's groups, and the user's belief in each. They are one if it couples them."""
    structure = Structure(model.believed_arrays(), model.A_dependencies, model.B_dependencies)
    groups, factors = structure.groups(), range(len(model.shape))
    if (marginals := _as_marginals(model, belief)) is None:
        joint = as_distribution("belief", belief, joint=True)
        if joint.shape not in (model.shape, (math.prod(model.shape),)):
            raise AifgymError(f"belief has shape {joint.shape}, but the joint has {model.shape}.")
        joint = joint.reshape(model.shape)
        others = [tuple(f for f in factors if f not in group.factors) for group in groups]
        parts = [joint.sum(axes, keepdims=True) for axes in others]
        if not np.allclose(math.prod(parts), joint, rtol=1e-10, atol=0):
            groups, parts = structure.groups(together=factors), [joint]
    inferences = [ExactInference(g, distinct_rows(controls[:, g.factors])[0]) for g in groups]
    if marginals is not None:
        by_factor = [spread(marginals[f], [f], len(factors)) for f in factors]
        parts = [math.prod(by_factor[f] for f in group.factors) for group in groups]
    return inferences, [[np.reshape(part, (-1, 1))] for part in parts]


def _as_marginals(model: Specification, belief: Numbers) -> list[np.ndarray] | None:
    """Return a list that has a distribution for each factor, or None for a joint belief."""
    if not isinstance(belief, list | tuple) or len(belief) != len(model.shape):
        return None
    parts = [as_numbers(f"belief[{f}]", part) for f, part in enumerate(belief)]
    if [part.shape for part in parts] != [(size,) for size in model.shape]:
        return None
    if model.shape == (2, 2) and np.sum(parts) < 1.5:  # a joint has this shape too, but sums to 1
        return None
    return [as_distribution(f"belief[{f}]", part) for f, part in enumerate(parts)]


def _checked_outcomes(model: Specification, observation: Numbers) -> np.ndarray:
    outcomes = np.atleast_1d(as_numbers("observation", observation))
    if outcomes.shape != (len(model.A),):
        raise AifgymError(
            f"Give one outcome for each of {len(model.A)} modalities, not {observation}."
        )
    for m, (axis, outcome) in enumerate(zip(model.outcomes, outcomes, strict=True)):
        if outcome not in range(axis.size):
            raise AifgymError(
                f"observation[{m}] is {outcome:g}, but {array_name('A', m, axis)} has outcomes "
                f"0 to {axis.size - 1}."
            )
    return outcomes.astype(int)
