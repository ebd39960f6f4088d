import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

import aifgym
from aifgym import AifgymError
from aifgym.rollouts.tournament import protocol, resuming

BANDIT = "aifgym/CounterfactualBandit-v0"


class Always:
    learns_across_episodes = False

    def __init__(self, arm):
        self.arm = arm

    def reset(self, observation):
        pass

    def act(self):
        return self.arm

    def observe(self, *transition):
        pass


def test_statistics_by_hand_and_a_failure_is_kept_apart():
    env = gym.make(BANDIT, probabilities=[[0.8, 0.6]], blocks=[10])
    standings = aifgym.benchmark(
        env, {"good": Always(0), "bad": Always(1), "broken": Always(7)}, seeds=8, episodes=1
    )
    assert "Invalid action 7" in standings.failures["broken"]
    good, bad = standings.scores["return"].to_numpy().reshape(2, 8)
    np.testing.assert_array_equal(good, aifgym.rollout(env, Always(0), runs=8).returns)
    row = standings.summary().set_index("agent").loc["good"]
    assert row["iqm (higher is better)"] == np.sort(good)[2:6].mean()
    assert row["low"] < row["iqm (higher is better)"] < row["high"]
    assert row["regret (lower is better)"] == pytest.approx(8 - good.mean())
    assert standings.improvement().iloc[0, 3] == (np.sign(good[:, None] - bad).mean() + 1) / 2


def test_training_tuning_and_evaluation_never_share_a_seed():
    class Spy(gym.Wrapper):
        seeds = []

        def reset(self, seed=None, options=None):
            self.seeds += [] if seed is None else [seed]
            return super().reset(seed=seed)

    env = Spy(gym.make("aifgym/TMaze-v0"))
    tune = {"q-learning": {"alpha": [0.0, 0.1], "epsilon": [1.0]}}
    standings = aifgym.benchmark(
        env, ["q-learning"], 4, episodes=60, train_steps=3000, tune=tune, tune_seeds=2
    )
    final = env.seeds[-4 * 61 :]
    assert len(set(final)) == len(final) and not set(final) & set(env.seeds[: -4 * 61])
    row = standings.summary().iloc[0]
    assert (row["settings"], row["train_steps_a_seed"], row["tuning_steps"]) == (
        "alpha=0.1 epsilon=1.0",
        3000,
        4 * 3120,
    )
    assert row["mean"] > 0.2 and len(standings.training_curves()) == 4 * 1499


def test_a_misspelt_agent_fails_before_any_runs():
    with pytest.raises(AifgymError, match="Did you mean 'thompson'"):
        aifgym.benchmark(BANDIT, "m1,thomson")


@pytest.mark.parametrize(
    ("world", "agent", "train_steps"),
    [
        ("CounterfactualBandit-v0", "m2a", 0),
        ("CounterfactualBandit-v0", "sarsa", 500),
        ("TMaze-v0", "q-learning", 100),
        ("TMaze-v0", "q-learning", 0),
    ],
)
def test_compiled_play_is_the_same_as_the_loop(world, agent, train_steps, monkeypatch):
    def play(steps_worth_compiling):
        monkeypatch.setattr(protocol, "_STEPS_WORTH_COMPILING", steps_worth_compiling)
        budget = {"episodes": 3, "train_steps": train_steps, "settings": {agent: {"alpha": 0.3}}}
        return aifgym.benchmark(world, [agent], 5, seed=7, **budget)

    monkeypatch.setattr(protocol, "_SEEDS_TOGETHER", 3)
    looped = play(np.inf)
    monkeypatch.setattr(protocol.Protocol, "_play_one", None)
    compiled = play(0)
    assert compiled.scores.equals(looped.scores)
    assert compiled.episode_curves().equals(looped.episode_curves())
    assert compiled.training_curves().equals(looped.training_curves())


