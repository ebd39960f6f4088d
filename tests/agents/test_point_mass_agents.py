import gymnasium as gym
import numpy as np
import pytest
from scipy import linalg

import aifgym
from aifgym import AifgymError


def world(name="PointMass", dimensions=1, **options):
    return gym.make(f"aifgym/{name}{dimensions}D-v0", **options)


def by_run(episodes, group, name):
    """(runs, steps, ...), at the moments when actions were chosen."""
    values = getattr(episodes.steps, group)[name]
    values = values[episodes.observation_rows] if group == "infos" else values
    return values.reshape(len(episodes), episodes.lengths[0], -1)


def test_the_teaching_agents_match_the_reference(reference):
    for run in reference("point_mass.json")["runs"]:
        env = world(dimensions=len(run["target"]), target=run["target"], observation_noise=0)
        episodes = aifgym.rollout(env, run["agent"])
        assert episodes.returns[0] == pytest.approx(run["total_reward"], abs=1e-4)
        for step, position in run["position_after_n_steps"].items():
            np.testing.assert_allclose(
                episodes.steps.infos["position"][int(step)], position, atol=1e-4
            )


def test_the_gaussian_agents_first_step_by_hand():
    agent, o, g, S = aifgym.make_agent("gaussian", world()), 0.3, -4.0, 4.01
    agent.reset(np.array([o, 0, g]))
    mean = -0.2 * (-o / S - g / 25 + 0.1 * 0.5 * (-0.5 * g))
    sigma = 2 * np.exp(-0.01 * (4 / S - 4 * o**2 / S**2 - 1 + 4 / 25))
    beliefs = agent.beliefs
    assert (beliefs["mean"][0], beliefs["sigma"]) == pytest.approx((mean, sigma))
    assert beliefs["complexity"] == pytest.approx(
        np.log(5 / sigma) + (sigma**2 + (mean - g) ** 2) / 50 - 0.5
    )
    assert agent.act()[0] == pytest.approx(0.2 * 0.1 * 0.5 * (g - mean) / 20)


@pytest.mark.parametrize(("dimensions", "optimum"), [(1, -56.181414), (2, -79.163100)])
def test_efe_full_reaches_the_optimum(dimensions, optimum):
    assert aifgym.rollouts.best_return(world(dimensions=dimensions)) == pytest.approx(
        optimum, abs=1e-4
    )
    episodes = aifgym.rollout(world(dimensions=dimensions), "efe-full", runs=32, details=True)
    assert 1 <= episodes.returns.mean() / optimum <= 1.005
    assert np.abs(by_run(episodes, "infos", "position")[:, -1] - [10, 7][:dimensions]).max() < 0.02


def test_agents_are_not_told_the_friction():
    facts = [aifgym.make_agent("efe-full", world(friction=b)).task.facts for b in (1, (3, 9))]
    assert facts[0] == facts[1]


@pytest.mark.parametrize("dimensions", [1, 2])
def test_efe_full_tracks_friction_with_calibrated_intervals(dimensions):
    episodes = aifgym.rollout(world("Waypoints", dimensions), "efe-full", runs=100, details=True)
    moving = np.linalg.norm(by_run(episodes, "infos", "velocity")[:, 500:560], axis=2).max(1) > 1
    close = np.abs(by_run(episodes, "beliefs", "friction")[:, 560, 0] - 5) < 0.5
    assert moving.sum() > 80 and close[moving].mean() >= 0.9
    for belief, sigma, truth in (
        ("mean", "sigma", "position"),
        ("friction", "friction_sigma", "friction"),
    ):
        errors = by_run(episodes, "beliefs", belief) - by_run(episodes, "infos", truth)
        z = np.abs(errors) / by_run(episodes, "beliefs", sigma)
        assert 0.6 < (z < 1).mean() < 0.82 and 0.92 < (z < 1.96).mean() < 0.99


@pytest.mark.parametrize("friction", [(0, 20), (20, 0)])
def test_efe_full_is_stable_at_extreme_friction_and_ten_times_the_noise(friction):
    env = world("Waypoints", friction=friction, observation_noise=0.2)
    ours, fixed = (
        aifgym.rollout(env, name, runs=16).returns.mean() for name in ("efe-full", "lqr")
    )
    assert ours > 1.02 * fixed


def test_an_epistemic_agent_probes_and_learns_the_friction():
    env = world(target=0, friction=8, max_episode_steps=300)
    episodes = aifgym.rollout(env, "efe-full", runs=16, epistemic_weight=np.repeat([0, 0.1], 8))
    speed = np.abs(by_run(episodes, "infos", "velocity")).max((1, 2))
    error = np.abs(by_run(episodes, "beliefs", "friction")[:, -1, 0] - 8)
    sigma = by_run(episodes, "beliefs", "friction_sigma")[:, -1, 0]
    assert speed[8:].min() > 3 * speed[:8].max()
    assert error[8:].mean() < error[:8].mean() / 5 and sigma[8:].mean() < sigma[:8].mean() / 5


def test_the_regulator_solves_the_riccati_equation():
    agent = aifgym.make_agent("lqr", world(), assumed_friction=2)
    agent.reset(np.zeros(3))
    A, B, R = np.array([[1 - 1e-5, 0.0098], [-1e-3, 0.98]]), np.array([[1e-4], [0.01]]), 1e-5
    P = linalg.solve_discrete_are(A, B, np.diag([0.01, 0]), R)
    np.testing.assert_allclose(
        agent.beliefs["gain"], (B.T @ P @ A / (R + B.T @ P @ B))[0], rtol=1e-6
    )


def test_divergence_names_the_step():
    with pytest.raises(AifgymError, match=r"Run 0: .*diverged.* at step \d+"):
        aifgym.rollout(world(), "deterministic", belief_rate=5)


def test_no_likelihood_without_motor_noise():
    with pytest.raises(AifgymError, match="zero motor noise"):
        aifgym.replay("gaussian", aifgym.rollout(world(), "gaussian"))


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("deterministic", {"action_gain": 1.3, "motor_noise": 0.05}),
        ("gaussian", {"action_gain": 0.8, "motor_noise": 0.02}),
        ("efe", {"assumed_friction": 6.0, "motor_noise": 0.001}),
        ("efe-full", {"effort_scale": 3.0, "motor_noise": 0.05}),
    ],
)
def test_parameters_are_recovered(name, truth):
    env = world("Waypoints", max_episode_steps=400) if name == "efe-full" else world()
    row = aifgym.fit(name, aifgym.rollout(env, name, **truth)).table.iloc[0]
    assert row["converged"] and row[list(truth)].to_dict() == pytest.approx(truth, rel=0.1)
    assert not row.get("no_gradient")  # steep as these likelihoods are, they have no jump
