"""What could be misread in silence is read rightly or asked about, and every answer works."""

import json
import re
import shlex
from ast import literal_eval

import click
import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner

import aifgym
from aifgym import AifgymError, read_data
from aifgym.errors import advising_for_command
from aifgym.fitting import summarise
from aifgym.fitting.data.columns import column_values
from aifgym.scripts import cli, inputs

CHOICES, WINS = list("LLRRRLRRLLLR"), [1, 0, 1, 1, 0, 0, 1, 0, 1, 1, 0, 1]
PERSON = pd.DataFrame({"choice": CHOICES, "reward": WINS})
TWO = pd.concat([PERSON.assign(subject="a"), PERSON.assign(subject="b")], ignore_index=True)


def saved(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False, sep="\t" if name.endswith("tsv") else ",")
        (folder / name).write_text(content)
    return folder / name if len(files) == 1 else folder


def error_of(source, **keywords):
    with pytest.raises(AifgymError) as error:
        read_data(source, **keywords)
    return str(error.value)


def by_command(path, arguments):
    """The data that the command reads, or its error."""
    found = []

    @click.command()
    @inputs.read_options
    def command(**options):
        with advising_for_command():
            try:
                found.append(inputs.read([path], options, []))
            except AifgymError as error:
                found.append(str(error))

    CliRunner().invoke(command, arguments, catch_exceptions=False)
    return found[0]


def with_row(table, *cells):
    return pd.concat([table, pd.DataFrame([cells], columns=table.columns)])


WORDS = pd.DataFrame({"choice": [f"w{n}" for n in range(25)] * 2, "reward": [0, 1] * 25})
# Each file, and how many answers its question offers.
ADVISED = {
    "a word for a miss": (with_row(PERSON, "too slow", 0), 2),
    "a miss among many arms": (with_row(WORDS, "no response", 0), 2),
    "two codes for a miss": (pd.DataFrame({"choice": [1, 2] * 6 + [-1, 9], "reward": 1}), 2),
    "blank rewards": (PERSON.replace({0: None}), 2),
    "blank rewards on both arms": (PERSON.assign(forgone=WINS[::-1]).replace({0: "#N/A"}), 2),
    "a code for an outcome": (with_row(PERSON, "L", -99), 1),
    "from 0 or from 1": (
        pd.DataFrame({"choice": [1, 2]} | {f"outcome_{n}": n for n in (1, 2, 3)}),
        2,
    ),
    "labels and numbered columns": (
        PERSON.drop(columns="reward").assign(outcome_1=1, outcome_2=0),
        2,
    ),
    "go or no go": (PERSON.replace({"L": " ", "R": None}), 1),
    "the space bar among other keys": (pd.concat([PERSON, PERSON.replace("L", " ")]), 2),
    "blocks of one": (PERSON.assign(block=range(12)), 1),
    "a block that comes back": (PERSON.assign(block=[1, 2] * 6), 1),
    "each choice twice": (
        PERSON.loc[PERSON.index.repeat(2)].mask([[False, True], [False] * 2] * 12),
        1,
    ),
    "onsets out of order": (PERSON.assign(onset=np.roll(range(12), 4), duration=1), 2),
    "two spellings": (TWO.assign(choice=TWO["choice"] + TWO["subject"]), 1),
    "a blank place": (PERSON.assign(session=[1] * 11 + [None]), 1),
    "two tasks": ({f"sub-1_task-{task}_beh.tsv": PERSON for task in ("a", "b")}, 2),
}


@pytest.mark.parametrize("kind", ADVISED)
def test_every_answer_that_is_offered_works_when_pasted(tmp_path, kind):
    files, count = ADVISED[kind]
    path = saved(tmp_path, files if isinstance(files, dict) else {"a.csv": files})
    offers = r"(?:[Pp]ass|with|or) ({}.*?)(?=\.(?: |$)| or )"
    in_python = re.findall(offers.format(r"\w+=[\[{']"), error_of(path), re.M)
    in_shell = re.findall(offers.format(r"--[\w-]+[= ]"), by_command(path, []), re.M)
    assert len(in_python) == len(in_shell) == count
    for typed, arguments in zip(in_python, in_shell, strict=True):
        keyword, value = typed.split("=", 1)
        data = read_data(path, **{keyword: literal_eval(value)})
        assert summarise(by_command(path, shlex.split(arguments))) == summarise(data)


