import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import aifgym
from aifgym.fitting import trial_table
from aifgym.scripts import cli


@pytest.fixture(autouse=True)
def in_a_folder_with_trials(subjects, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trial_table(subjects).replace({"subject": {"0": "=cmd()", "1": "007"}}).to_csv(
        "trials.csv", index=False
    )


def run(command, status=0):
    result = CliRunner().invoke(cli, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_fit_replay_and_simulate_in_turn():
    printed = run(
        "fit trials.csv --models m1,m2a --bounds tau=0,15 --held-out trials --check --out out"
    )
    assert printed.index("subjects: 12") < printed.index("bic (lower is better)")
    fits = pd.read_csv("out/fits.csv", dtype={"subject": str})
    assert fits["subject"][[0, 2]].tolist() == ["'=cmd()", "007"]
    assert {"report.html", "comparison.png", "held_out.csv", "stay_rates.csv"} <= {
        p.name for p in Path("out").iterdir()
    }

    run("replay trials.csv --agent m2a --fits out/fits.csv --out replay.csv")
    summed = pd.read_csv("replay.csv").groupby("subject", sort=False)["log_likelihood"].sum()
    np.testing.assert_allclose(summed, fits.query("model == 'm2a'")["log_likelihood"])

    for out in ("sim.csv", "sim.npz", "wide.csv --layout original"):
        run(f"simulate out/fits.csv --data trials.csv --repeats 2 --out {out}")
    copies = [
        aifgym.read_data(*files)
        for files in (["sim.csv"], ["sim.npz"], ["wide.csv", "wide_outcomes.csv"])
    ]
    assert len(copies[0]) == 24
    assert all((c.steps.actions == copies[0].steps.actions).all() for c in copies)


@pytest.mark.parametrize(
    ("failing", "written"),
    [
        ("aifgym.plots.write_report", {"fits.csv", "comparison.csv"}),
        ("aifgym.scripts.output.write_table", {"report.html"}),
        ("aifgym.fitting.predictive_check", {"fits.csv", "report.html"}),
    ],
)
def test_a_failure_after_the_fit_loses_neither_it_nor_earlier_results(
    failing, written, monkeypatch
):
    def fail(*arguments, **keywords):
        raise ValueError("no such filter")

    run("fit trials.csv --models m1 --out out")
    earlier = Path("out/fits.csv").read_bytes()
    monkeypatch.setattr(failing, fail)
    printed = run("fit trials.csv --models m1 --fix tau=3 --check --out out", 1)
    assert "no such filter" in printed and "partial-1" in printed
    assert written <= {path.name for path in Path("out/partial-1").iterdir()}
    assert Path("out/fits.csv").read_bytes() == earlier


def test_arguments_are_taken_as_typed_on_windows():
    script = (
        "import click, os, types, aifgym.scripts as scripts\n"
        "click.core.os = types.SimpleNamespace(**vars(os) | {'name': 'nt'})\n"
        "scripts.cli.add_command(click.Command('say', params=[click.Argument(['x'])], "
        "callback=lambda x: print(x)))\n"
        "scripts.main()"
    )
    said = subprocess.check_output([sys.executable, "-c", script, "say", "~/$HOME"], text=True)
    assert said == "~/$HOME\n"


def test_recover():
    run("recover trials.csv --generate m2a --models m1 --repeats 2 --out out")
    table = pd.read_csv("out/recovery.csv")
    assert len(table) == 48 and {"repeat", "generating_model", "true_gamma", "bic"} <= set(table)
    assert not Path("out/.chunks").exists()


def test_run_then_fit_the_recording():
    run(
        "run PointMass1D-v0 gaussian --runs 2 --set motor_noise=0.02 --set action_gain=0.7,1.4 "
        "--world-set target=-4 --out r.npz --plot r.png"
    )
    run("fit r.npz --out out")
    np.testing.assert_allclose(pd.read_csv("out/fits.csv")["action_gain"], [0.7, 1.4], rtol=0.05)


def test_benchmark_keeps_the_others_when_a_users_agent_fails():
    Path("mine.py").write_text("def broken(env, seed):\n    return 1 / 0\n")
    printed = run(
        "benchmark CounterfactualBandit-v0 --agents m1,mine.py:broken --seeds 3 --tune m1.tau=0,9 "
        "--out out",
        1,
    )
    assert "broken failed" in printed and "tau=9" in printed
    scores = pd.read_csv("out/scores.csv")
    assert list(scores) == ["agent", "seed", "return"]
    assert len(scores) == 3
    assert Path("out/learning.png").exists()


def test_list():
    printed = run("list")
    assert "aifgym/TMaze-v0" in printed and "tau=5[0,21.4876]" in printed


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("replay trials.csv --agent m1 --out ./trials.csv", "also an input"),
        ("fit trials.csv --models m5 --out out", "Did you mean"),
        ("fit trials.csv --fix alhpa=1 --out out", "Did you mean 'alpha'"),
        ("fit trials.csv --fix alpha=high --out out", "alpha must be a finite number"),
        ("fit trials.csv --models nowhere.py:x --out out", "no file nowhere.py"),
        ("fit trials.csv --out trials.csv/out", "Name a writable folder"),
        ("fit absent.csv --out out", "Cannot read absent.csv"),
        ("run PointMas1D-v0 efe", "Cannot make"),
        ("run PointMass1D-v0 efe --animate a.mp4 --out r.npz", "is a GIF"),
        ("run PointMass1D-v0 efe --runs 0", "runs must be"),
        ("simulate trials.csv --data trials.csv --out s.csv", "no column model"),
    ],
)
def test_bad_input_gives_one_message_and_writes_nothing(command, message):
    before = Path("trials.csv").read_bytes()
    assert message in run(command, 1)
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_false_on_the_command_line_is_false():
    plain = run("run CartPole-v1 random")
    assert run("run CartPole-v1 random --world-set sutton_barto_reward=False") == plain


def test_mcmc_in_a_new_process_where_threads_are_the_first_to_compile(subjects):
    pytest.importorskip("arviz")
    trial_table(subjects.select([0, 1, 2])).to_csv("few.csv", index=False)
    words = "-m aifgym.scripts fit few.csv --models m1 --method mcmc --draws 50 --out out".split()  # noqa: SIM905
    environment = os.environ | {"XDG_CACHE_HOME": str(Path.cwd())}
    done = subprocess.run([sys.executable, *words], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert Path("out/posterior_m1.nc").exists() and "r_hat" in pd.read_csv("out/group.csv")


def test_a_second_fit_replaces_all_of_the_first():
    run("fit trials.csv --models m1 --held-out trials --figures svg --out out")
    assert Path("out/held_out.csv").exists() and "<svg" in Path("out/parameters.svg").read_text()
    run("fit trials.csv --models m1 --out out")
    assert not Path("out/held_out.csv").exists() and not Path("out/parameters.svg").exists()


def test_a_world_can_come_from_a_file():
    Path("mine.py").write_text(
        "import gymnasium as gym\n"
        "def pole(steps): return gym.make('CartPole-v1', max_episode_steps=steps)\n"
    )
    assert "Mean return 4.0000 over 3" in run(
        "run mine.py:pole random --runs 3 --world-set steps=4"
    )
    assert "Cannot make mine.py:pole" in run("run mine.py:pole random", status=1)