class Paid(gym.Env):
    """Episodes of five steps, whose first pays the action."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(1000)

    def reset(self, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, float(action) * (self.steps == 1), self.steps == 5, False, {}


class Counter:
    """Its action is the number of steps that it has seen."""

    def __init__(self):
        self.steps = 0

    def reset(self, observation):
        pass

    def act(self):
        return self.steps

    def observe(self, *transition):
        self.steps += 1


def test_steps_to_reach_a_return_by_hand():
    agents = {"counter": Counter(), "stuck": Always(3)}
    job = {"train_steps": 30, "target": 13, "evaluate_every": 7}
    standings = aifgym.benchmark(Paid(), agents, 2, **job)
    curve = standings.evaluation_curves().query("agent == 'counter' and seed == 0")
    assert curve["steps"].tolist() == curve["return"].tolist() == [7, 14, 21, 28, 30]
    counter, stuck = standings.steps_to_reach().to_dict("records")
    assert (counter["steps"], counter["reached"], stuck["reached"]) == (14, 2, 0)
    assert np.isnan(stuck["steps"]) and standings.steps_to_reach(31)["more_than"].max() == 30
    assert standings.summary()["mean_while_learning"][0] == np.mean([0, 5, 10, 15, 20])
    stopped = aifgym.benchmark(Paid(), agents, 2, stop_at_target=True, **job).summary()
    assert (stopped["train_steps_a_seed"][0], stopped["mean"][0]) == (14, 14)
    with pytest.raises(AifgymError, match="give target="):
        aifgym.benchmark(Paid(), agents, stop_at_target=True)


def test_evaluating_along_the_way_leaves_training_as_it_was():
    job = {"agents": "q-learning,twin=q-learning", "seeds": 2, "episodes": 3, "train_steps": 300}
    plain = aifgym.benchmark("FrozenLake-v1", **job)
    watched = aifgym.benchmark("FrozenLake-v1", target=0.5, **job)
    assert watched.training_curves().equals(plain.training_curves())
    assert watched.episode_curves().equals(plain.episode_curves())
    assert watched.evaluation_curves()["steps"].tolist()[:4] == [10, 12, 16, 20]


def test_an_interrupted_tournament_resumes_and_an_edit_is_played_anew(tmp_path, capsys):
    arm, interrupt = [1], tmp_path / "interrupt"

    def maker(env, seed):
        if seed % 10 == 2 and interrupt.exists():
            raise KeyboardInterrupt
        print("made")
        return Always(arm[0])

    def play(world=BANDIT, **changes):
        job = {"seeds": 4, "episodes": 1, "train_steps": 300, "checkpoints": tmp_path}
        job |= {"target": 150, "evaluate_every": 200} | changes
        standings = aifgym.benchmark(world, ["sarsa", maker], **job)
        return standings, capsys.readouterr().out.count("made")

    interrupt.touch()
    with pytest.raises(KeyboardInterrupt):
        play()
    interrupt.unlink()
    capsys.readouterr()
    (resumed, made), (fresh, _) = play(), play(checkpoints=None)
    assert made == 2 and play()[1] == 0
    assert resumed.scores.equals(fresh.scores)
    assert resumed.steps_to_reach().iloc[:, :6].equals(fresh.steps_to_reach().iloc[:, :6])
    assert resumed.training_curves().equals(fresh.training_curves())
    assert resumed.evaluation_curves().iloc[:, :4].equals(fresh.evaluation_curves().iloc[:, :4])
    assert play(episodes=2)[1] == play(gym.make(BANDIT, blocks=[20]))[1] == 4
    other = play(settings={"sarsa": {"alpha": 0.01}})[0]
    assert not other.training_curves().equals(fresh.training_curves())
    arm[0] = 0
    assert play()[1] == 4


@pytest.mark.parametrize("seconds_between_saves", [-1, np.inf])
def test_saved_runs_serve_fewer_seeds_or_more_unless_they_are_damaged(
    seconds_between_saves, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(resuming, "_SECONDS_BETWEEN_SAVES", seconds_between_saves)

    def maker(env, seed):
        print("made")
        return Always(seed % 3)

    def play(seeds):
        world = gym.make(BANDIT, outcomes=[[0, 1, 2]])
        standings = aifgym.benchmark(
            world, [maker], seeds, episodes=1, seed=2, checkpoints=tmp_path
        )
        return standings.scores["return"].tolist(), capsys.readouterr().out.count("made")

    assert play(3) == ([0, 1, 2], 3)
    assert play(2) == ([0, 1], 0)
    assert play(5) == ([0, 1, 2, 0, 1], 2)
    assert play(4) == ([0, 1, 2, 0], 0)
    for path in tmp_path.iterdir():
        path.write_bytes(b"PK\x03\x04 cut short")
    assert play(2) == ([0, 1], 2)


def test_a_digest_is_the_same_in_another_process_until_an_import_is_edited(tmp_path):
    (tmp_path / "main.py").write_text(
        "import helper\nfrom aifgym.edits import digest\n"
        "class Mine:\n    def act(self): return helper.arm()\n"
        "print(digest(Mine()))"
    )

    def digest_with(helper):
        (tmp_path / "helper.py").write_text(helper)
        return subprocess.check_output([sys.executable, "-B", "main.py"], cwd=tmp_path)

    first = digest_with("ARM = 0\ndef arm(): return ARM")
    assert first == digest_with("ARM = 0\ndef arm(): return ARM")
    assert first != digest_with("ARM = 1\ndef arm(): return ARM")
