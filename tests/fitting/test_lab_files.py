"""Files as labs save them: other rows, other formats, folders, and advice that can be pasted."""

import csv
import io
import json
import re
import shlex
import zipfile

import click
import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner

from aifgym import AifgymError, read_data
from aifgym.errors import advising_for_command, option
from aifgym.fitting import summarise, trial_table
from aifgym.fitting.data.columns import column_values
from aifgym.scripts import inputs

CHOICES, WINS = list("LLRRRLRRLLLR"), [1, 0, 1, 1, 0, 0, 1, 0, 1, 1, 0, 1]
PERSON = pd.DataFrame({"choice": CHOICES, "reward": WINS})
TRIALS = list(zip(CHOICES, WINS, strict=True))


def saved(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False, sep="\t" if name.endswith("tsv") else ",")
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name if len(files) == 1 else folder


def rows(header, template, before="", after=""):
    body = "".join(template.format(c=c, w=w, n=n + 1) for n, (c, w) in enumerate(TRIALS))
    return f"{header}\n{before}{body}{after}"


def assert_is_person(data, misses=0):
    made = data.steps.actions >= 0
    assert [data.arm_labels[arm] for arm in data.steps.actions[made]] == CHOICES
    assert data.steps.rewards[made].tolist() == WINS and (~made).sum() == misses


def read_by_command(path, *arguments):
    found = []

    @click.command()
    @inputs.read_options
    def command(**options):
        with advising_for_command():
            found.append(inputs.read([path], options, []))

    CliRunner().invoke(command, arguments, catch_exceptions=False)
    return found[0]


def error_of(function, *arguments, **keywords):
    with pytest.raises(AifgymError) as error:
        function(*arguments, **keywords)
    return str(error.value)


