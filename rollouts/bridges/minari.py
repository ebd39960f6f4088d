"""Episodes to and from Minari datasets."""

import json
import warnings
from typing import Any

import numpy as np

from aifgym.episode_file import jsonable
from aifgym.episodes import Episodes, Steps
from aifgym.errors import AifgymError, import_extra
from aifgym.spaces import map_arrays
from aifgym.task import Task


def to_minari(episodes: Episodes, dataset_id: str, **about: Any) -> Any:
    """Write a local HDF5 dataset, such as "lab/bandit-v0". Keywords are Minari's, such as author.

    Infos, runs and metadata go with it. Beliefs and log-probabilities do not.
    """
    minari, task = import_extra("minari", "minari"), episodes.task
    if not episodes.steps.scored.all() or episodes.steps.available is not None:
        raise AifgymError(
            "Minari cannot hold missed or forced trials, or unavailable arms. Use Episodes.save."
        )
    buffers = [_buffer(minari, steps) for steps in episodes.each_episode()]
    spaces = {"observation_space": task.observation_space, "action_space": task.action_space}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "`.*` is set to None|env_spec is None", UserWarning)
            dataset = minari.create_dataset_from_buffers(
                dataset_id, buffers, data_format="hdf5", **spaces, **about
            )
    except ValueError as error:
        raise AifgymError(f"Minari cannot create {dataset_id}: {error}") from error
    ours = {name: getattr(episodes, name) for name in ("subjects", "runs", "restarts", "metadata")}
    text = json.dumps(ours | {"facts": task.facts}, default=jsonable)
    dataset.storage.update_metadata({"aifgym": text})
    return dataset


def from_minari(dataset: Any, world: Any = None, one_run: bool = False) -> Episodes:
    """Read a Minari dataset, or a local one by its id.

    In a dataset that we did not write, each episode is a run unless `one_run`, and `world`, the
    environment that it came from, tells agents such things as the mass.
    """
    minari = import_extra("minari", "minari")
    try:
        dataset = minari.load_dataset(dataset) if isinstance(dataset, str) else dataset
    except FileNotFoundError as error:
        raise AifgymError(f"Minari has no such local dataset: {error}") from error
    found = list(dataset.iterate_episodes())
    if not found:
        raise AifgymError("The Minari dataset has no episodes.")
    ours = json.loads(dataset.storage.metadata.get("aifgym", "{}"))
    facts = ours.get("facts", {}) if world is None else Task.of(world).facts
    ids = np.array([episode.id for episode in found])
    owners = np.array(ours["runs"])[ids] if ours else ids * (not one_run)
    starts = np.diff(owners, prepend=-1) != 0
    subjects = [ours["subjects"][owner] if ours else owner for owner in owners[starts]]
    about = {name: ours[name] for name in ("restarts", "metadata") if ours}
    task = Task(dataset.observation_space, dataset.action_space, facts)
    lengths, runs = list(map(len, found)), starts.cumsum() - 1
    return Episodes.from_steps(task, _steps(found), lengths, runs, subjects, **about)


def _buffer(minari: Any, steps: Steps) -> Any:
    return minari.data_collector.EpisodeBuffer(
        observations=steps.observations,
        actions=steps.actions,
        rewards=steps.rewards,
        terminations=steps.terminated,
        truncations=steps.truncated,
        infos=steps.infos,
    )


def _steps(found: list[Any]) -> Steps:
    def joined(name: str) -> Any:
        return map_arrays(lambda *parts: np.concatenate(parts), *(getattr(e, name) for e in found))

    names = [name for name in found[0].infos or {} if all(_has_info(e, name) for e in found)]
    return Steps(
        joined("observations"),
        joined("actions"),
        joined("rewards").astype(float),
        joined("terminations").astype(bool),
        joined("truncations").astype(bool),
        scored=np.ones(sum(map(len, found)), bool),
        infos={name: np.concatenate([e.infos[name] for e in found]) for name in names},
    )


def _has_info(episode: Any, name: str) -> bool:
    value: Any = (episode.infos or {}).get(name)
    numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    return numeric and value.shape[:1] == (len(episode) + 1,)
