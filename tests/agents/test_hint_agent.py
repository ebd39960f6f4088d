"""The hint agent, and generative models whose entries are parameters."""

import gymnasium as gym
import jax
import numpy as np
import pytest

import aifgym
from aifgym import AifgymError, plots
from aifgym.agents import DiscreteAgent, GenerativeModel, Parameter, policy_table, tmaze_model
from aifgym.agents.discrete.selection import updated_precision

TASK, MAZE = "aifgym/HintTask-v0", "aifgym/TMaze-v0"


def test_the_tutorials_update_of_precision():
    G = np.array([12.505, 9.51, 12.5034, 12.505, 12.505])
    F = np.array([17.0207, 1.7321, 1.7321, 17.0387, 17.0387])
    with jax.enable_x64(True):
        assert updated_precision(0.0, G, F, 1.0) == pytest.approx(1.241122253321415, abs=1e-12)


def test_a_first_trial_agrees_with_spm():
    agent = aifgym.make_agent("hint", gym.make(TASK), risk_seeking=3, action_precision=4)
    agent.reset([0, 0, 0])
    first = np.exp([agent.log_prob(action) for action in range(4)])
    np.testing.assert_allclose(first, [0.000574225, 0.863869, 0.0677784, 0.0677784], rtol=1e-5)
    table = policy_table(agent)
    assert table.loc["left, start", "utility"] == pytest.approx((3 - 1) / 2)
    assert table.loc["hint, right", "state_gain"] > np.log(2)
    agent.observe(1, [1, 0, 1], 0.0, False, False)
    assert np.exp(agent.log_prob(3)) == pytest.approx(0.000137847, rel=1e-4)


def test_after_one_win_it_asks_for_the_hint_as_often_as_the_manual_says():
    agent = aifgym.make_agent("hint", gym.make(TASK), risk_seeking=4, action_precision=4)
    agent.reset([0, 0, 0])
    agent.observe(1, [1, 0, 1], 0.0, False, False)
    agent.observe(2, [0, 2, 2], 2.0, True, False)
    agent.reset([0, 0, 0])
    assert np.exp(agent.log_prob(1)) == pytest.approx(0.17, abs=0.005)


def test_the_reference_trials(reference):
    for case in reference("hint_task.json")["exact"]:
        agent = aifgym.make_agent("hint", gym.make(TASK), **case["parameters"])
        for index, move in enumerate(case["moves"]):
            if index % 2 == 0:
                agent.reset([0, 0, 0])
            assert agent.log_prob(move["action"]) == pytest.approx(move["log_prob"], abs=1e-9)
            wins = move["observation"][1] == 2
            agent.observe(move["action"], move["observation"], 2 * wins, index % 2, False)


def test_an_action_that_no_policy_allows_names_its_row(tmp_path):
    agent = aifgym.make_agent("hint", gym.make(TASK))
    agent.reset([0, 0, 0])
    agent.observe(1, [1, 0, 1], 0.0, False, False)
    with pytest.raises(AifgymError, match=r"No policy allows the action 0 \(start\) after 1"):
        agent.observe(0, [0, 0, 0], 0.0, True, False)
    recorder = aifgym.record(gym.make(TASK))
    for moves in [(1, 2), (3, 0), (2, 3), (0, 0)]:
        recorder.reset()
        [recorder.step(move) for move in moves]
    for verb in (aifgym.replay, aifgym.fit):
        with pytest.raises(AifgymError, match=r"Row 6 .* move 2 of episode 3\. No policy allows"):
            verb("hint", recorder.episodes())
    table = aifgym.fitting.trial_table(recorder.episodes()).astype({"action": object})
    table[::-1].to_csv(file := tmp_path / "moves.csv", index=False)
    with pytest.raises(AifgymError, match=r"Row 4 of the table .* move 2 of episode 3\. No policy"):
        aifgym.replay("hint", file, world=TASK)
    table.loc[2, "action"] = None
    with pytest.raises(AifgymError, match=r"move 1 of episode 2\. It has no action"):
        aifgym.replay("hint", aifgym.read_data(table, world=TASK))


@pytest.mark.parametrize(("world", "name"), [(MAZE, "discrete"), (TASK, "hint")])
def test_a_built_in_model_refuses_a_world_whose_rewards_are_changed(world, name):
    flipped = gym.wrappers.TransformReward(gym.make(world), lambda reward: 1 - reward)
    with pytest.raises(AifgymError, match="Remove the wrapper"):
        aifgym.rollout(flipped, name)