PSYCHOPY = "welcome.started,trials.thisN,choice,reward,rt"
PICK = {"keep": {"screen": "pick"}}
TWO_ROWS = PICK | {"later": ["reward"]}
# For each file: its text, what the question must show, and the user's answer.
ASKED = {
    "screens": (
        rows("screen,choice,reward", "cross,,\npick,{c},{w}\n", "welcome,,\n", "bye,,\n"),
        r"screen +pick \(12\) +cross \(12\), welcome \(1\), bye \(1\)",
        PICK,
    ),
    "one other screen": (
        rows("screen,choice,reward", "pick,{c},{w}\n", after="bye,,\n"),
        r"pick \(12\) +bye \(1\)",
        PICK,
    ),
    "screens and practice": (
        rows("screen,block,choice,reward", "cross,,,\npick,1,{c},{w}\n", "warmup,0,L,1\n"),
        r"pick \(12\), warmup \(1\) +cross",
        PICK,
    ),
    "one screen by number": (
        rows("screen,choice,reward", "2,{c},{w}\n", "0,,\n"),
        r"screen +2 \(12\) +0 \(1\)",
        {"keep": {"screen": 2}},
    ),
    "screens by number": (
        rows("screen,choice,reward", "1,,\n2,{c},{w}\n"),
        r"screen +2 \(12\) +1 \(12\)",
        {"keep": {"screen": 2}},
    ),
    "two rows a trial": (
        rows("screen,choice,reward", "pick,{c},\nresult,,{w}\n"),
        r"(?s)pick \(12\) +result \(12\).*later=",
        TWO_ROWS,
    ),
    "two rows, with a placeholder": (
        rows("screen,choice,reward", "pick,{c},0\nresult,,{w}\n"),
        r"pick \(12\) +result \(12\)",
        TWO_ROWS,
    ),
    "two rows and no screen": (
        rows("choice,reward", "{c},\n,{w}\n"),
        "12 of 24 rows have no choice",
        {"keep": {"choice": "*"}, "later": ["reward"]},
    ),
    "jsPsych, with a miss": (
        rows(
            "stimulus,task,choice,reward",
            "+,,null,\ncards,bandit,{c},{w}\n",
            "cards,bandit,null,\n",
        ),
        r"task +bandit \(12\) +blank \(12\), bandit \(1\)",
        {"keep": {"task": "bandit"}},
    ),
    "PsychoPy": (
        rows(PSYCHOPY, ",{n},{c},{w},0.4\n", "3.2,,,,\n"),
        r"trials.thisN +1 \(1\).* blank \(1\)",
        {"keep": {"trials.thisN": "*"}},
    ),
    "PsychoPy, with practice and a miss": (
        rows(
            "instr.keys,practice.thisN,trials.thisN,key_resp.keys,reward",
            ",,{n},{c},{w}\n",
            "space,,,,\n,0,,L,1\n,,0,,0\n",
        ),
        r"key_resp.keys +text +2 +2 +L \(7\), R \(6\)",
        {"columns": {"choice": "key_resp.keys"}, "keep": {"trials.thisN": "*"}},
    ),
    "Gorilla, with a miss": (
        rows(
            "Screen Name,Zone Type,Response,reward",
            "fix,fixation,,0\npick,response_button,{c},{w}\n",
            after="pick,timelimit_screen,,0\nEND OF FILE\n",
        ),
        r"Screen Name +text +0 +3 +pick \(13\)",
        {"columns": {"choice": "Response"}, "keep": {"Screen Name": "pick"}},
    ),
    "a sound's start among the choices": (
        rows("zone type,choice,reward", "audio,SOUND ON,{w}\nbutton,{c},{w}\n"),
        "never come with the same zone type",
        {"keep": {"zone type": "button"}},
    ),
    "a break": (
        rows("choice,reward,break_time", "{c},{w},\n", after=",,31.5\n"),
        "1 of 13 rows have no choice",
        {"keep": {"choice": "*"}},
    ),
    "words for rewards": (
        rows("choice,reward", "{c},{w}\n").replace("1", "Win").replace("0", "no win"),
        "'Win': NUMBER, 'no win': NUMBER",
        {"recode": {"reward": {"Win": 1, "no win": 0}}},
    ),
    "a screen named choice": (
        rows("task,key,reward", "choice,{c},{w}\n"),
        r"key +text +0 +2 +L \(6\), R \(6\)",
        {"columns": {"choice": "key"}},
    ),
    "another header": (
        rows("key resp,reward", "{c},{w}\n"),
        "key resp +text",
        {"columns": {"choice": "key resp"}},
    ),
}


def in_the_shell(keywords):
    with advising_for_command():
        return shlex.split(" ".join(option(*keyword) for keyword in keywords.items()))


@pytest.mark.parametrize("kind", ASKED)
def test_a_question_about_structure_shows_the_columns_and_guesses_nothing(tmp_path, kind):
    text, shown, answer = ASKED[kind]
    path = saved(tmp_path, {"a.csv": text})
    question = error_of(read_data, path)
    assert re.search(shown, question)
    assert not re.search(r"keep=\{'|'(choice|subject|reward)': '\w|arms=\[", question)
    assert_is_person(data := read_data(path, **answer), int("miss" in kind))
    by_command = read_by_command(path, *in_the_shell(answer))
    assert by_command.metadata["reading"] == data.metadata["reading"]


@pytest.mark.parametrize(
    "text",
    [
        rows("choice,reward,rt,correct", "{c},{w},0.4,yes\n", after=",0,,no\n"),
        rows("choice,reward,status", "{c},{w},ok\n", after=",,timed out\n"),
        rows("choice,reward,note", "{c},{w},\n", after=",,sneezed\n"),
        rows("screen,choice,reward", "pick,{c},{w}\n", after="pick,,\n"),
    ],
)
def test_a_real_miss_raises_no_question(tmp_path, text):
    assert_is_person(read_data(saved(tmp_path, {"a.csv": text})), misses=1)


