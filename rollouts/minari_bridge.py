"""Episodes to and from Minari datasets."""

import json
import warnings
from typing import Any

import numpy as np

from aifgym.episode_file import jsonable
from aifgym.episodes import Episodes, Steps, starts_of
from aifgym.errors import AifgymError, import_extra
from aifgym.spaces import map_arrays
from aifgym.task import Task


def to_minari(episodes: Episodes, dataset_id: str, **about: Any) -> Any:
    """Write a local HDF5 dataset, such as "lab/bandit-v0". Keywords are Minari's, such as author.

    Infos, runs and metadata go with it. Beliefs and log-probabilities do not.
    """
    minari = import_extra("minari", "minari")
    steps = episodes.steps
    if not steps.scored.all() or steps.available is not None:
        raise AifgymError(
            "Minari cannot hold missed or forced trials, or unavailable arms. Use Episodes.save."
        )
    buffers = []
    for index, (first, length) in enumerate(
        zip(starts_of(episodes.lengths), episodes.lengths, strict=True)
    ):
        own = steps.take(
            np.s_[first : first + length], np.s_[first + index : first + index + length + 1]
        )
        ends = {"terminations": own.terminated, "truncations": own.truncated}
        buffers.append(
            minari.data_collector.EpisodeBuffer(
                observations=own.observations,
                actions=own.actions,
                rewards=own.rewards,
                infos=own.infos,
                **ends,
            )
        )
    spaces = {
        "observation_space": episodes.task.observation_space,
        "action_space": episodes.task.action_space,
    }
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "`.*` is set to None|env_spec is None", UserWarning)
            dataset = minari.create_dataset_from_buffers(
                dataset_id, buffers, data_format="hdf5", **spaces, **about
            )
    except ValueError as error:
        raise AifgymError(f"Minari cannot create {dataset_id}: {error}") from error
    ours = {
        "facts": episodes.task.facts,
        "subjects": episodes.subjects,
        "runs": episodes.runs,
        "restarts": episodes.restarts,
        "metadata": episodes.metadata,
    }
    dataset.storage.update_metadata({"aifgym": json.dumps(ours, default=jsonable)})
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

    def joined(name: str) -> Any:
        return map_arrays(lambda *parts: np.concatenate(parts), *(getattr(e, name) for e in found))

    def has_info(episode: Any, name: str) -> bool:
        value = (episode.infos or {}).get(name)
        return (
            isinstance(value, np.ndarray)
            and value.dtype.kind in "biuf"
            and value.shape[:1] == (len(episode) + 1,)
        )

    names = [name for name in found[0].infos or {} if all(has_info(e, name) for e in found)]
    rewards = joined("rewards").astype(float)
    steps = Steps(
        joined("observations"),
        joined("actions"),
        rewards,
        joined("terminations").astype(bool),
        joined("truncations").astype(bool),
        scored=np.ones(len(rewards), bool),
        infos={name: np.concatenate([e.infos[name] for e in found]) for name in names},
    )
    ids = np.array([episode.id for episode in found])
    owners = np.array(ours["runs"])[ids] if ours else ids * (not one_run)
    starts = np.diff(owners, prepend=-1) != 0
    subjects = [ours["subjects"][owner] if ours else owner for owner in owners[starts]]
    about = {name: ours[name] for name in ("restarts", "metadata") if ours}
    task = Task(dataset.observation_space, dataset.action_space, facts)
    return Episodes.from_steps(
        task, steps, list(map(len, found)), starts.cumsum() - 1, subjects, **about
    )
