"""What a discrete agent tells its user: labels, a table of policies, and why it cannot go on."""

from typing import TYPE_CHECKING

import numpy as np

from aifgym.agents.agent import State
from aifgym.agents.discrete.arrays import ModelArrays, is_traced
from aifgym.agents.discrete.assembly import Assembly
from aifgym.agents.discrete.generative_model import GenerativeModel
from aifgym.agents.discrete.inference.base import Terms
from aifgym.agents.discrete.inference.exact import ExactInference
from aifgym.agents.discrete.policies import policy_labels, step_label
from aifgym.agents.discrete.queries import first_impossible
from aifgym.agents.discrete.selection import ClockedSelection
from aifgym.agents.engine.actor import Actor
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError
from aifgym.spaces import Numbers, integer_range

if TYPE_CHECKING:
    import pandas as pd

MAX_LABELS = 1024
MAX_RECORDED_NUMBERS = 25_000


def policy_table(agent: Actor) -> "pd.DataFrame":
    """Return a discrete agent's present terms, G and posterior, in a labelled row a policy."""
    import pandas as pd

    inner = agent.model.runtime(agent.task).agent if isinstance(agent, Actor) else None
    parts, model = getattr(inner, "parts", None), getattr(inner, "model", None)
    if not isinstance(parts, Assembly) or not isinstance(model, GenerativeModel):
        raise AifgymError("policy_table takes a discrete agent in one world, from make_agent.")
    beliefs = agent.beliefs
    columns = [x for x in (*Terms._fields, "G_later", "G", "policy_posterior") if x in beliefs]
    index = pd.Index(policy_labels(parts.planner.policies, model.controls), name="policy")
    return pd.DataFrame({name: beliefs[name] + 0.0 for name in columns}, index)  # with no -0


def labels(model: GenerativeModel, parts: Assembly, inference: str) -> dict[str, object]:
    """Return what a recording keeps of the model, as JSON.

    A recording has the beliefs at each choice. With the arrays of a small model, a figure can
    also find the belief after an episode's last observation.
    """
    found: dict[str, object] = {
        kind: [{"name": axis.name, "labels": axis.labels} for axis in getattr(model, kind)]
        for kind in ("states", "outcomes")
    }
    found["dependencies"] = {"A": model.A_dependencies, "B": model.B_dependencies}
    if len(parts.actions) <= MAX_LABELS:
        found["actions"] = policy_labels(parts.actions[:, None], model.controls)
        found["controls"] = parts.actions.tolist()
    if len(parts.planner.policies) <= MAX_LABELS:
        found["policies"] = policy_labels(parts.planner.policies, model.controls)
    if inference == "exact" and sum(x.size for x in (*model.A, *model.B)) <= MAX_RECORDED_NUMBERS:
        found["arrays"] = {"A": [x.tolist() for x in model.A], "B": [x.tolist() for x in model.B]}
    return found


def fitted_arrays(arrays: ModelArrays) -> State:
    """Return each A and B that depends on parameters and is not learned, as `A_m` or `B_f`."""
    return {
        f"{letter}_{index}": array
        for letter in "AB"
        for index, array in enumerate(getattr(arrays, letter))
        if is_traced(array) and getattr(arrays, letter.lower())[index] is None
    }


def refuse_unexplained(
    model: GenerativeModel, parts: Assembly, prior: np.ndarray | None, episodes: Episodes
) -> None:
    """Raise an error that names the first recorded action that is missing or not allowed."""
    if (missed := episodes.missed).any():
        raise AifgymError(
            f"{_row_name(episodes, int(missed.argmax()))}. It has no action, which the agent needs "
            "to follow the episode. Give the action that was applied, or leave the episode out."
        )
    integers = integer_range(episodes.task.action_space)
    assert integers is not None
    first, sizes = integers
    components = (episodes.steps.actions - first).reshape(len(episodes.steps.actions), -1)
    actions = np.ravel_multi_index(tuple(components.T), sizes.ravel(), mode="clip")
    time, planner = episodes.step_in_episode, parts.planner
    possible = np.ones(len(planner.policies), bool) if prior is None else np.asarray(prior) > 0
    late = planner.clock & (time >= planner.depth)
    if not (bad := late | parts.selection.unexplained(episodes, actions, possible)).any():
        return
    step = int(bad.argmax())
    if late[step]:
        why = _outlasts(planner.depth)
    else:
        is_clocked = isinstance(parts.selection, ClockedSelection)
        before = actions[step - time[step] : step] if is_clocked else []
        why = _not_allowed(model, parts, actions[step], before)
    others = f" There are {bad.sum()} such rows." if bad.sum() > 1 else ""
    raise AifgymError(f"{_row_name(episodes, step)}. {why}{others}")


def why_undefined(
    model: GenerativeModel,
    parts: Assembly,
    arrays: ModelArrays,
    state: State | None,
    action: int | None,
    outcomes: np.ndarray,
) -> str | None:
    """Return why the belief after this action, or after a reset if it is None, is undefined."""
    if state is not None and action is not None:
        time = int(state["_time"])
        if parts.planner.clock and time >= parts.planner.depth:
            return _outlasts(parts.planner.depth)
        if isinstance(parts.selection, ClockedSelection):
            agreed = np.asarray(state["_agrees"]) & (True if arrays.E is None else arrays.E > 0)
            if not (agreed & parts.selection.taking(action, time)).any():
                before = parts.selection.actions[:time, agreed.argmax()]
                return _not_allowed(model, parts, action, before)
    for g, inference in enumerate(parts.inferences):
        own = inference.group.select(arrays)
        if state is None or action is None:
            predicted = inference.prior(own)
        else:
            controls = parts.actions[action, list(inference.group.factors)]
            predicted = inference.predict(own, parts.belief(state, g), controls)
        is_exact = isinstance(inference, ExactInference)
        if is_exact and (m := first_impossible(inference, own, predicted, outcomes)) is not None:
            return model.impossible(m, outcomes[m])
    if action is not None and any(model.terminal or ()):
        return "The episode went on from a state that the model calls terminal. Check `terminal`."
    return None


def _not_allowed(model: GenerativeModel, parts: Assembly, action: int, before: Numbers) -> str:
    def named(action: int) -> str:
        label = step_label(parts.actions[action], model.controls)
        return label if label == str(action) else f"{action} ({label})"

    after = f" after {', '.join(map(named, before))}" if len(before) else ""
    return (
        f"No policy allows the action {named(action)}{after}. Add a policy that does, with a "
        "positive prior, or leave that episode out."
    )


def _outlasts(depth: int) -> str:
    return (
        f"The episode outlasts the clock's {depth} steps. Make the policies or the depth as long "
        "as an episode, or turn the clock off."
    )


def _row_name(episodes: Episodes, step: int) -> str:
    run = episodes.run_of_step[step]
    episode = (
        np.searchsorted(episodes.lengths.cumsum(), step, "right") - (episodes.runs < run).sum()
    )
    trial = episodes.steps.columns.get("trial", episodes.step_in_run + 1)[step]
    rows = episodes.steps.file_rows
    row = f"Row {step + 1} of the steps" if rows is None else f"Row {rows[step]} of the table"
    return (
        f"{row} (subject {episodes.subjects[run]}, trial {trial}) is move "
        f"{episodes.step_in_episode[step] + 1} of episode {episode + 1}"
    )
