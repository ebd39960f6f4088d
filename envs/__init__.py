"""The registered worlds. Nothing here imports JAX."""

import gymnasium as gym

WORLDS = {
    "aifgym/CounterfactualBandit-v0": ("bandit", None, {}),
    "aifgym/PointMass1D-v0": ("point_mass", 1500, {"dimensions": 1}),
    "aifgym/PointMass2D-v0": ("point_mass", 1500, {"dimensions": 2}),
    "aifgym/Waypoints1D-v0": ("point_mass", 1500, {"dimensions": 1, "waypoint_steps": 250}),
    "aifgym/Waypoints2D-v0": ("point_mass", 1500, {"dimensions": 2, "waypoint_steps": 250}),
    "aifgym/TMaze-v0": ("tmaze", None, {}),
    "aifgym/TwoStep-v0": ("two_step", None, {}),
    "aifgym/HintTask-v0": ("hint_task", None, {}),
}

for _id, (_module, _time_limit, _options) in WORLDS.items():
    gym.register(
        _id,
        entry_point=f"aifgym.envs.{_module}:Env",
        vector_entry_point=f"aifgym.envs.{_module}:VectorEnv",
        max_episode_steps=_time_limit,
        kwargs=_options,
    )
