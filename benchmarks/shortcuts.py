"""What each shortcut through JAX's insides earns: how many times as long a job takes without it."""

import json
import os
import sys
from functools import partial

import gymnasium as gym
from measuring import (
    best_of,
    microseconds_an_agent_step,
    print_header,
    print_row,
    script,
    simulated_subjects,
)

SHORTCUTS = ("synchronous client", "compiler options", "one_kernel", "over_lanes", "all four")
JOBS = ("efe-full step", "efe-tabular step", "m4 rollout", "efe-full rollout", "fit of 8 models")


def switch_off(shortcut: str) -> None:
    os.environ["AIFGYM_PLAIN_JAX"] = str(int(shortcut == "all four"))
    import jax

    import aifgym.fitting  # noqa: F401
    from aifgym.agents.engine.compiling import devices

    if shortcut == "synchronous client":
        devices._cpu = partial(lambda device: device, devices.on_device(jax.devices("cpu")[0]))
    elif shortcut == "compiler options":
        devices._CPU_OPTIONS.clear()
    plain = {
        "one_kernel": dict.fromkeys(["one_kernel", "loop_body"], lambda function, *_: function),
        "over_lanes": {"over_lanes": jax.vmap},
    }
    for module in [module for name, module in sys.modules.items() if name.startswith("aifgym.")]:
        vars(module).update({n: x for n, x in plain.get(shortcut, {}).items() if n in vars(module)})


def timings() -> list[float]:
    import aifgym

    env, data = gym.make("aifgym/CounterfactualBandit-v0"), simulated_subjects(40, seed=0)
    mass, taxi = gym.make("aifgym/PointMass1D-v0"), gym.make("Taxi-v4")
    return [
        microseconds_an_agent_step(mass, aifgym.make_agent("efe-full", mass, seed=0)),
        microseconds_an_agent_step(taxi, aifgym.make_agent("efe-tabular", taxi, seed=0)),
        best_of(partial(aifgym.rollout, env, "m4", 2000, steps=False)),
        best_of(partial(aifgym.rollout, "PointMass1D-v0", "efe-full", 256, steps=False)),
        best_of(partial(aifgym.fit, None, data)),
    ]


if __name__ == "__main__":
    if sys.argv[1:]:
        switch_off(sys.argv[1])
        print(json.dumps(timings()))
    else:
        usual = script("shortcuts.py", "none")[1]
        print_header("Without", *JOBS)
        for name in SHORTCUTS:
            times = zip(script("shortcuts.py", name)[1], usual, strict=True)
            print_row([name, *(without / with_it for without, with_it in times)])
