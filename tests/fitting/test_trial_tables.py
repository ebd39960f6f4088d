import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aifgym
from aifgym import AifgymError, read_data
from aifgym.fitting import summarise, trial_table

CLEAN = """subject,trial,choice,reward,forgone,rt
007,1,1,0.5,-1,300
007,2,2,1250.25,0,410
007,3,,,,
Zoë,1,2,-1,0.75,520
Zoë,2,1,0,1,380
"""


def read(tmp_path, content, name="trials.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_data(tmp_path / name, **options)


def frame(**columns):
    return pd.DataFrame({"subject": 1} | columns)


def assert_is_clean(data):
    assert data.subjects == ("007", "Zoë") and data.steps.actions.tolist() == [0, 1, -1, 1, 0]
    outcomes = data.steps.observations["outcomes"][data.observation_rows + 1]
    assert outcomes.tolist() == [[0.5, -1], [0, 1250.25], [0, 0], [0.75, -1], [0, 1]]


GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "grouped digits": GERMAN.replace("1250", "1.250"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "decomposed accents": CLEAN.replace("ë", "e\u0308", 1),
    "minus signs": CLEAN.replace("-", "\u2212"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "spaced headers": CLEAN.replace("subject,trial,choice", " Subject ,TRIAL, Choice"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n"),
    "title": "Choice task, spring cohort\n\n" + GERMAN,
    "quoted": "\n".join(",".join(f'"{c}"' for c in line.split(",")) for line in CLEAN.splitlines()),
    "hBayesDM": CLEAN.replace("subject", "subjID").replace("reward", "outcome"),
    "R": CLEAN.replace(",,,,", ",NA,NA,NA,NA"),
    "R's row names": "".join(
        (f'"{number}" ' if number else "") + line.replace(",,,,", ",NA" * 4).replace(",", " ")
        for number, line in enumerate(CLEAN.splitlines(keepends=True))
    ),
    "last blanks dropped": CLEAN.replace(",,,,", ""),
    "floats": CLEAN.replace("1,1,0.5", "1.0,1.0,5e-1"),
    "out of order": "\n".join(CLEAN.splitlines()[i] for i in (0, 3, 5, 1, 4, 2)),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it(tmp_path, form):
    assert_is_clean(read(tmp_path, FORMS[form]))


def test_workbooks_dataframes_and_a_file_for_each_subject(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN, encoding="utf-8")
    table = pd.read_csv(tmp_path / "clean.csv", dtype={"subject": str})
    table.to_excel(tmp_path / "book.xlsx", startrow=2, startcol=1, index=False)
    (tmp_path / "each").mkdir()
    for name, own in table.groupby("subject"):
        own.drop(columns="subject").to_csv(tmp_path / "each" / f"{name}.tsv", sep="\t")
    for source in (
        table,
        table.set_index(["subject", "trial"]),
        tmp_path / "book.xlsx",
        tmp_path / "each",
    ):
        assert_is_clean(read_data(source))


def test_each_step_knows_its_row_in_the_file(tmp_path):
    assert read(tmp_path, FORMS["out of order"]).steps.file_rows.tolist() == [4, 6, 2, 5, 3]


def test_mapped_and_carried_columns(tmp_path):
    data = read(tmp_path, CLEAN.replace("choice", "Key Pressed"), columns={"choice": "key pressed"})
    replayed = aifgym.replay("m1", data).to_frame()
    assert replayed["rt"].dropna().tolist() == [300, 410, 520, 380]
    assert replayed["subject"][0] == "007"
    assert summarise(data)["misses"] == "1" and summarise(data)["rewards"] == "-1 to 1250.25"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("007,2,2", "007,1,2", r"trials.csv, row 3, column trial: .*duplicate of .*row 2"),
        ("0.75", "lots", r"trials.csv, row 5, column forgone: 'lots' is not a number"),
        ("0.75", "0,75", r"row 5, column 7: the row has more cells"),
        ("0.75", "1e999", "past the limit"),
        ("Zoë,2", ",2", "row 6, column subject: it is blank"),
        ("choice", "response", "(?s)no column choice.*columns={'choice': HEADER}.*response +whole"),
        ("subject", "who", "no column subject"),
        ("rt", "Choice", "a second column is named"),
        ("410", '"410', "quotation marks"),
    ],
)
def test_an_error_names_the_file_row_and_column(tmp_path, old, new, message):
    with pytest.raises(AifgymError, match=message):
        read(tmp_path, CLEAN.replace(old, new))


def test_an_ambiguous_number_is_not_guessed(tmp_path):
    text = "subject;choice;reward\n1;1;1,250\n1;2;3\n"
    with pytest.raises(AifgymError, match=r"row 2, column reward: '1,250' could be 1250 or 1.25"):
        read(tmp_path, text)
    assert read(tmp_path, text, decimal=",").steps.rewards[0] == 1.25


THREE_ARMS = {"outcome_1": 10, "outcome_2": 20, "outcome_3": 30}


@pytest.mark.parametrize(
    ("choices", "options"),
    [
        ([1, 3, None], {}),
        ([0, 2, None], {}),
        (["A", "c", ""], {}),
        ([1, 3, 0], {"missing": [0]}),
        ([0, 2, -1.0], {"missing": "-1,9"}),
        (["red", "blue", "late"], {"arms": ["red", "green", "blue"], "missing": "late"}),
    ],
)
def test_ways_to_code_a_choice(choices, options):
    data = read_data(frame(choice=choices, **THREE_ARMS), **options)
    assert data.steps.rewards.tolist() == [10, 30, 0]
    assert data.steps.scored.tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (
            {"choice": [1, 3, 3, 0], **THREE_ARMS},
            "row 3, column choice: the code 0 could be an arm or a miss",
        ),
        ({"choice": [1, 3, 9], **THREE_ARMS}, "row 2.*the code 9 is not one of the arms"),
        ({"choice": [1, 2], **THREE_ARMS}, "could count from 0 or from 1"),
        ({"choice": ["red", "green", "blue"], **THREE_ARMS}, "which numbered column is whose"),
        ({"choice": [1, 2, -1], "reward": 1}, "row 2.*the code -1 could be an arm or a miss"),
        ({"choice": [1, 2, 5], "reward": 1}, "the code 5 could be"),
        ({"choice": [1, 2] * 20 + [0], "reward": 1}, "row 40.*the code 0 could be"),
        ({"choice": [1, 2, 0] * 3, "reward": [1, 1, 0] * 3}, "the code 0 could be"),
        ({"choice": ["L", "R", "timeout"], "reward": 1}, "the code timeout could be"),
        ({"choice": [1, 3], "reward": [10, 20], **THREE_ARMS}, "row 1, column reward: it differs"),
        (
            {"choice": [1, 2], "reward": 1, "available_1": 1, "available_2": [1, 0]},
            "row 1, column choice: .*unavailable",
        ),
    ],
)
def test_a_doubtful_code_is_named_with_its_row(columns, message):
    with pytest.raises(AifgymError, match=message):
        read_data(frame(**columns))


