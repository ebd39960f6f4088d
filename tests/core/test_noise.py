import numpy as np
import pytest
from scipy import stats

import aifgym
from aifgym.noise import SlotNoise, Stream, make_normal, uniform_block


def test_a_seed_has_the_same_rows_alone_and_among_others():
    together = uniform_block(Stream.WORLD, range(5, 9), 3, 3)
    np.testing.assert_array_equal(together[2], uniform_block(Stream.WORLD, [7], 3, 3)[0])


def test_seeds_blocks_and_streams_are_unrelated():
    cases = [
        (Stream.WORLD, 0, 0),
        (Stream.WORLD, 1, 0),
        (Stream.WORLD, 0, 1),
        (Stream.AGENT, 0, 0),
        (Stream.WORLD, 2**128, 0),
    ]
    draws = [uniform_block(stream, [seed], block, 50).ravel() for stream, seed, block in cases]
    assert np.abs(np.corrcoef(draws) - np.eye(len(cases))).max() < 0.06


def test_normals_are_standard_and_independent():
    normals = uniform_block(Stream.WORLD, range(400), 0, 2).T.reshape(2, -1)
    make_normal(normals, 1.0)
    assert stats.kstest(normals.ravel(), "norm").pvalue > 0.01
    assert abs(np.corrcoef(normals**2)[0, 1]) < 0.02


def test_slots_advance_at_their_own_pace():
    noise, taken = SlotNoise(Stream.AGENT, range(2), 1), []
    for step in range(200):
        due = np.array([True, step % 2 == 0])
        taken += [noise.take(due)[1, 0]] * int(due[1])
    alone = np.concatenate([uniform_block(Stream.AGENT, [1], block, 1).ravel() for block in (0, 1)])
    np.testing.assert_array_equal(taken, alone[:100])


def test_the_stream_is_the_released_one():
    """Users publish seeds, so these values may never change."""
    assert uniform_block(Stream.WORLD, [0], 0, 2)[0, 0].tolist() == [
        0.6806793808937073,
        0.8815491199493408,
    ]
    assert uniform_block(Stream.AGENT, [7], 1, 1)[0, :2, 0].tolist() == [
        0.46679067611694336,
        0.4772936701774597,
    ]


@pytest.mark.parametrize(
    ("world", "agent", "settings", "returns"),
    [
        ("CounterfactualBandit-v0", "m4", {}, [151, 145, 156, 154]),
        (
            "Waypoints2D-v0",
            "pd",
            {"motor_noise": 0.1},
            [-313.8227, -852.6599, -759.4406, -327.6231],
        ),
        ("TMaze-v0", "random", {}, [0, -1, -2, -1]),
    ],
)
def test_a_seed_gives_the_released_episodes(world, agent, settings, returns):
    played = aifgym.rollout(world, agent, runs=2, episodes=2, seed=5, **settings)
    assert played.returns == pytest.approx(returns, abs=1e-3)