def test_everything_that_is_wrong_is_reported_at_once():
    table = TWO.astype(object).assign(trial=[*range(12), *range(11), 10], forced=0)
    table.loc[3, "choice"], table.loc[5, "reward"], table.loc[7, "forced"] = "late", "1O", 2
    table.loc[13, "subject"] = "B"
    message = error_of(table)
    assert message.startswith("There are 5 things to settle.")
    for row, column in {3: "choice", 5: "reward", 7: "forced", 13: "subject", 23: "trial"}.items():
        assert f"row {row}, column {column}: " in message
    names = {"columns": {"choice": "pik", "block": "rnd"}, "keep": {"scrn": 1}}
    assert all(f"'{name}'" in error_of(TWO, **names) for name in ("pik", "rnd", "scrn"))


def test_other_screens_raise_one_question_and_do_not_hide_the_rest():
    table = PERSON.assign(screen="pick", block=1, subject="a").replace({1: "yes", 0: "no"})
    message = error_of(pd.concat([pd.DataFrame({"screen": ["hello"] * 2}), table]))
    assert message.startswith("There are 2 things") and "'yes' is not a number" in message


def test_the_summary_accounts_for_every_row_and_every_blank(tmp_path):
    table = PERSON.assign(phase=["try"] * 2 + ["real"] * 10, rt=0.5).astype(object)
    table.loc[[4, 5, 6], "rt"], table.loc[4, "choice"], table.loc[5, "reward"] = "n/a", None, None
    lines = summarise(
        read_data(saved(tmp_path, {"a.csv": table, "b.csv": ""}), keep={"phase": "real"})
    )
    expected = {"files not read": "1", "rows": "12; 10 kept", "rows not kept": "2", "misses": "1"}
    expected |= {"no reward shown": "1", "other columns": "phase, rt (3 blank)"}
    assert lines | expected == lines and lines["trials"] == "10, 10 a subject; 9 scored"


@pytest.mark.parametrize(
    ("rewards", "is_asked"),
    [
        ([5, None, 20, 35, None, 7] * 2, True),
        ([1, -1, None] * 4, True),
        ([1] * 10 + [None] * 2, True),
        ([1, 0, None] * 4, False),
        ([1, -1] * 4 + [None] * 4, False),
    ],
)
def test_a_blank_reward_is_asked_about_where_it_could_be_the_missing_zero(rewards, is_asked):
    table = PERSON.assign(reward=rewards)
    if is_asked:
        assert "If a blank means no reward" in error_of(table)
    else:
        assert summarise(read_data(table))["no reward shown"] == "4"
    assert summarise(read_data(table, recode={"reward": {"": 0}}))["no reward shown"] == "0"


def test_blank_rewards_of_one_lab_or_in_a_sum_are_asked_about():
    slip = pd.concat([PERSON] * 4, ignore_index=True).replace({0: None}).fillna(0, limit=1)
    assert "an outcome is blank" in error_of(slip)
    other = pd.concat([PERSON] * 2).assign(subject="c").replace({0: None})
    assert "row 25, column reward: an outcome is blank" in error_of(pd.concat([TWO, other]))
    table = PERSON.assign(gain=PERSON["reward"] * 5, loss=-PERSON["reward"]).drop(columns="reward")
    message = error_of(table.replace({0: None}), columns={"reward": "gain+loss"})
    assert "recode={'gain': {'': 0}, 'loss': {'': 0}}" in message


