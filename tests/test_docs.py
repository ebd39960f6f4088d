"""Every example in the README and the manual runs, page by page, in an empty folder."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from aifgym.fitting import trial_table, write_study
from aifgym.scripts import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# An example that needs an extra says so in a comment.
EXTRAS = {"sb3": "stable_baselines3", "minari": "minari", "bayes": "arviz", "dask": "distributed"}
QUICK_TOURNAMENT = "--seeds 2 --deep-seeds 1 --tune-seeds 1 --episodes 1 --train-steps 200"


def run_page(page):
    """Python blocks share their names, and a block that starts with a file's name is that file."""
    names = {"__name__": "example"}
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.S):
        for extra in re.findall(r"# needs the (\w+) extra", text):
            pytest.importorskip(EXTRAS[extra])
        if file := re.match(r"# (\w+\.py)\n", text):
            Path(file[1]).write_text(text, "utf-8")
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        for line in re.findall(r"^aifgym (.*)", text.replace("\\\n", " "), re.M):
            words = shlex.split(line, comments=True)
            words += QUICK_TOURNAMENT.split() * (words[0] == "benchmark")
            result = CliRunner().invoke(cli, words, catch_exceptions=False)
            assert result.exit_code == 0, result.output
    return names


@pytest.fixture(autouse=True)
def in_a_folder_with_data(subjects, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    trial_table(subjects).to_csv("trials.csv", index=False)
    write_study(subjects, "choices.csv")
    Path("choices_outcomes.csv").rename("outcomes.csv")


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run_and_the_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / link).exists(), link
    run_page(page)


def test_the_tutorial_reproduces_the_confirmation_bias_result(shared):
    shutil.copyfile(shared / "data" / "palminteri2017" / "trials.csv", "trials.csv")
    found = run_page(ROOT / "docs" / "your-own-model.md")["fit"].by_subject("bic").mean()
    expected = {
        "one": 179.1,
        "choice": 178.2,
        "valence": 180.6,
        "confirmation": 155.0,
        "four": 161.8,
    }
    assert found.to_dict() == pytest.approx(expected, abs=0.2)
