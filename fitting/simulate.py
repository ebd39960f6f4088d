"""Simulated datasets from subjects' parameters."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit

from aifgym.agents import Model
from aifgym.agents.engine.playback import play_back
from aifgym.episodes import STRUCTURE, Episodes, last_steps, spans, starts_of
from aifgym.errors import AifgymError, whole_number
from aifgym.fitting.data.sources import read_data
from aifgym.fitting.data.summary import feedback_kind
from aifgym.fitting.estimates import subject_values
from aifgym.fitting.replay import replay_fitted
from aifgym.noise import Stream, checked_seed, generator
from aifgym.rollouts.loop import single_env
from aifgym.rollouts.rollout import rollout
from aifgym.task import Task

MAX_SIMULATED_STEPS = 50_000_000
logger = logging.getLogger("aifgym")


def simulate(
    fits: Any,
    data: Any = None,
    repeats: int = 1,
    *,
    model: Any = None,
    world: Any = None,
    seed: int = 0,
) -> Episodes:
    """Let each subject's parameters choose anew, on that subject's own outcomes.

    Missed and forced trials stay as they were. Runs go repeat after repeat, named "subject#repeat".

    Args:
        fits: a Fit, a table like fits.csv, or the original study's parameter file.
        data: the behaviour that was fitted. A Fit brings its own.
        model: which model; by default the one with the lowest summed BIC.
        world: an environment to draw from, where the data lack the unchosen arms' outcomes.
    """
    if data is None and not hasattr(fits, "models"):
        raise AifgymError("Give the data too: simulation uses each subject's own outcomes.")
    fitted = subject_values(fits, fits.data if data is None else read_data(data), model)
    check_repeats(fitted.data, repeats)
    if data is not None and np.isfinite(fitted.log_likelihood).any():
        replay_fitted(fitted)
    values = np.tile(fitted.values, (repeats, 1))
    return next(datasets(fitted.model, fitted.data, values, world, [checked_seed(seed)]))


def check_repeats(data: Episodes, repeats: int) -> None:
    steps = whole_number("repeats", repeats) * int(data.lengths.sum())
    whole_number("The number of trials to simulate", steps, most=MAX_SIMULATED_STEPS)


def require_source(data: Episodes, world: Any) -> None:
    if world is None and not (data.task.shows_arms and feedback_kind(data) == "full"):
        raise AifgymError(
            "These data do not say what other actions would have led to, such as the outcomes of "
            "unchosen arms. Give a world to draw from, with --world and --world-set (world=env)."
        )


def datasets(
    model: Model, data: Episodes, values: np.ndarray, world: Any, seeds: Iterable[int]
) -> Iterator[Episodes]:
    """One a seed. `values` has a row for each repeat of each subject, repeat after repeat."""
    require_source(data, world)
    env = None if world is None else _suited_world(single_env(world), data)
    for index, seed in enumerate(seeds):
        simulated = _dataset(model, data, values, env, seed)
        if index == 0 and data.restarts:
            _warn_if_shorter(simulated, data)
        yield simulated


def _dataset(model: Model, data: Episodes, values: np.ndarray, env: Any, seed: int) -> Episodes:
    repeat, source = np.divmod(np.arange(len(values)), len(data.subjects))
    random = generator(Stream.SIMULATION, seed)
    if env is None:
        simulated = _on_own_outcomes(model, data.select(source), values, random)
    else:
        simulated = _in_world(model, data, values, env, int(random.integers(2**62)))
    names = [f"{data.subjects[run]}#{n + 1}" for run, n in zip(source, repeat, strict=True)]
    about = model.describe(data.task, values) | {"seed": seed, "repeats": int(repeat[-1]) + 1}
    return replace(simulated, subjects=tuple(names), metadata=simulated.metadata | about)


def _on_own_outcomes(
    model: Model, copies: Episodes, values: np.ndarray, random: np.random.Generator
) -> Episodes:
    uniforms = random.random(len(copies.steps.scored))
    found = play_back(model.runtime(copies.task), copies, values, uniforms=uniforms)
    # Other columns, such as reaction times, belong to the real choices.
    structure = {key: column for key, column in copies.steps.columns.items() if key in STRUCTURE}
    chosen = {name: found[name] for name in ("actions", "rewards", "log_probs")}
    return copies.with_steps(**chosen, columns=structure, beliefs={})


def _in_world(model: Model, data: Episodes, values: np.ndarray, env: Any, seed: int) -> Episodes:
    loose = _allowing(values, model, Task.of(env))
    if data.restarts:
        played = _as_designed(loose, data, values, env, seed)
    else:
        played = _rolled_out(loose, values, env, int(np.median(np.bincount(data.runs))), seed)
    labels = {"arms": data.metadata["arms"]} if "arms" in data.metadata else {}
    return replace(played, restarts=data.restarts, metadata=played.metadata | labels)


def _as_designed(model: Model, data: Episodes, values: np.ndarray, env: Any, seed: int) -> Episodes:
    """A fresh learner for each of each subject's episodes, for as many trials as that had."""
    repeats = len(values) // len(data.subjects)
    wanted = np.tile(data.lengths, repeats)
    runs = np.arange(len(values)).repeat(np.tile(np.bincount(data.runs), repeats))
    longest = int(wanted.max())
    whole_number("Episodes times the longest", len(runs) * longest, most=MAX_SIMULATED_STEPS)
    played = _rolled_out(model, values[runs], TimeLimit(env, longest), 1, seed)
    lengths = np.minimum(played.lengths, wanted)
    steps = played.steps.take(
        spans(starts_of(played.lengths), lengths), spans(starts_of(played.lengths + 1), lengths + 1)
    )
    steps = replace(steps, truncated=last_steps(lengths) & ~steps.terminated)
    return Episodes.from_steps(played.task, steps, lengths, runs, metadata=played.metadata)