@pytest.mark.parametrize("form", ["json", "quoted", "bare", "frame"])
def test_the_space_bar_is_a_key_however_it_was_saved(tmp_path, form):
    table = PERSON.replace({"L": " ", "R": None})
    source = {
        "json": lambda: saved(tmp_path, {"a.json": table.to_json(orient="records")}),
        "quoted": lambda: saved(tmp_path, {"a.csv": table.to_csv(quoting=1, na_rep="null")}),
        "bare": lambda: saved(tmp_path, {"a.csv": table}),
        "frame": lambda: table,
    }[form]()
    data = read_data(source, recode={"choice": {" ": "go", None: "wait"}})
    assert data.steps.actions.tolist() == ["LR".index(key) for key in CHOICES]
    if form != "frame":
        assert by_command(source, ["--recode", "choice= :go,:wait"]).arm_labels == ["go", "wait"]


def test_a_space_for_a_miss_stays_a_miss(tmp_path):
    path = saved(tmp_path, {"a.csv": with_row(PERSON.assign(rt=1), " ", " ", " ").assign(x=1)})
    lines = summarise(read_data(path))
    assert (lines["misses"], lines["other columns"]) == ("1", "rt (1 blank), x")


def test_an_arm_that_one_file_spells_otherwise_is_asked_about(tmp_path):
    long = pd.concat([PERSON] * 4)
    folder = saved(tmp_path, {"a.csv": long, "b.csv": long.replace("R", "right")})
    assert "has both R and right" in error_of(folder)
    assert read_data(folder, recode={"choice": {"right": "R"}}).arm_labels == ["L", "R"]
    visits = pd.concat(
        [PERSON.assign(session=1), PERSON.replace({"L": "f", "R": "j"}).assign(session=2)]
    )
    assert "has both f, j and L, R" in error_of(visits)


@pytest.mark.parametrize(
    ("header", "values", "is_asked"),
    [
        ("choice", np.arange(1, 41) / 4, True),
        ("choice", np.arange(101), True),
        ("choice", np.arange(0, 60, 5), True),
        ("rating", np.arange(1, 8), True),
        ("choice", np.arange(1, 31), False),
        ("choice", [0.25, 0.5, 0.75], False),
    ],
)
def test_ratings_are_not_arms(header, values, is_asked):
    table = pd.DataFrame({header: np.repeat(values, 2), "reward": [0, 1] * len(values)})
    if is_asked:
        assert "look like numbers" in error_of(table, columns={"choice": header})
    else:
        assert len(read_data(table).arm_labels) == len(values)


@pytest.mark.parametrize("name", ["Total", "b total", "Mean:", "合計"])
@pytest.mark.parametrize("choice", [None, 37])
def test_a_row_of_totals_is_no_subject(name, choice):
    table = TWO.replace({"L": 1, "R": 2})
    assert "row 24, column subject: this looks like a row of totals" in error_of(
        with_row(table, choice, 14, name)
    )
    assert read_data(with_row(table, 1, 1, "c")).subjects == ("a", "b", "c")


def test_a_hidden_sheet_is_read_only_by_name(tmp_path, caplog):
    book = openpyxl.Workbook()
    for sheet, subject in ((book.active, "kept"), (book.create_sheet("excluded"), "out")):
        for row in [("subject", *PERSON), *((subject, *x) for x in PERSON.itertuples(index=False))]:
            sheet.append(row)
    sheet.sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    assert read_data(tmp_path / "a.xlsx").subjects == ("kept",)
    assert "sheet excluded is hidden" in caplog.text
    assert read_data(tmp_path / "a.xlsx", sheet="excluded").subjects == ("out",)


@pytest.mark.parametrize("by", [["subject"], ["subject", "session"], ["side"]])
def test_a_partitioned_table_is_the_table(tmp_path, by):
    table = TWO.assign(session=[1] * 6 + [2] * 6 + [1] * 6 + [2] * 6, trial=[*range(6)] * 4)
    table = table.assign(side=["x y", "z"] * 12)
    table.to_parquet(tmp_path / "study.parquet", partition_cols=by)
    data = read_data(tmp_path / "study.parquet")
    assert data.subjects == ("a", "b") and data.lengths.tolist() == [6] * 4
    assert data.steps.rewards.tolist() == WINS * 2
    assert column_values(data, "side").tolist() == table["side"].tolist()
    table.to_parquet(tmp_path / "study.parquet", partition_cols=by)  # which adds to the first
    assert "duplicate" in error_of(tmp_path / "study.parquet")