def test_keep_is_matched_and_a_slip_in_it_is_named(tmp_path):
    path = saved(tmp_path, {"a.csv": ASKED["screens and practice"][0] + "pick,1,,\n"})
    assert_is_person(read_data(path, keep={"block": 1.0, "Screen": ["pick", "cross"]}), misses=1)
    assert "Did you mean 'pick'" in error_of(read_data, path, keep={"screen": ["pik", "warmup"]})
    assert "Unknown value" in error_of(read_data, path, keep={"screen": "p.*"})
    assert "Did you mean 'screen'" in error_of(read_data, path, keep={"scren": "pick"})
    slips = ASKED["screens"][0].replace("pick", "Pick.", 1).replace("pick", "\uff50ick", 1)
    assert_is_person(read_data(saved(tmp_path, {"b.csv": slips}), keep={"screen": "pick"}))
    assert summarise(read_data(path, keep={"block": 1}))["rows not kept"] == "13"


def test_an_outcome_before_its_choice_is_not_given_to_the_trial_before(tmp_path):
    path = saved(tmp_path, {"a.csv": rows("screen,choice,reward", "cue,,{w}\npick,{c},\n")})
    assert "row 2, column reward" in error_of(
        read_data, path, keep={"screen": "pick"}, later="reward"
    )


def test_later_values_are_taken_only_when_asked_for(tmp_path):
    only_wins = "b,pick,L,\nb,pick,R,\nb,result,,1\nb,pick,,0\nb,pick,L,\n"
    text = rows("subject,screen,choice,reward", "a,pick,{c},\na,result,,{w}\n", after=only_wins)
    path = saved(tmp_path, {"a.csv": text})
    assert "later=['reward']" in error_of(read_data, path, keep={"screen": "pick"})
    assert "needs keep" in error_of(read_data, path, later="reward")
    data = read_data(path, keep={"screen": "pick"}, later="reward")
    assert data.steps.rewards.tolist() == [*WINS, 0, 1, 0, 0]


def test_a_rare_reward_on_the_next_row_is_refused(tmp_path):
    path = saved(tmp_path, {"a.csv": rows("choice,reward", "{c},{w}\n", after="L,\n,1\n")})
    assert "row 15, column reward: it has no choice" in error_of(read_data, path)


@pytest.mark.parametrize(
    ("opening", "closing"), [('"too slow', '"sneezed'), ('"', '"'), ('"he said', 'no"')]
)
@pytest.mark.parametrize("gap", [1, 6])
def test_stray_quotation_marks_never_swallow_rows(tmp_path, opening, closing, gap):
    lines = rows("choice,reward,note", "{c},{w},ok\n").split("\n")
    lines[4] = lines[4].replace("ok", opening)
    lines[4 + gap] = lines[4 + gap].replace("ok", closing)
    assert "row 5: a quotation mark" in error_of(
        read_data, saved(tmp_path, {"a.csv": "\n".join(lines)})
    )


def test_quoted_line_breaks_and_inch_marks_are_text(tmp_path):
    notes = ["<p>Pick,\nplease</p>\n", 'a 15" screen', "x" * 200_000] * 4
    limit = csv.field_size_limit(1000)
    try:
        data = read_data(saved(tmp_path, {"a.csv": PERSON.assign(note=notes)}))
    finally:
        assert csv.field_size_limit(limit) == 1000
    assert_is_person(data)
    assert data.steps.columns["note"][1] == 'a 15" screen'


def workbook(path, changes=(), merge=None):
    book = openpyxl.Workbook()
    for row in [("subject", "forced", "choice", "reward", "x"), *(("a", 0, *t, 2) for t in TRIALS)]:
        book.active.append(row)
    for place, value in dict(changes).items():
        book.active[place] = value
    for cells in merge or ():
        book.active.merge_cells(cells)
    book.save(path)
    return path


def rewritten(path, old, new, calculated=False):
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as before, zipfile.ZipFile(path, "w") as to:
        for name in before.namelist():
            part = re.sub(old, new, before.read(name))
            to.writestr(name, part.replace(b'fullCalcOnLoad="1"', b"") if calculated else part)
    return path


