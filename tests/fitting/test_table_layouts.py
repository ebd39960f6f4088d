"""Sessions, several decisions a trial, options, agents' columns, and the steps of any world."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import aifgym
from aifgym import AifgymError, read_data
from aifgym.agents import BanditAgent, Parameter, Softmax
from aifgym.fitting import summarise, trial_table
from aifgym.fitting.data.columns import column_values, trial_starts, with_agent_columns
from aifgym.fitting.data.layouts.bandit import arm_values, outcome_table
from aifgym.fitting.data.sources import as_episodes


def frame(**columns):
    return pd.DataFrame({"subject": "a"} | columns)


def assert_same_steps(first, second):
    assert first.task == second.task and first.lengths.tolist() == second.lengths.tolist()
    for name in ("observations", "actions", "rewards", "scored", "available", "terminated"):
        jax.tree.map(np.testing.assert_array_equal, *(vars(x.steps)[name] for x in (first, second)))


def test_learning_restarts_in_each_session_and_so_may_trials_and_blocks():
    table = frame(session=[2] * 4 + [1] * 4, block=[1, 1, 2, 2] * 2, trial=[1, 2] * 4)
    table = table.assign(choice=[1, 2] * 4, reward=range(8))
    data = read_data(table, carry_over=True)
    assert data.lengths.tolist() == [4, 4]
    assert data.steps.rewards.tolist() == [4, 5, 6, 7, 0, 1, 2, 3]
    assert len(read_data(table)) == 4 and summarise(data)["sessions"] == "2, 2 a subject"
    assert len(read_data(table.drop(columns=["block", "trial"]), columns={"session": None})) == 1


def test_contexts_that_count_their_own_trials_keep_the_order_of_the_rows():
    table = frame(
        context=list("XXYXY"), trial=[1, 2, 2, 3, 3], choice=[1, 2] * 2 + [1], reward=range(5)
    )
    assert trial_table(read_data(table))["context"].tolist() == list("XXYXY")


WIDE = frame(
    choice_1=[1, 2, -1, 1], state_2=[2, 1, -1, 1], choice_2=[2, 1, -1, -1], reward=[1, 0, 0, 0]
)


def test_decisions_side_by_side_or_a_row_each():
    wide = read_data(WIDE.assign(rt1=0.5, rt2=0.7, group="x"), missing=-1)
    assert wide.steps.actions.tolist() == [0, 1, 1, 0, -1, -1, -1, -1]
    assert wide.steps.rewards.tolist() == [0, 1] + [0] * 6
    assert np.isfinite(outcome_table(wide)).sum(axis=1).tolist() == [0, 1, 0, 1, 0, 0, 0, 0]
    np.testing.assert_array_equal(column_values(wide, "state"), [0, 2, 0, 1, 0, np.nan, 0, 1])
    assert column_values(wide, "rt").tolist() == [0.5, 0.7] * 4
    lines = summarise(wide)
    assert (lines["trials"], lines["misses"]) == ("4, 4 a subject; 2 scored", "2")
    long = frame(
        trial=np.repeat([1, 2, 3, 4], 2),
        step=[1, 2] * 4,
        choice=[1, 2, 2, 1, None, None, 1, None],
        reward=[None, 1, None, 0, None, 0, None, 0],
    )
    for table in (long, long[::-1], long.drop(columns="trial"), trial_table(wide)):
        assert_same_steps(data := read_data(table), wide)
        assert trial_starts(data).tolist() == [True, False] * 4


def test_a_step_that_only_counts_rows_loses_none_to_a_miss():
    table = frame(step=range(6), choice=[1, 2, None, 1, 2, 1], reward=1)
    assert read_data(table).steps.scored.sum() == 5
    with pytest.raises(AifgymError, match="would drop up to 5 other choices"):
        read_data(table.assign(trial=1))
    alone = read_data(table.assign(trial=1), columns={"step": "", "trial": ""})
    assert alone.steps.scored.sum() == 5 and column_values(alone, "step").tolist() == [*range(6)]


@pytest.mark.parametrize("arms", [[2, 1], [1, 0], ["arm2", "arm1"], ["far left", "right"]])
def test_a_written_table_keeps_each_arms_outcomes_in_any_order(arms):
    data = read_data(frame(choice=arms, outcome_1=5, outcome_2=7), arms=arms)
    assert read_data(trial_table(data)).steps.rewards.tolist() == [5, 7]


def test_a_miss_takes_only_its_own_trial_where_contexts_count_their_own():
    table = frame(context=list("XXYY"), trial=1, step=[1, 2] * 2, choice=[1, None, 1, 2], reward=1)
    data = read_data(table)
    assert data.steps.actions.tolist() == [-1, -1, 0, 1] and trial_starts(data).sum() == 2


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (WIDE, r"missing=\[-1\]"),
        (frame(choice_1=[1, 0], choice_2=[0, 1], reward=1), "one-hot"),
        (frame(choice_1=[1, 2], choice_2=[2, None], reward=1), "can end early"),
        (WIDE.assign(outcome_1=1, outcome_2=0), "not clear which outcome_1"),
    ],
)
def test_doubtful_decisions_are_asked_about(table, message):
    with pytest.raises(AifgymError, match=message):
        read_data(table)


@pytest.mark.parametrize("seed", range(8))
def test_no_way_of_saving_a_design_changes_it(tmp_path, seed):
    """Side by side or a row each, in any order of rows, and through an episode file."""
    random = np.random.default_rng(seed)
    places = pd.MultiIndex.from_product(
        [["a", "b"], [1, 2], [1, 2], range(6)], names=["subject", "session", "block", "trial"]
    )
    wide = places.to_frame(index=False).assign(
        **{f"choice_{n}": random.choice([1, 2, -1], 48, p=[0.45, 0.45, 0.1]) for n in (1, 2, 3)},
        context=random.choice(list("xy"), 48),
        reward=random.normal(size=48),
    )
    data = read_data(wide, missing=-1)
    is_whole = (wide.filter(like="choice") > 0).all(axis=1)
    assert data.returns.sum() == pytest.approx(wide["reward"][is_whole].sum())
    assert trial_starts(data).sum() == 48 and data.steps.scored.sum() == 3 * is_whole.sum()
    data.save(tmp_path / "a.npz")
    long = trial_table(read_data(tmp_path / "a.npz"))
    shuffled = long.sample(frac=1, random_state=seed).sort_values("subject", kind="stable")
    pd.testing.assert_frame_equal(trial_table(read_data(shuffled)), long)


PAIRS = {"option_1": ["star", "sun", "moon"], "option_2": ["moon", "star", "sun"]}


@pytest.mark.parametrize(
    "columns",
    [
        {"choice": [1, 2, 2], **PAIRS},
        {"choice": [0, 1, 1], **PAIRS},
        {"choice": ["star", "star", "sun"], **PAIRS},
        {"choice": ["A", "B", "B"], **PAIRS},
    ],
)
def test_the_arms_are_the_stimuli(columns):
    data = read_data(
        frame(**columns, reward=[1, 2, 3], forgone=9, probability_1=0.2, probability_2=0.7)
    )
    assert data.arm_labels == ["moon", "star", "sun"] and data.steps.actions.tolist() == [1, 1, 2]
    assert data.steps.available.astype(int).tolist() == [[1, 1, 0], [0, 1, 1], [1, 0, 1]]
    no = np.nan
    np.testing.assert_array_equal(outcome_table(data), [[9, 1, no], [no, 2, 9], [9, no, 3]])
    chances = [[0.7, 0.2, no], [no, 0.7, 0.2], [0.2, no, 0.7]]
    for one in (data, again := read_data(trial_table(data))):
        np.testing.assert_array_equal(arm_values(one, "probability"), chances)
    assert_same_steps(again, data)


def test_a_choice_that_could_be_a_numbered_stimulus_is_a_position():
    data = read_data(frame(option_1=[1, 2, 2], option_2=[2, 1, 1], choice=[1, 1, 2], reward=1))
    assert (
        data.steps.actions.tolist()
        == read_data(trial_table(data)).steps.actions.tolist()
        == [0, 1, 0]
    )
    plain = read_data(frame(**PAIRS, choice=[1, 2, 2], reward=1), columns={"option": None})
    assert plain.arm_labels == ["1", "2"]


def test_labelled_positions_are_offered_in_both_orders():
    table = frame(top_card="sun", bottom_card="moon", choice=["top", "bottom"], reward=1)
    with pytest.raises(AifgymError, match=r"top_card is for top, pass arms=\['top', 'bottom'\]"):
        read_data(table, columns={"option_1": "top_card", "option_2": "bottom_card"})


def test_a_schedule_is_not_matched_to_labels_by_the_alphabet():
    table = frame(choice=["top", "bottom"], reward=1, probability_1=0.9, probability_2=0.1)
    with pytest.raises(AifgymError, match="whose column probability_1"):
        arm_values(read_data(table), "probability")
    assert arm_values(read_data(table, arms="top,bottom"), "probability")[0].tolist() == [0.9, 0.1]
    assert arm_values(read_data(table), "mean") is None


class Gambler(BanditAgent):
    inputs = ("offer", "frame")
    feedback = ("shock",)
    parameters = {"weight": Parameter(1.0, 0.0, 5.0)}

    def start(self, p, observation):
        return {"fear": jnp.zeros(())}

    def policy(self, p, state):
        return Softmax(jnp.array([0.0, p.weight * state["offer"] - state["fear"] + state["frame"]]))

    def update(self, p, state, step):
        return {"fear": state["fear"] + step.observation["shock"]}


class Learner(Gambler):
    def update(self, p, state, step):
        return {"fear": state["fear"] - step.reward}


GAMBLES = frame(
    choice=[2, None, 1], Offer=[1.5, None, -2], frame=["loss", "", "Gain"], shock=[1, None, 0]
)


def test_inputs_come_before_the_choice_and_feedback_after():
    data = with_agent_columns(read_data(GAMBLES), [Gambler])
    seen = data.steps.observations
    assert seen["offer"][:3].tolist() == [1.5, 0, -2] and seen["shock"].tolist() == [0, 1, 0, 0]
    assert data.task.facts["labels"] == {"frame": ["Gain", "loss"]}
    assert with_agent_columns(data, [Gambler]) is data
    expected = [-np.log1p(np.exp(-2.5)), 0, -np.log1p(np.exp(-3))]
    np.testing.assert_allclose(aifgym.replay(Gambler, data).log_probs, expected)


def test_a_file_with_an_agents_columns_and_no_reward_is_fitted_as_it_is(tmp_path):
    # Three of four like offers are taken, so the best log-odds are ln 3.
    table = frame(choice=[2, 2, 1, 2], offer=1.0, frame=0, shock=0, gain=5)
    table.to_csv(tmp_path / "trials.csv", index=False)
    found = aifgym.fit(Gambler, tmp_path / "trials.csv").table
    assert found["weight"][0] == pytest.approx(np.log(3), abs=1e-4)


def test_declared_labels_fix_the_order():
    class Ordered(Gambler):
        inputs = {"offer": None, "frame": ["loss", "gain", "mixed"]}

    data = with_agent_columns(read_data(GAMBLES.assign(reward=1)), [Gambler])
    assert with_agent_columns(data, [Ordered]).steps.observations["frame"][:3].tolist() == [0, 0, 1]
    with pytest.raises(AifgymError, match="declare frame differently"):
        with_agent_columns(data, [Gambler, Ordered])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (GAMBLES.drop(columns="shock"), "no column shock"),
        (GAMBLES.assign(Offer=[1, 2, None]), "Subject a, trial 3, column offer: it is blank"),
        (GAMBLES.assign(frame=["", "a", "b"]), "trial 1, column frame: it is blank"),
        (GAMBLES.assign(Offer=[1, 2, "1O"]), "trial 3, column offer: '1O' is not a number"),
    ],
)
def test_a_missing_column_a_blank_or_a_slip_is_named(table, message):
    with pytest.raises(AifgymError, match=message):
        with_agent_columns(read_data(table), [Gambler])


@pytest.mark.parametrize("agent", [Learner, "m1"])
def test_an_agent_that_learns_from_rewards_needs_them(agent):
    with pytest.raises(
        AifgymError, match=r"(?s)learns from rewards.*'reward': HEADER.*points +whole"
    ):
        with_agent_columns(as_episodes(GAMBLES.assign(points=1)), [agent])


def played(env, episodes=2):
    recorded = aifgym.record(env)
    env.action_space.seed(0)
    for episode in range(episodes):
        recorded.reset(seed=episode)
        while not any(recorded.step(env.action_space.sample())[2:4]):
            pass
    return recorded.episodes()


WORLDS = {
    name: lambda name=name: gym.make(name, max_episode_steps=8)
    for name in (
        "aifgym/TMaze-v0",
        "aifgym/TwoStep-v0",
        "FrozenLake-v1",
        "Blackjack-v1",
        "Pendulum-v1",
    )
} | {
    "a bandit": lambda: gym.make("aifgym/CounterfactualBandit-v0", blocks=[20], feedback="partial"),
    "a wrapped bandit": lambda: gym.wrappers.TransformReward(WORLDS["a bandit"](), lambda r: 1 - r),
}


@pytest.mark.parametrize("name", WORLDS)
def test_any_worlds_table_reads_back(tmp_path, name):
    data = played(WORLDS[name]())
    trial_table(data).to_csv(tmp_path / "steps.csv", index=False)
    again = read_data(tmp_path / "steps.csv", world=WORLDS[name]())
    assert_same_steps(again, data)
    assert not again.restarts and again.steps.truncated.tolist() == data.steps.truncated.tolist()
    assert summarise(again)["trials"] == summarise(data)["trials"]
    assert not read_data(trial_table(again), world=WORLDS[name]()).restarts


def test_a_table_that_is_not_the_worlds_is_refused():
    lake = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=30)
    table = trial_table(played(lake, episodes=4))
    moved = table.query("observation != next_observation and trial > 1 and not terminated").index[0]
    for changed, world, message in [
        (table, None, "world="),
        (table, "CartPole-v1", "differ in the columns"),
        (table.assign(action=4), lake, "row 0, column action: .*outside"),
        (table.drop(index=moved), lake, "next observation is not"),
    ]:
        with pytest.raises(AifgymError, match=message):
            read_data(changed, world=world)


def test_a_world_to_simulate_in_leaves_a_labs_table_as_it_is():
    table = frame(choice=[0, 1], reward=[1, 0])
    world = gym.make("aifgym/CounterfactualBandit-v0", arms=2)
    assert as_episodes(table, world=world).task == read_data(table).task


@pytest.mark.parametrize(
    ("name", "options", "trials", "misses"),
    [
        ("kool2016", {"missing": -1}, "12,250, 125 a subject; 12,035 scored", "215"),
        (
            "ahn2014",
            {"columns": {"choice": "deck", "reward": "gain+loss"}},
            "12,883, 94 to 100",
            "0",
        ),
        ("zorowitz", {}, "46,560, 480 a subject", "0"),
    ],
)
def test_other_labs_tasks(shared, name, options, trials, misses):
    lines = summarise(read_data(shared / "data" / name / "trials.csv", **options))
    assert lines["trials"].startswith(trials) and lines["misses"] == misses