def _rolled_out(model: Model, values: np.ndarray, env: Any, episodes: int, seed: int) -> Episodes:
    swept = dict(zip(model.agent.declared_parameters(), values.T, strict=True))
    return rollout(env, model, len(values), episodes, seed, steps=True, details=False, **swept)


def _allowing(values: np.ndarray, model: Model, task: Task) -> Model:
    """The values come from a fit, so they stand, whatever was fixed or bounded in it."""
    loose = Model(model.name, model.agent, options=model.options)
    bounds = {
        name: (min(parameter.low, column.min()), max(parameter.high, column.max()))
        for (name, parameter), column in zip(loose.parameters(task).items(), values.T, strict=True)
    }
    return loose.changed(bounds=bounds)


def _suited_world(env: Any, data: Episodes) -> Any:
    if Task.of(env).action_space != data.task.action_space:
        raise AifgymError(
            f"The world has the actions {env.action_space}, but the data have "
            f"{data.task.action_space}."
        )
    _compare_rewards(Task.of(env), data)
    return env


def _warn_if_shorter(simulated: Episodes, data: Episodes) -> None:
    if (simulated.lengths.reshape(-1, len(data)) < data.lengths).any():
        logger.warning(
            f"The world's episodes end after {simulated.lengths.max()} steps, and the data's after "
            f"up to {data.lengths.max()}, so fewer trials are simulated."
        )


def _compare_rewards(world: Task, data: Episodes) -> None:
    if not data.task.shows_arms or "feedback" not in world.facts:
        return
    if (kind := feedback_kind(data)) not in ("mixed", world.facts["feedback"]):
        raise AifgymError(
            f"The data have {kind} feedback, but the world has not. "
            f"Add --world-set feedback={kind}."
        )
    theirs, ours = (task.facts.get("reward_scale", 1.0) for task in (world, data.task))
    if not 0.1 < theirs / ours < 10:
        raise AifgymError(
            f"The data's rewards reach about {ours:g}, but the world's {theirs:g}, so the fitted "
            "parameters would mean something else there. Rescale the data, or use another world."
        )
    if theirs != ours:
        logger.warning(f"The data's rewards reach about {ours:g}, but the world's {theirs:g}.")