@pytest.mark.parametrize("place", ["A4", "B4", "C4", "D4", "D13"])
@pytest.mark.parametrize("value", ["#REF!", "#DIV/0!", "#VALUE!", "=1+0"])
def test_a_spreadsheets_errors_and_bare_formulas_are_named(tmp_path, place, value):
    message = error_of(read_data, workbook(tmp_path / "a.xlsx", {place: value}))
    assert f"row {place[1:]}, column" in message
    assert ("no stored value" if "=" in value else value) in message


def test_a_formulas_stored_value_is_read_unless_it_is_a_stand_in(tmp_path):
    def stored(value, **options):
        path = workbook(tmp_path / "a.xlsx", {"D2": "=1+0"})
        return rewritten(path, rb'<c r="D2">(<f>.*?</f>)<v ?/?>(</v>)?', value, **options)

    assert_is_person(read_data(stored(rb'<c r="D2">\1<v>1</v>')))
    assert "no stored value" in error_of(read_data, stored(rb'<c r="D2">\1<v>0</v>'))
    assert read_data(stored(rb'<c r="D2">\1<v>0</v>', calculated=True)).steps.rewards[0] == 0
    blank = read_data(stored(rb'<c r="D2" t="str">\1<v></v>', calculated=True))
    assert not blank.steps.observations["shown"][1].any()


def test_an_error_matters_only_in_a_column_that_is_used(tmp_path):
    data = read_data(workbook(tmp_path / "a.xlsx", {"E4": "#DIV/0!"}))
    assert_is_person(data)
    assert "trial 3, column x: #DIV/0!" in error_of(column_values, data, "x")
    as_text = saved(tmp_path, {"a.csv": rows("choice,reward", "{c},{w}\n", "#REF!,1\n" * 9)})
    assert "row 2, column choice: #REF!" in error_of(read_data, as_text)


def test_a_merged_cell_fills_all_its_rows(tmp_path):
    data = read_data(workbook(tmp_path / "a.xlsx", {"B2": 1}, ["A2:A13", "B2:B4", "D4:D5"]))
    assert_is_person(data)
    assert data.steps.scored.tolist() == [False] * 3 + [True] * 9


def test_a_sheet_for_each_subject(tmp_path):
    def book(**sheets):
        with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
            for title, table in sheets.items():
                table.to_excel(writer, sheet_name=title, index=False)
        return tmp_path / "a.xlsx"

    ages = pd.DataFrame({"subject": ["b", "a"], "age": [30, 20]})
    data = read_data(book(a=PERSON, b=PERSON, participants=ages, README=ages))
    assert data.subjects == ("a", "b")
    assert column_values(data, "age").tolist() == [20] * 12 + [30] * 12
    assert "sheet=['a', 'b']" in error_of(read_data, book(a=PERSON, b=PERSON, totals=ages))
    assert len(read_data(tmp_path / "a.xlsx", sheet=["a", "b"])) == 2
    path = book(**{"Session 1": PERSON, "Session 2": PERSON})
    assert "columns={'session': '<file>'}" in error_of(read_data, path)
    visits = read_data(path, columns={"session": "<file>"})
    assert visits.subjects == ("a",) and len(visits) == 2
    copies = book(raw=PERSON.assign(subject=1), clean=PERSON.assign(subject=1))
    assert "has the sheets raw, clean" in error_of(read_data, copies)
    assert_is_person(read_data(copies, sheet="clean"))


