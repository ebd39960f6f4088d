"""How near `efe-full` comes to the best return, and how often its intervals hold the truth."""

import numpy as np

import aifgym

RUNS = 100


def control(dimensions):
    world = f"aifgym/PointMass{dimensions}D-v0"
    played = aifgym.rollout(world, "efe-full", RUNS, details=True)
    last = np.cumsum(played.lengths + 1) - 1
    targets = played.steps.observations[last, 2 * dimensions :]
    distance = np.linalg.norm(played.steps.infos["position"][last] - targets, axis=1)
    cost = played.returns.mean() / aifgym.rollouts.best_return(world)
    return {
        "Cost, as a multiple of the optimum": f"{cost:.4f}",
        "Largest final distance from the target": f"{distance.max():.3f}",
    }


def calibration(dimensions):
    played = aifgym.rollout(f"aifgym/Waypoints{dimensions}D-v0", "efe-full", RUNS, details=True)
    beliefs, infos, rows = played.steps.beliefs, played.steps.infos, played.observation_rows
    errors = {
        "Position": (beliefs["mean"] - infos["position"][rows]) / beliefs["sigma"],
        "Friction": (beliefs["friction"] - infos["friction"][rows]) / beliefs["friction_sigma"],
    }
    return {
        f"{name} inside its 68% and 95% intervals": ", ".join(
            f"{(np.abs(z) < reach).mean():.0%}" for reach in (0.994, 1.96)
        )
        for name, z in errors.items()
    }


if __name__ == "__main__":
    columns = [control(dimensions) | calibration(dimensions) for dimensions in (1, 2)]
    print("| | 1D | 2D |\n|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]} | {columns[1][name]} |")