def test_columns_named_after_labels():
    data = read_data(frame(choice=["right", "left"], outcome_right=[1, 2], outcome_left=[3, 4]))
    assert data.steps.rewards.tolist() == [1, 4]


def values(table, **options):
    return (
        aifgym.replay("m1", read_data(table, arms=[1, 2], **options), alpha=0.5)
        .to_frame()["q_1"]
        .tolist()
    )


def test_blocks_restart_unless_carried_over_and_contexts_keep_apart():
    blocks = frame(block=[1, 1, 2, 2], trial=[1, 2, 1, 2], choice=1, reward=1)
    assert values(blocks) == [0, 0.5, 0, 0.5]
    assert values(blocks[::-1], carry_over=True) == [0, 0.5, 0.75, 0.875]
    assert values(frame(context=list("abab"), choice=1, reward=[1, -1, 1, 1])) == [0, 0, 0.5, -0.5]


def test_forced_trials_teach_unscored_and_unavailable_arms_have_no_probability():
    table = frame(
        choice=[1, 1, 3],
        reward=1,
        forced=[1, 0, 0],
        available_1=1,
        available_2=[1, 0, 1],
        available_3=1,
    )
    replayed = aifgym.replay("m1", table, alpha=1, tau=np.log(3))
    np.testing.assert_allclose(replayed.log_probs, np.log([1, 3 / 4, 1 / 5]))
    again = aifgym.replay("m1", trial_table(replayed.data), alpha=1, tau=np.log(3))
    np.testing.assert_array_equal(again.log_probs, replayed.log_probs)


@pytest.mark.parametrize("dimensions", [1, 2])
def test_trajectories_score_as_their_recording(dimensions):
    recorded = aifgym.rollout(f"PointMass{dimensions}D-v0", "pd", 2, 2, motor_noise=0.1)
    table = trial_table(recorded)
    scores = [
        aifgym.replay("pd", data, motor_noise=0.1).log_likelihood for data in (recorded, table)
    ]
    np.testing.assert_allclose(*scores)
    table.loc[len(table) - 1, table.filter(like="force").columns] = None
    assert read_data(table).lengths.tolist() == [1500, 1500, 1500, 1499]
    table.loc[5, "force_1"] = 25
    with pytest.raises(AifgymError, match="row 5, column force_1: it is past the force limit"):
        read_data(table)


PIECES = [
    *',;\t\n\r" -.\0',
    "0",
    "1",
    "2",
    "1e9",
    "NA",
    "²",
    "\ufeff",
    "9" * 30,
    "choice",
    "block",
    "outcome_1",
    "outcome_2",
    "available_1",
    "forced",
    "force",
]


@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 8), st.sampled_from(PIECES)),
        max_size=5,
    )
)
def test_any_edit_gives_data_or_our_error(tmp_path, within_caps, edits):
    text = CLEAN
    for place, length, piece in edits:
        text = text[:place] + piece + text[place + length :]
    found = within_caps(read, tmp_path, text)
    assert isinstance(found, AifgymError) or np.isfinite(found.steps.rewards).all()