def test_json_parquet_and_other_encodings(tmp_path):
    table = PERSON.assign(subject="007", survey=[{"age": [1]}] * 12)
    records = table.to_dict("records")
    files = {
        "a.json": json.dumps(records, indent=1),
        "a.jsonl": "\n".join(map(json.dumps, records)),
        "jatos.txt": f"{json.dumps(records[:5])}\n{json.dumps(records[5:])}\n",
        "a.parquet": table.to_parquet(),
    }
    for name, content in files.items():
        assert_is_person(data := read_data(saved(tmp_path, {name: content})))
        assert data.subjects == ("007",)
    path = saved(tmp_path, {"a.csv": PERSON.assign(subject="山田").to_csv().encode("shift-jis")})
    assert read_by_command(path, "--encoding", "shift-jis").subjects == ("山田",)
    assert "cannot be read as utf-8" in error_of(read_data, path, encoding="utf-8")
    assert "cannot be read as klingon" in error_of(read_data, path, encoding="klingon")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.mat", b"MATLAB 5.0", "writetable"),
        ("a.RData", b"\x1f\x8b", "write.csv"),
        ("a.pkl", b"\x80\x04", "pickle"),
        ("a.bin", b"\0\1\2" * 99, "Save it as CSV"),
        ("a.json", b'{"choice": [1, 2]}', "list of records"),
        ("a.json", b'[{"choice": 1}, {"cho', "not valid JSON"),
        ("a.parquet", b"PAR1", "not a Parquet file"),
    ],
)
def test_another_format_is_named_in_one_line(tmp_path, name, content, words):
    message = error_of(read_data, saved(tmp_path, {name: content}))
    assert words in message and "\n" not in message


FOLDERS = {
    "notes": ({"a.csv": PERSON, "b.csv": PERSON, "README.txt": "Hi", "log.txt": "Hi"}, "a b"),
    "a folder each": ({"p1/task.csv": PERSON, "p2/task.csv": PERSON}, "p1 p2"),
    "sites": ({"x/a.csv": PERSON, "y/b.csv": PERSON}, "a b"),
    "materials": ({"a.csv": PERSON, "b.csv": PERSON, "lists/1.csv": "x,y\n1,2"}, "a b"),
    "results": ({"a.csv": PERSON, "b.csv": PERSON, "r/fits.csv": "", "r/report.html": ""}, "a b"),
}


@pytest.mark.parametrize("kind", FOLDERS)
def test_folders(tmp_path, kind):
    files, subjects = FOLDERS[kind]
    data = read_data(saved(tmp_path, files))
    assert data.subjects == tuple(subjects.split()) and data.lengths.tolist() == [12, 12]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.csv": PERSON, "b.csv": "response,reward\nL,1"}, "b.csv has no column choice"),
        ({"a.txt": PERSON, "b.txt": "response,reward\nL,1"}, "b.txt has no column choice"),
        ({"a.csv": PERSON, "old/b.csv": PERSON}, "trials both in"),
        ({"a.csv": PERSON, "a.json": PERSON.to_json(orient="records")}, "the same trials"),
        ({f"{d}/{s}.csv": PERSON for d in "xy" for s in "ab"}, "the same name"),
        ({f"{d}/a.csv": PERSON.assign(subject="a") for d in "xy"}, "session"),
        ({f"a_visit{n}.csv": PERSON.assign(subject="a") for n in (1, 2)}, "session"),
        ({f"{n}.csv": PERSON.assign(participant="a") for n in (1, 2)}, "no column subject"),
    ],
)
def test_no_file_of_a_folder_is_lost_or_doubled(tmp_path, files, words):
    assert words in error_of(read_data, saved(tmp_path, files))


def test_files_of_one_name_are_still_told_apart(tmp_path):
    saved(tmp_path, {"x/sub-1.csv": PERSON, "y/sub-1.csv": PERSON})
    for sources in ([tmp_path / "x", tmp_path / "y"], [PERSON, PERSON]):
        data = read_data(sources, columns={"session": "<file>"})
        assert len(data.subjects) == 1 and data.lengths.tolist() == [12, 12]


def test_a_pattern_picks_files(tmp_path):
    saved(tmp_path, {"a.csv": PERSON, "old/b.csv": PERSON})
    assert read_data(tmp_path / "*.csv").subjects == ("a",)
    assert read_data(f"{tmp_path}/**/*.csv").subjects == ("a", "b")


