"""Simulated datasets from subjects' parameters."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from aifgym.agents import Model
from aifgym.episodes import Episodes
from aifgym.errors import AifgymError, whole_number
from aifgym.fitting.reading.parameters import subject_values
from aifgym.fitting.reading.sources import read_data
from aifgym.fitting.summary import feedback_kind
from aifgym.fitting.walking import walk
from aifgym.noise import Stream, checked_seed, generator
from aifgym.rollouts.loop import single_env
from aifgym.rollouts.running import rollout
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
    chosen, data, values = subject_values(
        fits, fits.data if data is None else read_data(data), model
    )
    check_repeats(data, repeats)
    return simulate_values(chosen, data, np.tile(values, (repeats, 1)), world, checked_seed(seed))


def check_repeats(data: Episodes, repeats: int) -> None:
    steps = whole_number("repeats", repeats) * int(data.lengths.sum())
    whole_number("The number of trials to simulate", steps, most=MAX_SIMULATED_STEPS)


def can_simulate_alone(data: Episodes) -> bool:
    return data.task.shows_arms and feedback_kind(data) == "full"


def require_source(data: Episodes, world: Any) -> None:
    if world is None and not can_simulate_alone(data):
        raise AifgymError(
            "These data do not say what other actions would have led to, such as the outcomes of "
            "unchosen arms. Give a world to draw from, with --world and --world-set (world=env)."
        )


def simulate_values(
    model: Model, data: Episodes, values: np.ndarray, world: Any, seed: int
) -> Episodes:
    """`values` has a row for each repeat of each subject, repeat after repeat."""
    require_source(data, world)
    repeat, source = np.divmod(np.arange(len(values)), len(data.subjects))
    random = generator(Stream.SIMULATION, seed)
    if world is None:
        copies = data.select(source)
        found = walk(
            model.runtime(data.task),
            copies,
            values,
            uniforms=random.random(len(copies.steps.scored)),
        )
        # Other columns, such as reaction times, belong to the real choices.
        structure = {
            k: c for k, c in copies.steps.columns.items() if k in ("block", "context", "trial")
        }
        simulated = copies.with_steps(
            actions=found["actions"],
            rewards=found["rewards"],
            log_probs=found["log_probs"],
            columns=structure,
            beliefs={},
        )
    else:
        simulated = _in_world(model, data, values, single_env(world), int(random.integers(2**62)))
    names = tuple(
        f"{data.subjects[run]}#{number + 1}" for run, number in zip(source, repeat, strict=True)
    )
    about = (
        simulated.metadata
        | model.describe(data.task, values)
        | {"seed": seed, "repeats": int(repeat[-1]) + 1}
    )
    return replace(simulated, subjects=names, metadata=about)


def _in_world(model: Model, data: Episodes, values: np.ndarray, env: Any, seed: int) -> Episodes:
    """Every run has as many of the world's episodes as the typical subject had."""
    if Task.of(env).action_space != data.task.action_space:
        raise AifgymError(
            f"The world has the actions {env.action_space}, but the data have "
            f"{data.task.action_space}."
        )
    _compare_rewards(Task.of(env), data)
    names = list(model.agent.declared_parameters())
    # The values come from a fit, whatever was fixed or bounded in it.
    loose = Model(model.name, model.agent, options=model.options)
    reach = {
        n: (min(p.low, v.min()), max(p.high, v.max()))
        for (n, p), v in zip(loose.parameters(Task.of(env)).items(), values.T, strict=True)
    }
    episodes = int(np.median(np.bincount(data.runs)))
    played = rollout(
        env,
        loose.changed(bounds=reach),
        len(values),
        episodes,
        seed,
        True,
        False,
        **dict(zip(names, values.T, strict=True)),
    )
    labels = {"arms": data.metadata["arms"]} if "arms" in data.metadata else {}
    return replace(played, restarts=data.restarts, metadata=played.metadata | labels)


def _compare_rewards(world: Task, data: Episodes) -> None:
    if not data.task.shows_arms or "feedback" not in world.facts:
        return
    if (kind := feedback_kind(data)) not in ("mixed", world.facts["feedback"]):
        raise AifgymError(
            f"The data have {kind} feedback, but the world has not. Add --world-set "
            f"feedback={kind}."
        )
    theirs, ours = (task.facts.get("reward_scale", 1.0) for task in (world, data.task))
    if not 0.1 < theirs / ours < 10:
        raise AifgymError(
            f"The data's rewards reach about {ours:g}, but the world's {theirs:g}, so the fitted "
            "parameters would mean something else there. Rescale the data, or use another world."
        )
    if theirs != ours:
        logger.warning(f"The data's rewards reach about {ours:g}, but the world's {theirs:g}.")