@settings(max_examples=200)
@given(st.data())
def test_any_table_gives_data_or_our_error(within_caps, data):
    roles = [
        "reward",
        "forgone",
        "trial",
        "block",
        "context",
        "forced",
        "outcome_1",
        "outcome_2",
        "outcome_a",
        "available_1",
        "available_2",
    ]
    cells = st.lists(
        st.sampled_from(["1", "2", "1", "2", "0", "", "a", "-1", "1,5", "²", "NA"]),
        min_size=3,
        max_size=3,
    )
    columns = {
        name: data.draw(cells)
        for name in ["choice", *data.draw(st.sets(st.sampled_from(roles), max_size=4))]
    }
    found = within_caps(read_data, frame(**columns))
    assert isinstance(found, AifgymError) or found.lengths.sum() == 3


@settings(max_examples=100)
@given(st.binary(max_size=200), st.sampled_from(["x.csv", "x.xlsx", "x.npz"]))
def test_any_bytes_give_our_error(tmp_path, within_caps, content, name):
    assert isinstance(within_caps(read, tmp_path, content, name), AifgymError)


def test_files_of_one_name_never_merge_into_one_subject(tmp_path):
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "task.csv").write_text("choice,reward\n1,0\n2,1\n")
    with pytest.raises(AifgymError, match="the same name"):
        read_data([tmp_path / "a", tmp_path / "b"])


def test_a_folders_files_are_read_in_natural_order(tmp_path):
    for run in (10, 2, 1):
        (tmp_path / f"run{run}.csv").write_text(f"subject,choice,reward\ns,1,{run}\n")
    assert read_data(tmp_path, arms=[1, 2]).steps.rewards.tolist() == [1, 2, 10]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (
            {"choice": ["red", "green"], "outcome_red": 1, "outcome_green": 0, "outcome_blue": 1},
            {},
            "column for blue",
        ),
        ({"choice": [1, 2, 3] * 4, "reward": [0, 1, -9, 1, 0, -9] * 2}, {}, "the code 3 could be"),
        (
            {"subject": [1, 1, 2, 2], "choice": [0, 1, 1, 2], "reward": 1},
            {},
            "count from 0, and others' from 1",
        ),
        (
            {"block": list("aba"), "choice": [1, 2, 1], "reward": 1},
            {},
            "row 2, column block: .*comes back",
        ),
        (
            {"block": [2, 2, 1, 1], "trial": [1, 2] * 2, "choice": [1, 2] * 2, "reward": 1},
            {"carry_over": True},
            "not in the order",
        ),
    ],
)
def test_a_table_that_reads_two_ways_is_refused(columns, options, message):
    with pytest.raises(AifgymError, match=message):
        read_data(frame(**columns), **options)


def test_true_and_false_rewards_odd_columns_and_labels():
    table = frame(choice=["chocolate", "apple"], reward=[True, False], gaze=[[1, 2], [3]])
    assert read_data(table).steps.rewards.tolist() == [1, 0]


@pytest.mark.parametrize(("old", "new", "row"), [("0,1,380\n", "0", 6), (",-1,300", "", 2)])
def test_a_row_cut_short_does_not_pass_for_a_hidden_outcome(tmp_path, old, new, row):
    with pytest.raises(AifgymError, match=f"row {row}: the row is cut short"):
        read(tmp_path, CLEAN.replace(old, new))


def test_short_rows_are_read_where_whole_ones_hide_as_many_outcomes(tmp_path):
    data = read(tmp_path, "subject,choice,outcome_1,outcome_2\n1,1,5\n1,2,,7\n1,1,6\n")
    assert data.steps.rewards.tolist() == [5, 7, 6] and summarise(data)["feedback"] == "partial"


def test_forgone_completes_the_outcome_columns_and_must_agree_with_them():
    columns = {"choice": [1, 2], "outcome_1": [5, None], "outcome_2": [3, 7]}
    data = read_data(frame(**columns, forgone=[3, 4]))
    assert data.steps.observations["outcomes"][1:].tolist() == [[5, 3], [4, 7]]
    with pytest.raises(AifgymError, match="row 0, column forgone: it differs from the other"):
        read_data(frame(**columns, forgone=[2, 4]))


def test_nines_far_beyond_the_other_outcomes_are_never_learned_from():
    table = frame(choice=[1, 2, None, 1], outcome_1=[1, 0, -99, -99], outcome_2=[0, 1, -99, 1])
    with pytest.raises(AifgymError, match=r"row 2: the outcome -99 looks like a code.*=\[-99"):
        read_data(table)
    shown = read_data(table, missing=[-99]).steps.observations["shown"][1:]
    assert shown.tolist() == [[1, 1], [1, 1], [0, 0], [0, 1]]
    for real in ([99, 0, 0, 99], [99, 50, 0, 99]):
        assert read_data(frame(choice=[1, 2, 1, 2], reward=real)).steps.rewards.tolist() == real


def test_ids_that_differ_by_a_slip_are_refused(tmp_path):
    with pytest.raises(AifgymError, match="row 6, column subject: ZOË is very like Zoë"):
        read(tmp_path, CLEAN.replace("Zoë,2", "ZOË,2"))