def test_a_bids_dataset(tmp_path):
    files = {
        f"sub-{s}/ses-{v}/beh/sub-{s}_ses-{v}_task-cards_run-{run}_events.tsv": PERSON
        for s in ("01", "02")
        for v in ("pre", "post")
        for run in (1, 2)
    }
    files["participants.tsv"] = (
        "participant_id\tgroup\tage\nsub-02\tpatient\tn/a\nsub-01\tcontrol\t20"
    )
    files |= dict.fromkeys(["participants.json", "dataset_description.json"], '{"Name": "x"}')
    files |= {"sub-01/sub-01_sessions.tsv": "session_id\tx\n1\t2", "derivatives/x.tsv": PERSON}
    assert "columns={'block': '<file>'}" in error_of(read_data, saved(tmp_path, files))
    runs = {"columns": {"block": "<file>"}}
    data = read_data(tmp_path, **runs, carry_over=True)
    assert data.subjects == ("sub-01", "sub-02") and data.lengths.tolist() == [24] * 4
    assert column_values(data, "group")[[0, -1]].tolist() == ["control", "patient"]
    np.testing.assert_array_equal(column_values(data, "age")[[0, -1]], [20, np.nan])
    assert read_data(tmp_path, **runs, keep={"group": "patient"}).subjects == ("sub-02",)


def test_a_table_of_subjects():
    trials = pd.concat([PERSON.assign(subject=1), PERSON.assign(subject=2)])
    people = pd.DataFrame({"participant_id": ["sub-02", "sub-01"], "age": [30, 20], "reward": 9})
    data = read_data(trials, subjects=people)
    assert column_values(data, "age")[[0, -1]].tolist() == [20, 30]
    assert data.steps.rewards.max() == 1
    assert "no row for the subjects 1" in error_of(read_data, trials, subjects=people[:1])
    assert "listed twice" in error_of(read_data, trials, subjects=people.iloc[[0, 1, 1]])
    assert "not as in" in error_of(read_data, trials.assign(age=20), subjects=people)


@pytest.mark.parametrize("header", ["participant", "Subj_ID", "Participant Private ID", "who"])
def test_several_people_never_pass_for_one(tmp_path, header):
    path = saved(
        tmp_path, {"all.csv": rows(f"{header},choice,reward", "a,{c},{w}\n") + "b,L,1\n" * 2}
    )
    assert re.search(rf"(?s)no column subject.*{header} +text", error_of(read_data, path))
    assert read_data(path, columns={"subject": header}).subjects == ("a", "b")
    assert read_data(path, columns={"subject": None}).subjects == ("all",)


def test_sums_and_recoding():
    table = pd.DataFrame(
        {"choice": ["a", "B", "x"], "win-amount": [5, 1.125, 0], "cost": [2, 0, 0]}
    )
    options = {"recode": {"choice": {"a": "B", "b": "a", "x": None}}}
    for text, rewards in {"win-amount - cost": [3, 1.125], "-cost": [-2, 0]}.items():
        data = read_data(table, columns={"reward": text}, **options)
        assert data.steps.rewards[:2].tolist() == rewards
        assert data.steps.actions.tolist() == [1, 0, -1]
    table = pd.DataFrame({"choice": [1, 2], "gain": [5, 5], "loss": [2, None]})
    assert "has no column reward" in error_of(read_data, table)
    options = {"columns": {"reward": "gain-loss"}}
    assert "recode={'loss': {'': 0}}" in error_of(read_data, table, **options)
    assert read_data(table, **options, recode={"loss": {"": 0}}).steps.rewards.tolist() == [3, 5]
    assert "Unknown column" in error_of(read_data, table, columns={"reward": "gain*2"})
    assert "Did you mean 'block'" in error_of(read_data, table, columns={"blok": "gain"})


def test_other_columns_with_decimal_commas_are_numbers(tmp_path):
    text = "choice;reward;x;y\nL;1;0,5;1,250\nR;0;1,250;3\n"
    data = read_data(saved(tmp_path, {"a.csv": text}))
    assert column_values(data, "x").tolist() == trial_table(data)["x"].tolist() == [0.5, 1.25]
    assert column_values(data, "y").tolist() == [1.25, 3]
    for unsettled in (text.replace("0,5", "5"), text.replace("L;1", "L;0.5")):
        data = read_data(saved(tmp_path, {"a.csv": unsettled}))
        assert "could be 1250 or 1.25" in error_of(column_values, data, "y")


