import html.parser

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

import aifgym
from aifgym import plots
from aifgym.agents import GenerativeModel, tmaze_model
from aifgym.fitting import trial_table


def by_title(figure):
    figure.canvas.draw()
    return {axes.get_title(): axes for axes in figure.axes}


def line(axes, label):
    return next(one for one in axes.lines if one.get_label() == label)


def test_the_point_mass_figure_shows_the_recording():
    episodes = aifgym.rollout("PointMass2D-v0", "gaussian")
    axes = by_title(plots.plot_point_mass(episodes))
    position = axes["Position and belief"]
    np.testing.assert_array_equal(
        line(position, "position 2").get_ydata(), episodes.steps.infos["position"][:-1, 1]
    )
    assert line(position, "friction changes").get_xdata()[0] == 5.0
    assert (
        axes["Path, with two-sigma ellipses"].patches[0].width
        == 4 * episodes.steps.beliefs["sigma"][0]
    )


def test_the_curve_within_an_episode_adds_up_to_the_mean_return():
    standings = aifgym.benchmark("CartPole-v1", ["random"], 5, episodes=1)
    curve = line(plots.plot_learning(standings).axes[0], "random").get_ydata()
    assert curve.sum() == pytest.approx(standings.scores["return"].mean())


def test_the_animation_moves(tmp_path):
    plots.animate(
        aifgym.rollout(gym.make("aifgym/PointMass2D-v0", max_episode_steps=20), "gaussian"),
        tmp_path / "a.gif",
    )
    with Image.open(tmp_path / "a.gif") as image:
        assert image.n_frames > 10


def test_the_discrete_figure_uses_the_models_names_after_saving(tmp_path):
    maze = tmaze_model()
    model = GenerativeModel(
        maze.A,
        maze.B,
        maze.C,
        maze.D,
        d=[None, [1, 1]],
        states={"place": None, "side": ["$l$^", "r"]},
    )
    aifgym.rollout("TMaze-v0", "discrete", episodes=5, model=model).save(tmp_path / "x.npz")
    axes = by_title(plots.plot_episodes(aifgym.load_episodes(tmp_path / "x.npz")))
    assert axes["Belief in side"].get_yticklabels()[1].get_text() == "r"
    assert len(axes["Fastest-growing counts of d[side]"].lines) == 2


def test_the_bandit_figure_shows_counts_and_terms():
    axes = by_title(plots.plot_bandit(aifgym.rollout("CounterfactualBandit-v0", "novelty")))
    assert {"choices", "counts of wins", "novelty", "G"} <= axes.keys()


def test_the_report_is_self_contained_and_ids_stay_text(subjects, tmp_path):
    name, tags, texts = "<script>alert(1)</script>$x^$", [], []
    table = trial_table(subjects).replace({"subject": {"0": name}})
    plots.write_report(
        aifgym.fit(["m1", aifgym.model("m2a", name)], table), tmp_path / "report.html"
    )
    parser = html.parser.HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert name in texts and "script" not in dict(tags) and aifgym.__version__ in texts
    links = [value for _, attributes in tags for key, value in attributes if key in ("src", "href")]
    assert len(links) == 2 and all(link.startswith("data:image/png") for link in links)


def test_one_axis_and_any_world_that_renders_can_be_animated(tmp_path):
    mass = gym.make("aifgym/PointMass1D-v0", max_episode_steps=20)
    plots.animate(aifgym.rollout(mass, "gaussian"), tmp_path / "mass.gif")
    maze = gym.make("aifgym/TMaze-v0", moves=9, render_mode="rgb_array")
    played = aifgym.rollout(maze, "random", runs=2, episodes=2, seed=3)
    plots.animate(played, tmp_path / "maze.gif", episode=3, world=maze)
    for name in ("mass.gif", "maze.gif"):
        with Image.open(tmp_path / name) as image:
            assert image.n_frames > 4
    other = gym.make("aifgym/TMaze-v0", moves=9, reward_probability=0.2, render_mode="rgb_array")
    with pytest.raises(aifgym.AifgymError, match="does not repeat the recording"):
        plots.animate(played, tmp_path / "maze.gif", episode=3, world=other)


def test_friction_is_never_drawn_below_zero_and_no_legend_covers_data():
    env = gym.make("aifgym/Waypoints1D-v0", max_episode_steps=40)
    figure = plots.plot_episodes(aifgym.rollout(env, "efe-full"))
    figure.draw_without_rendering()
    (shaded,) = figure.axes[-1].collections
    assert shaded.get_paths()[0].vertices[:, 1].min() == 0
    for axes in filter(lambda axes: axes.get_legend(), figure.axes):
        assert not any(axes.get_legend().get_window_extent().overlaps(x.bbox) for x in figure.axes)
