"""The columns that Episodes carry from a table, and how agents come to observe them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from gymnasium import spaces

from aifgym.agents.catalogue import ModelLike, find_model
from aifgym.agents.engine.playback import play_back
from aifgym.agents.models import Model
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, listing, option
from aifgym.fitting.data import cells
from aifgym.fitting.data.inspection import columns_in_brief
from aifgym.fitting.data.reading import ANYTHING, Blank, Reading
from aifgym.fitting.data.roles.keys import STRUCTURE, column_key
from aifgym.task import Task


def has_column(data: Episodes, name: str) -> bool:
    """Return whether the data carry a column of this name, whatever its case and spacing."""
    return _carried_name(data, name) is not None


def column_values(data: Episodes, name: str) -> np.ndarray:
    """Return a carried column, a value a step.

    Numbers come as floats with NaN for blanks, and labels as an object array with "" for blanks.
    A column of numbers with a slip in it is refused, and so never passes for labels.
    """
    column = _column(data, name)
    if column.dtype.kind in "biuf":
        return column.astype(float)
    blame = partial(step_error, data, name)
    filled = [text for text in pd.unique(column)[:1000] if cells.code(text)]
    # A 0 says nothing, as it stands in for labels too at a step that has none.
    numeric = [cells.is_number(x) or x.lower() in ("true", "false") for x in filled if x != "0"]
    if 2 * sum(numeric) >= len(numeric):
        return cells.numbers(column, data.metadata.get("decimal", "."), blame)
    cells.refuse_spreadsheet_errors(column, blame)
    return cells.labels_of(column)


def declared_levels(data: Episodes, name: str) -> list[str]:
    """Return the categories of a column that was a pandas Categorical with an order."""
    return data.metadata.get("levels", {}).get(_carried_name(data, name) or "", [])


def in_level_order(data: Episodes, name: str, labels: Iterable[str]) -> list[str]:
    """Return a column's labels in the order that was declared for them, or else as they are."""
    return cells.in_order_of(declared_levels(data, name), labels)


def trial_starts(data: Episodes) -> np.ndarray:
    """Return, for each step, whether it is the first decision of a trial."""
    columns = data.steps.columns
    if "step" not in columns or "trial" not in columns:
        return data.step_in_episode % data.task.facts.get("decisions_per_trial", 1) == 0
    in_time = np.lexsort((data.step_in_run, data.run_of_step))
    keys = [columns[key] for key in ("session", "block", "trial") if key in columns]
    codes = [data.run_of_step, *(pd.factorize(cells.each(cells.code, key))[0] for key in keys)]
    changes = np.diff(np.stack(codes)[:, in_time], prepend=-1).any(axis=0)
    # Where each context counts its own trials, two of one number may follow each other.
    step = pd.factorize(cells.each(cells.code, columns["step"])[in_time])[0]
    first_step = step[changes][np.cumsum(changes) - 1]
    starts = np.empty_like(changes)
    starts[in_time] = step == first_step
    return starts


def count_trials(starts: np.ndarray, marked: np.ndarray) -> int:
    """Return how many trials have a `marked` step, given the `trial_starts`."""
    return int(np.count_nonzero(np.bincount(np.cumsum(starts)[marked])))


class _Need(NamedTuple):
    """What one agent asks of one column."""

    agent: str
    kind: str  # "input" or "feedback"
    labels: tuple[str, ...] | None


def with_agent_columns(data: Episodes, agents: Iterable[ModelLike]) -> Episodes:
    """Return the data with these agents' inputs and feedback in the observation.

    An input is in the observation before its decision, and feedback in the one after. A column
    that is missing, or blank where it is needed, is named in an AifgymError. So is the reward, if
    the table had none and an agent's choices depend on it.
    """
    models = [find_model(agent) for agent in agents]
    for name, need in _needs(models).items():
        if not _is_observed(data, name, need):
            data = _with_observed(data, name, need)
    if question := data.metadata.get("no_reward"):
        for model in models:
            if _learns_from_rewards(data, model):
                columns = columns_in_brief(data.steps.columns.items())
                raise AifgymError(f"{model.name} learns from rewards, but {question}\n{columns}")
    return data


