import gymnasium as gym
import numpy as np
import pytest

from aifgym import AifgymError


def test_two_steps_by_hand():
    env = gym.make("aifgym/PointMass1D-v0", observation_noise=0, friction_changes=1)
    assert env.reset()[0].tolist() == [0, 0, 10]
    observation, reward, *_, info = env.step([3.0])  # clipped to a force of 20
    assert observation == pytest.approx([0.002, 0.2, 10])
    assert (reward, info["friction"]) == (pytest.approx(-0.01 * (9.998**2 + 0.4)), 0.5)
    velocity = 0.2 + 0.01 * (-10 - 5 * 0.2 - 0.1 * 0.002)
    assert env.step([-0.5])[0] == pytest.approx([0.002 + 0.01 * velocity, velocity, 10])


def test_friction_waypoints_noise_and_time_limit():
    env = gym.make("aifgym/Waypoints2D-v0")
    first = env.reset(seed=0)[0]
    observations, _, _, truncated, infos = zip(
        *(env.step(np.zeros(2)) for _ in range(1500)), strict=True
    )
    targets = np.array([first, *observations])[:, 4:]
    assert [info["friction"] for info in infos] == [0.5] * 500 + [5.0] * 1000
    assert (np.flatnonzero(np.diff(targets[:, 0])) + 1).tolist() == list(range(250, 1501, 250))
    assert np.abs(targets).max() < 10 and np.flatnonzero(truncated).tolist() == [1499]
    assert np.std(np.array(observations)[:, :4], axis=0) == pytest.approx(0.02, rel=0.06)


@pytest.mark.parametrize("action", [[np.nan], [0.0, 0.0], 0.5, ["a"]])
def test_a_bad_action_is_refused(action):
    for env, given in (
        (gym.make("aifgym/PointMass1D-v0").unwrapped, action),
        (gym.make_vec("aifgym/PointMass1D-v0", 1), [action]),
    ):
        env.reset()
        with pytest.raises(AifgymError, match=r"NaN|shape"):
            env.step(given)


@pytest.mark.parametrize(
    "options",
    [
        {"mass": 0},
        {"dt": -1},
        {"dt": 1},
        {"observation_noise": -1},
        {"target": [1, 2]},
        {"friction": [1, 2, 3]},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(AifgymError, match=next(iter(options))):
        gym.make("aifgym/PointMass1D-v0", **options)


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_record_video(tmp_path):
    pytest.importorskip("moviepy")
    env = gym.make("aifgym/PointMass2D-v0", render_mode="rgb_array")
    with gym.wrappers.RecordVideo(env, str(tmp_path / "video")) as filmed:
        filmed.reset(seed=0)
        for _ in range(20):
            filmed.step(np.ones(2))
    assert next((tmp_path / "video").glob("*.mp4")).stat().st_size > 1000
