"""Episodes to and from Minari datasets."""

import json
import shutil
import uuid
import warnings
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from aifgym.episode_file import jsonable
from aifgym.episodes import Episodes, Steps
from aifgym.errors import AifgymError, import_extra
from aifgym.metadata import Metadata
from aifgym.rollouts.record import describe_runs
from aifgym.spaces import map_arrays
from aifgym.task import Task

if TYPE_CHECKING:
    from minari import MinariDataset

Origin = dict[str, Any]
"""Where an episode came from: its `run`, its place in that, and what is known of the run."""


def to_minari(episodes: Episodes, dataset_id: str, **about: object) -> "MinariDataset":
    """Write a local HDF5 dataset, such as "lab/bandit-v0". Keywords are Minari's, such as author.

    Infos, runs and metadata go with it. Beliefs and log-probabilities do not.
    """
    minari, task = import_extra("minari", "minari"), episodes.task
    if not episodes.steps.scored.all() or episodes.steps.available is not None:
        raise AifgymError(
            "Minari cannot hold missed or forced trials, or unavailable arms. Use Episodes.save."
        )
    folder = _folder_for(minari, dataset_id)
    pairs = zip(episodes.each_episode(), _origins_in(episodes), strict=True)
    buffers = [_buffer(minari, steps, origin) for steps, origin in pairs]
    keywords = {"observation_space": task.observation_space, "action_space": task.action_space}
    keywords |= {"data_format": "hdf5", "jpeg_encoding": False}
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "`.*` is set to None|env_spec is None", UserWarning)
            return minari.create_dataset_from_buffers(dataset_id, buffers, **keywords | about)
    except BaseException as error:
        # Minari cannot list any dataset while one is half written.
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, ValueError | TypeError):
            raise AifgymError(f"Minari cannot create {dataset_id}: {error}") from error
        raise


def from_minari(
    dataset: "str | MinariDataset", world: gym.Env | None = None, one_run: bool = False
) -> Episodes:
    """Read a Minari dataset, or a local one by its id.

    Episodes that we wrote keep their runs and their order, however the dataset was split, added to
    or combined. Each other episode is a run, or they are all `one_run`. `world`, the environment
    that they came from, tells agents such things as the mass.
    """
    minari = import_extra("minari", "minari")
    try:
        loaded = minari.load_dataset(dataset) if isinstance(dataset, str) else dataset
    except (FileNotFoundError, ValueError) as error:
        raise AifgymError(f"Minari has no such local dataset: {error}") from error
    found = list(loaded.iterate_episodes())
    if not found:
        raise AifgymError("The Minari dataset has no episodes.")
    origins = _origins_of(loaded.storage, [int(episode.id) for episode in found], one_run)
    firsts = {origin["run"]: origin for origin in origins}
    index_of = {run: index for index, run in enumerate(sorted(firsts))}
    order = sorted(range(len(found)), key=lambda i: (origins[i]["run"], origins[i]["place"]))
    found, runs = [found[i] for i in order], [index_of[origins[i]["run"]] for i in order]
    of_runs = [firsts[run] for run in index_of]
    facts = _agreed(of_runs, "facts", {}) if world is None else Task.of(world).facts
    task = Task(loaded.observation_space, loaded.action_space, facts)
    episodes = Episodes.from_steps(
        task, _steps(found), list(map(len, found)), runs, _names(of_runs)
    )
    metadata = describe_runs([origin.get("metadata", {}) for origin in of_runs])
    return replace(episodes, restarts=_agreed(of_runs, "restarts", False), metadata=metadata)


def _folder_for(minari: Any, dataset_id: str) -> Any:
    """Minari makes a dataset's folder before it checks the id."""
    try:
        *_, version = minari.dataset.minari_dataset.parse_dataset_id(dataset_id)
    except (ValueError, TypeError):
        version = None
    if version is None:
        raise AifgymError(f"{dataset_id!r} is no Minari id. Write one such as 'lab/bandit-v0'.")
    if (folder := minari.storage.get_dataset_path(dataset_id)).exists():
        raise AifgymError(f"Minari already has {dataset_id}. Choose another name or version.")
    return folder


def _origins_in(episodes: Episodes) -> list[Origin]:
    shared = {"recording": uuid.uuid4().hex, "restarts": episodes.restarts}
    shared |= {"facts": episodes.task.facts}
    return [
        shared | _of_run(run, place, episodes.subjects, episodes.metadata)
        for place, run in enumerate(episodes.runs.tolist())
    ]


def _of_run(run: int, place: int, subjects: Any, metadata: Metadata) -> Origin:
    swept = {n: x[run] for n, x in metadata.get("parameters", {}).items() if type(x) is list}
    own = metadata | ({"parameters": metadata["parameters"] | swept} if swept else {})
    return {"run": run, "place": place, "subject": subjects[run], "metadata": own}


def _origins_of(storage: Any, ids: list[int], one_run: bool) -> list[Origin]:
    """Each `run` becomes a key that sorts as the runs stand in the storage."""
    # Version 0.2.0 described the runs once, for the whole dataset.
    whole = json.loads(storage.metadata.get("aifgym", "{}"))
    origins: dict[int, Origin] = {}
    recordings: dict[tuple, int] = {}
    copies: Counter[tuple] = Counter()
    for id_, stored in zip(sorted(ids), storage.get_episode_metadata(sorted(ids)), strict=True):
        if text := (stored.get("options") or {}).get("aifgym"):
            origin = json.loads(text)
        elif id_ < len(whole.get("runs", ())):
            origin = whole | _of_run(whole["runs"][id_], id_, whole["subjects"], whole["metadata"])
        else:
            run = 0 if one_run else id_
            origin = {"recording": "other", "run": run, "place": id_, "subject": run}
        # A recording that was combined with itself is there twice.
        copies[episode := (origin.get("recording"), origin["place"])] += 1
        recording = recordings.setdefault((episode[0], copies[episode]), len(recordings))
        origins[id_] = origin | {"run": (recording, origin["run"])}
    return [origins[id_] for id_ in ids]


def _agreed(origins: list[Origin], key: str, default: Any) -> Any:
    first, *others = [origin[key] for origin in origins if key in origin] or [default]
    if any(other != first for other in others):
        raise AifgymError(
            f"The dataset combines recordings whose {key} differ, so no one agent suits them all. "
            "Read its parts one at a time."
        )
    return first


def _names(origins: list[Origin]) -> list[str]:
    names = [str(origin["subject"]) for origin in origins]
    if len(set(names)) == len(names):
        return names
    return [f"{origin['run'][0] + 1}/{origin['subject']}" for origin in origins]


def _buffer(minari: Any, steps: Steps, origin: Origin) -> Any:
    return minari.data_collector.EpisodeBuffer(
        # Of an episode's metadata, only these are copied when datasets are combined.
        options={"aifgym": json.dumps(origin, default=jsonable)},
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