def _needs(models: Sequence[Model]) -> dict[str, _Need]:
    needs: dict[str, _Need] = {}
    for model in models:
        for name, labels in model.agent.declared_columns().items():
            need = _Need(model.name, "input" if name in model.agent.inputs else "feedback", labels)
            earlier = needs.setdefault(name, need)
            if (earlier.kind, earlier.labels) != (need.kind, need.labels):
                raise AifgymError(
                    f"{earlier.agent} and {need.agent} declare {name} differently. Declare it "
                    "alike in both, or fit them apart."
                )
    return needs


def _is_observed(data: Episodes, name: str, need: _Need) -> bool:
    space = data.task.observation_space
    if not isinstance(space, spaces.Dict):
        return True  # no column can join it, and the agent says so
    # A world's own keys stand. One that was made for another agent is made again if it differs.
    asked = [need.kind, list(need.labels or ())]
    return name in space.spaces and data.metadata.get("observed", {}).get(name, asked) == asked


def _with_observed(data: Episodes, name: str, need: _Need) -> Episodes:
    values, space, labels = _observable(data, name, need)
    rows = data.observation_rows
    observed = np.zeros(len(rows) + len(data), values.dtype)
    observed[rows + 1] = values  # for an input, this leaves the last one in the final observation
    if need.kind == "input":
        observed[rows] = values
    facts = data.task.facts.copy()
    facts["labels"] = {key: kept for key, kept in facts.get("labels", {}).items() if key != name}
    if labels:
        facts["labels"][name] = labels
    observation_space = spaces.Dict(dict(data.task.observation_space.spaces) | {name: space})
    asked = data.metadata.get("observed", {}) | {name: [need.kind, list(need.labels or ())]}
    return replace(
        data.with_steps(observations=data.steps.observations | {name: observed}),
        task=Task(observation_space, data.task.action_space, facts),
        metadata=data.metadata | {"observed": asked},
    )


def _observable(
    data: Episodes, name: str, need: _Need
) -> tuple[np.ndarray, spaces.Space, list[str] | None]:
    """The column as an agent is given it, its space, and its labels if it has any."""
    if re.fullmatch(r"probability_\d+", column_key(name)):
        raise AifgymError(
            f"{need.agent} declares {name}, which is the hidden schedule. If subjects saw it, "
            f"call it something else in the agent, and pass {option('columns', {'odds': name})}."
        )
    if need.kind == "feedback" and not has_column(data, name) and _is_the_reward(data, name):
        values = data.steps.rewards
    else:
        values = _column(data, name) if need.labels else column_values(data, name)
    if need.labels or values.dtype == object:
        seen = sorted(set(values) - {""}, key=cells.natural_order) if not need.labels else ()
        labels = list(need.labels or in_level_order(data, name, seen))
        indices = _label_indices(data, name, need, values, labels)
        return _filled(data, name, need, indices).astype(int), spaces.Discrete(len(labels)), labels
    values = _filled(data, name, need, values)
    if (values != values.round()).any():
        return values, spaces.Box(-np.inf, np.inf, (), np.float64), None
    if values.min() < 0:
        return values.astype(int), spaces.Box(values.min(), values.max(), (), np.int64), None
    return values.astype(int), spaces.Discrete(int(values.max()) + 1), None


def _label_indices(
    data: Episodes, name: str, need: _Need, values: np.ndarray, labels: Sequence[str]
) -> np.ndarray:
    index_of = {"": np.nan} | {cells.folded(label): index for index, label in enumerate(labels)}
    texts = values if values.dtype == object else values.astype(str).astype(object)
    indices = cells.each(lambda text: index_of.get(cells.folded(text), -1), texts, float)
    if (indices < 0).any():
        step = int((indices < 0).argmax())
        problem = f"{texts[step]} is not among the labels of {need.agent} ({listing(labels)})."
        raise step_error(data, name, step, f"{problem} Declare it, or change it.")
    return indices