def test_the_default_maze_model_refuses_permuted_actions():
    env = gym.make(MAZE)
    permuted = gym.wrappers.TransformAction(env, lambda action: 3 - action, env.action_space)
    with pytest.raises(AifgymError, match="Remove the wrapper"):
        aifgym.rollout(permuted, "discrete")


def test_a_habit_grows_by_the_policy_that_was_followed():
    model = tmaze_model()
    model.e = [1.0, 3.0, 2.0]
    options = {"policies": [[3, 1], [3, 2], [1, 1]], "clock": True, "precision": 0}
    agent = aifgym.make_agent("discrete", gym.make(MAZE), model=model, learning_rate=2, **options)
    agent.reset([0, 0, 0])
    agent.observe(3, [3, 0, 1], 0.0, False, False)
    assert np.exp(agent.log_prob(1)) == pytest.approx(1 / 4)
    agent.observe(1, [1, 1, 0], 1.0, True, False)
    agent.reset([0, 0, 0])
    np.testing.assert_allclose(agent.beliefs["policy_posterior"], np.array([3, 3, 2]) / 8)


class Doubter(DiscreteAgent):
    parameters = {"trust": Parameter(0.9, 0.5, 1.5)}

    def generative_model(self, p):
        model = tmaze_model()
        hint = jax.numpy.array([[p.trust, 1 - p.trust], [1 - p.trust, p.trust]])
        model.A[2] = jax.numpy.asarray(model.A[2]).at[1:, 3].set(hint)
        return model


def test_an_entry_of_A_may_be_a_parameter():
    episodes = aifgym.rollout(MAZE, Doubter, episodes=30, precision=4, trust=0.75)
    known = aifgym.replay("discrete", episodes, model=tmaze_model(cue_validity=0.75), precision=4)
    np.testing.assert_allclose(episodes.steps.log_probs, known.log_probs, atol=1e-12)


def test_parameters_that_spoil_an_array_name_it():
    with pytest.raises(
        AifgymError, match=r"A\[2\] \(hint\)\[1=left, 3=cue, 1=right pays\] is -0.2"
    ):
        aifgym.make_agent(Doubter, gym.make(MAZE), trust=1.2).reset([0, 0, 0])


def test_every_use_sees_the_model_as_it_is_now():
    model = GenerativeModel(A=[np.eye(2)], B=[np.eye(2)])
    assert model.evaluate([0.5, 0.5], [[0]]).state_gain == pytest.approx([np.log(2)])
    model.A[0][:] = 0.5
    assert model.evaluate([0.5, 0.5], [[0]]).state_gain == pytest.approx([0])
    model.a[0] = np.array([[3.0, 1], [1, 3]])
    np.testing.assert_allclose(model.infer([0]), [0.75, 0.25])
    model.B[0][0, 0] = 2
    env = GenerativeModel(A=[np.eye(2)], B=[np.eye(2)]).as_env(1)
    uses = (model.infer, model.as_env, lambda _: aifgym.make_agent("discrete", env, model=model))
    for use in uses:
        with pytest.raises(AifgymError, match=r"B\[0\]\[:, 0, 0\] sums to 2"):
            use(1)


def test_the_figure_shows_each_trial_to_its_last_observation(tmp_path):
    episodes = aifgym.rollout(MAZE, "discrete", episodes=4)
    episodes.save(tmp_path / "maze.npz")
    figure = plots.plot_discrete(aifgym.load_episodes(tmp_path / "maze.npz"), trials=[1, 3])
    axes = {one.get_title(): one for one in figure.axes}
    seen = episodes.steps.observations.reshape(4, 3, 3)[[1, 3]].reshape(6, 3)
    assert (axes["Belief in location"].images[0].get_array().argmax(0) == seen[:, 0]).all()
    belief = axes["Belief in context"].images[0].get_array()
    hinted, won = seen[1, 2] - 1, seen[2, 1] == 1
    odds = 19 * (4 if won else 1 / 4)
    assert belief[hinted, :3].tolist() == pytest.approx([0.5, 0.95, odds / (1 + odds)])
    truth = episodes.steps.infos["context"].reshape(4, 3)[[1, 3]].ravel()
    assert (axes["Belief in context"].lines[0].get_ydata() == truth).all()
