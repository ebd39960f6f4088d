"""Episodes stay whole through whatever users do to a Minari dataset."""

import json

import gymnasium as gym
import numpy as np
import pytest

import aifgym
from aifgym import AifgymError
from aifgym.episodes import Episodes, Steps
from aifgym.rollouts import from_minari, to_minari
from aifgym.task import Task

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def played(seed=0):
    env = gym.make("aifgym/CounterfactualBandit-v0", blocks=[12])
    return aifgym.rollout(env, "m1", runs=2, episodes=3, seed=seed, alpha=[0.1, 0.2 + seed / 10])


def test_images_come_back_unchanged(minari):
    images = np.random.default_rng(0).integers(0, 256, (3, 40, 40, 3), np.uint8)
    task = Task(gym.spaces.Box(0, 255, (40, 40, 3), np.uint8), gym.spaces.Discrete(2))
    flags = np.array([False, True])
    steps = Steps(images, np.zeros(2, int), np.zeros(2), flags, flags, np.ones(2, bool))
    to_minari(Episodes.from_steps(task, steps, [2], [0]), "images-v0")
    np.testing.assert_array_equal(from_minari("images-v0").steps.observations, images)


def test_a_failed_export_leaves_the_store_as_it_was(minari):
    to_minari(episodes := played(), "good-v0")
    for name, about in [("no version", {}), ("bare", {}), ("good-v0", {}), ("x-v0", {"autor": 1})]:
        with pytest.raises(AifgymError):
            to_minari(episodes, name, **about)
    assert list(minari.list_local_datasets()) == ["good-v0"] and len(from_minari("good-v0")) == 6


def test_a_split_dataset_keeps_its_runs_and_their_order(minari):
    dataset = to_minari(before := played(), "whole-v0")
    shuffled = from_minari(minari.split_dataset(dataset, [6], seed=1)[0])
    np.testing.assert_array_equal(shuffled.steps.actions, before.steps.actions)
    assert shuffled.runs.tolist() == before.runs.tolist()
    second = from_minari(dataset.filter_episodes(lambda episode: episode.id >= 3))
    assert (second.subjects, second.parameters["alpha"]) == (("1",), 0.2)


def test_combined_and_appended_datasets_keep_their_runs(minari):
    first, second = to_minari(played(), "first-v0"), to_minari(played(3), "second-v0")
    both = from_minari(minari.combine_datasets([first, second, first], "all-v0"))
    assert both.runs.tolist() == np.arange(6).repeat(3).tolist() and len(set(both.subjects)) == 6
    assert both.parameters["alpha"] == [0.1, 0.2, 0.1, 0.5, 0.1, 0.2] and both.task == played().task
    steps = played().episode(0)
    parts = steps.observations, steps.actions, steps.rewards, steps.terminated, steps.truncated
    names = ("observations", "actions", "rewards", "terminations", "truncations")
    added = minari.data_collector.EpisodeBuffer(**dict(zip(names, parts, strict=True)))
    first.update_dataset_from_buffer([added])
    assert from_minari("first-v0").runs.tolist() == [0, 0, 0, 1, 1, 1, 2]


def test_a_dataset_that_describes_its_runs_as_a_whole_still_opens(minari, monkeypatch):
    before, buffer = played(), minari.data_collector.EpisodeBuffer
    with monkeypatch.context() as patch:
        patch.setattr(minari.data_collector, "EpisodeBuffer", lambda options, **x: buffer(**x))
        dataset = to_minari(before, "earlier-v0")
    whole = {"subjects": ["a", "b"], "runs": before.runs.tolist(), "restarts": True}
    whole |= {"metadata": {"parameters": before.parameters}, "facts": before.task.facts}
    dataset.storage.update_metadata({"aifgym": json.dumps(whole)})
    after = from_minari("earlier-v0")
    assert (after.subjects, after.restarts, after.task) == (("a", "b"), True, before.task)
    assert after.parameters == before.parameters and after.runs.tolist() == before.runs.tolist()