GORILLA, BUTTON = {"columns": {"choice": "Response", "reward": "Correct"}}, "response_button_text"
SIDES = {"columns": {"option_1": "on_left", "option_2": "on_right"}}


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("stray_quotes.csv", {}, "row 5"),
        ("two_rows_a_trial.csv", {}, "rows have no choice"),
        ("two_rows_a_trial.csv", PICK, "later=['reward']"),
        ("two_rows_a_trial.csv", PICK | {"later": "reward"}, (1, 12, 7)),
        ("screens.csv", {}, "rows have no choice"),
        ("screens.csv", PICK, (1, 12, 7)),
        ("screens_block.csv", {}, "rows have no choice"),
        ("screens_block.csv", PICK, (1, 12, 7)),
        ("screens.json", {}, (1, 240, 140)),
        ("losses_only.csv", {}, (1, 12, -5)),
        ("losses_flipped.csv", {}, (1, 12, -7)),
        ("pairs_first_trial_dropped.csv", {}, (2, 11, 7)),
        ("one_person.csv", {}, (1, 12, 7)),
        ("rare_arm_and_none.csv", {}, "missing=['None']"),
        ("rare_arm_and_none.csv", {"missing": "None"}, (1, 42, 21)),
        ("two_word_miss.csv", {}, "missing=['too slow']"),
        ("with_notes", {}, (2, 24, 14)),
        ("nested", {}, (2, 24, 14)),
        ("visits", {}, (4, 24, 14)),
        ("sides_swap.csv", SIDES, "arms=['left', 'right']"),
        ("sides_swap.csv", SIDES | {"arms": ["left", "right"]}, (1, 12, 12)),
        ("gain_and_loss.csv", {}, "has no column reward"),
        ("gain_and_loss.csv", {"columns": {"reward": "gain+loss"}}, (1, 12, -30)),
        ("worded_outcomes.csv", {}, "recode={'reward': {'win': NUMBER, 'lose': NUMBER}}"),
        ("worded_outcomes.csv", {"recode": {"reward": {"win": 1, "lose": 0}}}, (1, 12, 7)),
        ("open/blank_is_no_reward.csv", {}, "If a blank means no reward"),
        ("open/space_bar.json", {"columns": {"choice": "response"}}, "every choice is <space>"),
        ("open/two_spellings", {}, "two spellings of the same arms"),
        ("open/ratings.csv", {}, "look like numbers, such as ratings"),
        ("open/two_tasks", {}, "task='doors' or task='slots'"),
        ("open/two_tasks", {"task": "slots"}, (1, 6, 3)),
        ("open/bids", {}, (2, 12, 6)),
        ("open/bids/**/*_beh.tsv", {"keep": {"group": "a"}}, (1, 6, 3)),
        ("open/gorilla_events.csv", GORILLA, "4 of 16 rows have no choice"),
        ("open/gorilla_events.csv", GORILLA | {"keep": {"Zone Type": BUTTON}}, (1, 6, 3)),
        ("open/case_twins.csv", {"columns": {"context": "Stimulus"}}, (2, 8, 4)),
        ("open/pandas_index.csv", {}, "has no column choice"),
        ("open/edataaid.txt", {}, "ExperimentName"),
        ("open/aborted", {}, (1, 6, 3)),
        ("open/three_decimals.tsv", {}, (2, 6, 3)),
        ("open/lfs_pointer.csv", {}, "Git LFS pointer"),
    ],
)
def test_the_sample_files(shared, name, options, expected):
    """`expected` is part of a question, or the episodes, scored trials and total reward."""
    if isinstance(expected, str):
        assert expected in error_of(read_data, shared / "inputs" / name, **options)
    else:
        data = read_data(shared / "inputs" / name, **options)
        assert (len(data), data.steps.scored.sum(), data.returns.sum()) == expected