def test_parts_in_no_known_order_and_copies_are_refused(tmp_path):
    for part in (TWO[::2], TWO[1::2]):
        part.to_parquet(tmp_path / "parts", partition_cols=["subject"])
    assert "came first" in error_of(tmp_path / "parts")
    copies = saved(tmp_path / "copies", {"a.csv": TWO, "a (1).csv": TWO})
    assert "If one is a copy" in error_of(copies)


@pytest.fixture
def bids(tmp_path):
    """The outcomes follow their choices in time, but the rows are grouped by their kind."""
    files = {"participants.tsv": "participant_id\tgroup\nsub-1\tx\nsub-2\ty\n"}
    files["dataset_description.json"] = json.dumps({"Name": "cards"})
    for subject, dates in {"sub-1": (9, 2), "sub-2": (3, 4)}.items():
        lines = (
            f"ses-{x}\t2020-01-0{day}T10:00:00\t{x[1]}"
            for x, day in zip(("post", "pre"), dates, strict=True)
        )
        files[f"{subject}/{subject}_sessions.tsv"] = "\n".join(
            ["session_id\tacq_time\tdrug", *lines]
        )
        for session, wins in {"pre": WINS, "post": [0] * 11 + [1]}.items():
            picks = pd.DataFrame({"onset": np.arange(12) * 4, "kind": "pick", "choice": CHOICES})
            results = pd.DataFrame(
                {"onset": np.arange(12) * 4 + 1.5, "kind": "pay", "reward": wins}
            )
            stem = f"{subject}/ses-{session}/func/{subject}_ses-{session}_task-"
            files[f"{stem}cards_events.tsv"] = pd.concat([picks, results])
            files[f"derivatives/{stem}cards_events.tsv"] = files[f"{stem}cards_events.tsv"]
            files[f"{stem}rest_events.tsv"] = "onset\tduration\n0\t300\n"
            files[f"{stem}cards_bold.json"] = json.dumps({"RepetitionTime": 2})
            files[f"{stem}cards_channels.tsv"] = "name\ttype\nCz\tEEG\n"
    return saved(tmp_path, files)


@pytest.mark.parametrize("pattern", ["", "**/*cards_events.tsv"])
def test_a_bids_dataset_is_read_in_the_order_of_its_onsets_and_dates(bids, pattern):
    data = read_data(bids / pattern, keep={"kind": "pick"}, later="reward")
    post = [0] * 11 + [1]
    assert data.subjects == ("sub-1", "sub-2")
    assert data.steps.rewards.tolist() == WINS + post + post + WINS
    assert column_values(data, "group")[::12].tolist() == list("xxyy")
    assert column_values(data, "drug")[::12].tolist() == list("roor")


def test_bids_runs_are_in_the_order_of_their_scans_or_else_of_their_numbers(tmp_path):
    names = {
        f"sub-1/func/sub-1_task-x_dir-{way}_run-{run}": run for way, run in (("A", 2), ("P", 1))
    }
    saved(
        tmp_path, {f"{name}_events.tsv": PERSON.assign(reward=run) for name, run in names.items()}
    )
    runs = {"columns": {"block": "<file>"}, "carry_over": True}
    assert read_data(tmp_path, **runs).steps.rewards[::12].tolist() == [1, 2]
    scans = {
        "filename": [f"{x[6:]}_bold.nii.gz" for x in names],
        "acq_time": ["2020-01", "2020-02"],
    }
    saved(tmp_path, {"sub-1/sub-1_scans.tsv": pd.DataFrame(scans)})
    assert read_data(tmp_path, **runs).steps.rewards[::12].tolist() == [2, 1]


def test_a_bids_file_has_decimal_points(tmp_path):
    table = PERSON.assign(onset=[f"{n}.000" for n in range(12, 0, -1)], reward="1.250")
    data = read_data(saved(tmp_path, {"sub-1_task-x_events.tsv": table}))
    assert data.steps.actions.tolist() == ["LR".index(key) for key in CHOICES[::-1]]
    assert set(data.steps.rewards) == {1.25}


