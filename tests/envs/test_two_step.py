import gymnasium as gym
import numpy as np
import pytest

from aifgym import AifgymError

NAME = "aifgym/TwoStep-v0"


def test_transitions_outcomes_and_drift_have_their_stated_chances():
    env, random = gym.make_vec(NAME, 500), np.random.default_rng(0)
    env.reset(seed=0)
    actions = random.integers(2, size=(400, 500))
    observations, rewards, ended, _, infos = zip(*map(env.step, actions), strict=True)
    states, shown = (np.array([o[key] for o in observations]) for key in ("state", "shown"))
    rewards, chances = np.array(rewards), np.array([info["probabilities"] for info in infos])
    assert np.flatnonzero(np.any(ended, axis=1)).tolist() == [399]
    assert not (states[1::2].any() or rewards[::2].any() or shown[::2].any())
    assert (states[::2] == actions[::2] + 1).mean() == pytest.approx(0.7, abs=0.005)

    assert (chances[::2] == chances[1::2]).all() and 0.25 <= chances.min() < chances.max() <= 0.75
    options = 2 * (states[::2] - 1) + actions[1::2]
    own = np.take_along_axis(chances[1::2], options[..., None], 2).ravel()
    np.testing.assert_allclose(np.polyfit(own, rewards[1::2].ravel(), 1), [1, 0], atol=0.03)
    far_from_limits = abs(chances[:-2:2] - 0.5) < 0.15
    assert np.diff(chances[::2], axis=0)[far_from_limits].std() == pytest.approx(0.025, rel=0.01)


@pytest.mark.parametrize(
    "options", [{"trials": 0}, {"limits": [0.8, 0.2]}, {"limits": 1}, {"common_probability": 2}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(AifgymError):
        gym.make(NAME, **options)