def _filled(data: Episodes, name: str, need: _Need, values: np.ndarray) -> np.ndarray:
    """A blank is 0 on a miss that teaches nothing, and at a step that never has the column."""
    blank = np.isnan(values)
    if not blank.any():
        return values
    excused = data.missed
    if (shown := data.steps.observations.get("shown")) is not None:
        excused &= ~shown[data.observation_rows + 1].any(axis=1)
    if "step" in data.steps.columns and not blank.all():
        steps = cells.each(cells.code, data.steps.columns["step"])
        excused |= pd.Series(blank).groupby(steps).transform("all").to_numpy()
    if (blank & ~excused).any():
        raise blank_error(data, name, blank & ~excused, need.agent)
    return np.where(blank, 0.0, values)


def _learns_from_rewards(data: Episodes, model: Model) -> bool:
    """Replay one subject with made-up outcomes, and see whether any probability moves."""
    without = data.select([int(data.choice_counts.argmax())])
    observations = without.steps.observations
    outcomes = np.random.default_rng(0).uniform(-1, 1, observations["outcomes"].shape)
    made_up = without.with_steps(
        observations=observations | {"outcomes": outcomes, "shown": observations["shown"] | 1},
        rewards=outcomes[without.observation_rows + 1, without.steps.actions],
    )
    # A default such as a weight of 0 would hide the reward's part, so free parameters are moved.
    parameters = model.parameters(data.task)
    moved = {
        name: parameters[name].default
        + 0.1 * min(parameters[name].high - parameters[name].default, 1)
        for name in model.free
    }
    runtime, values = model.runtime(data.task), model.values(data.task, moved)
    first, second = (play_back(runtime, one, values)["log_probs"] for one in (without, made_up))
    return not np.array_equal(first, second)


def _is_the_reward(data: Episodes, name: str) -> bool:
    header = data.metadata.get("reading", {}).get("columns", {}).get("reward") or "outcome"
    return column_key(name) in ("reward", column_key(header)) and "no_reward" not in data.metadata


def _carried_name(data: Episodes, name: str) -> str | None:
    """A column that was given a role, as the stimulus may be the context, answers to both names."""
    if name in data.steps.columns:
        return name
    carried = {column_key(header): header for header in reversed(data.steps.columns)}
    for role, header in data.metadata.get("reading", {}).get("columns", {}).items():
        if header and role in carried and (header == name or column_key(header) not in carried):
            carried[column_key(header)] = carried[role]
    return carried.get(column_key(name), carried.get(f"other_{column_key(name)}"))


def _column(data: Episodes, name: str) -> np.ndarray:
    if (carried := _carried_name(data, name)) is None:
        raise AifgymError(
            f"The data have no column {name}. Their other columns are "
            f"{listing(data.steps.columns, 20)}. If it has another header, pass "
            f"{option('columns', {name: Blank('HEADER')})}."
        )
    column = data.steps.columns[carried]
    return column if column.dtype.kind in "biufO" else column.astype(str).astype(object)


def blank_error(data: Episodes, name: str, blank: np.ndarray, user: str) -> AifgymError:
    """Return the error for the masked blanks of a column that `user` needs."""
    reading, counts = Reading(**data.metadata.get("reading", {})), data.sum_by_run(blank)
    if (counts == data.run_lengths * (counts > 0)).all() and not blank.all():
        subjects = listing(data.subjects[run] for run in np.flatnonzero(counts))
        return AifgymError(
            f"The column {name} is blank for subjects {subjects}, and {user} needs it. Fill it in, "
            f"or leave those subjects out with {reading.advise('keep', {name: ANYTHING})}."
        )
    problem = f"it is blank, and {user} needs it. Fill it in, or say what a blank stands for"
    recode = reading.advise("recode", {name: {"": Blank("VALUE")}})
    return step_error(data, name, int(blank.argmax()), f"{problem}, as in {recode}.")


def step_error(data: Episodes, name: str, step: int, problem: str) -> AifgymError:
    """Return the error for a carried column's value at one step."""
    columns = data.steps.columns
    place = {key: columns[key][step] for key in STRUCTURE if key in columns}
    place.setdefault("trial", data.step_in_run[step] + 1)
    where = ", ".join(f"{key} {value}" for key, value in place.items())
    subject = data.subjects[data.run_of_step[step]]
    return AifgymError(f"Subject {subject}, {where}, column {name}: {problem}")