@pytest.mark.parametrize("total", [7, 0.583])
def test_a_row_of_totals_with_no_label_is_no_miss(total):
    assert "row 12, column reward: this looks like" in error_of(with_row(PERSON, None, total))
    assert summarise(read_data(with_row(PERSON, None, 0)))["misses"] == "1"


def test_a_false_start_is_not_joined_to_the_session_after_it(tmp_path):
    files = {"a 10h00.csv": TWO[:3], "a 10h05.csv": TWO[:12]}
    assert "a false start" in error_of(saved(tmp_path, files))
    assert read_data(tmp_path / "a 10h0[5].csv").lengths.tolist() == [12]


def test_inspection_gives_each_columns_kind_blanks_and_commonest_values(tmp_path):
    text = ",key,rt,n,note\n0,f,0.5,1,\n1, ,NA,2,\n2,f,0.75,x,\n"
    path = saved(tmp_path, {"a.csv": text})
    columns = aifgym.inspect(path).groups[0].columns.set_index("column")[1:]
    assert columns["kind"].tolist() == ["text", "numbers", "mixed", "empty"]
    assert columns["blanks"].tolist() == [0, 1, 0, 3]
    assert columns["commonest"]["key"] == "f (2), ' ' (1)"
    assert re.search(
        r"key +text +0 +2 +f \(2\)", CliRunner().invoke(cli, ["inspect", str(path)]).output
    )


@pytest.mark.parametrize(
    "names",
    [
        [f"p{n}_bandit_2024-0{n}.csv" for n in (1, 2)] + ["p1_survey.csv", "p2_survey.csv"],
        ["1.csv", "20.csv", "ages.csv", "log.csv"],
        ["s1/task.csv", "s2/task.csv", "s1/eyes.csv", "s2/eyes.csv"],
        ["task/a.csv", "task/b.csv", "survey/a.csv", "survey/b.csv"],
        ["a/task/1.csv", "b/task/2.csv", "a/quiz/1.csv", "b/quiz/2.csv"],
        ["x [1].csv", "x [2].csv", "y 1.csv", "y 2.csv"],
    ],
)
def test_each_group_of_files_has_a_pattern_that_reads_just_them(tmp_path, names):
    other = pd.DataFrame({"question": [1, 2], "answer": [3, 4]})
    folder = saved(tmp_path, dict(zip(names, [PERSON, PERSON, other, other], strict=True)))
    groups = sorted(aifgym.inspect(folder).groups, key=lambda x: x.columns["column"][0])
    for group, first in zip(groups, ("choice", "question"), strict=True):
        (pattern,) = group.source
        (alone,) = aifgym.inspect(pattern).groups
        assert len(alone.sheets) == 2 and alone.columns["column"][0] == first
    assert read_data(groups[0].source).lengths.tolist() == [12, 12]
    assert repr(groups[0].source[0]) in error_of(folder)


def test_a_session_that_ended_early_is_reported_and_a_pointer_never_passed_over(tmp_path, caplog):
    files = {
        "a.csv": PERSON.assign(screen="x"),
        "b.csv": "screen\nwelcome\n",
        "c.csv": "choice,x\n",
    }
    assert read_data(saved(tmp_path, files)).subjects == ("a",)
    assert "b.csv has no column of choices" in caplog.text and "c.csv has a header" in caplog.text
    (tmp_path / "d.csv").write_text("version https://git-lfs.github.com/spec/v1\nsize 5\n")
    assert "git lfs pull" in error_of(tmp_path)


def test_of_two_headers_that_differ_in_case_the_exact_spelling_wins():
    table = PERSON.assign(cue="a", Cue=["x", "y"] * 6)
    assert len(read_data(table, columns={"context": "Cue"})) == 2
    assert read_data(table, keep={"Cue": "x"}, arms="L,R").lengths.tolist() == [6]
    assert [column_values(read_data(table), name)[0] for name in ("cue", "Cue")] == ["a", "x"]
    assert "could be any of the columns cue, Cue" in error_of(table, columns={"context": "CUE"})
