"""The discrete agent beside compiled pymdp: a step, and the first call, on the same models.

Usage: discrete_models.py [--cpu] [MODEL ...]. Each figure comes from a process of its own. Both
sides follow one recorded episode, with no world in the timing, and plan at every step. The first
call is from making the agent to having taken one step, after imports.
"""

import argparse
import json
import pickle
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import print_header, print_row, script

Step = Callable[[int], None]
"""Takes in the transition with this number, and chooses the next action."""
STEPS = 40


class Job(NamedTuple):
    """A model's keywords, how to plan in it, and an episode to follow."""

    arrays: dict
    depth: int
    nodes: int  # in pymdp's tree of a sophisticated search, or 0 to score sequences
    observations: np.ndarray
    actions: np.ndarray


def from_example(env: object, modality: int, preferences: list[float]) -> dict:
    """Return one of pymdp's worlds as a model, in which only the first factor is known at first."""
    arrays = {name: [np.array(x, float) for x in getattr(env, name)] for name in "ABD"}
    arrays["D"][1:] = [np.full(len(D), 1 / len(D)) for D in arrays["D"][1:]]
    arrays["C"] = [np.zeros(len(A)) for A in arrays["A"]]
    arrays["C"][modality] = np.array(preferences, float)
    return arrays | {name: getattr(env, name) for name in ("A_dependencies", "B_dependencies")}


def sensed_factors(factors: int, size: int) -> dict:
    """Return drifting factors with a noisy sensor each. Three actions move the first."""
    same = np.eye(size)
    moves = np.stack([np.roll(same, shift, 0) for shift in (-1, 0, 1)], -1)
    own = [[f] for f in range(factors)]
    return {
        "A": [0.8 * same + 0.2 / size] * factors,
        "B": [moves] + [(0.9 * same + 0.1 / size)[..., None]] * (factors - 1),
        "C": [np.linspace(0, 1, size)] * factors,
        "D": [np.full(size, 1 / size)] * factors,
        "A_dependencies": own,
        "B_dependencies": own,
    }


def models() -> dict[str, tuple[dict, int, int]]:
    """Return each model's keywords, the depth, and the nodes of a sophisticated search.

    pymdp's cost grows with the nodes that it is given, so these just hold its whole tree.
    """
    from pymdp.envs import CueChainingEnv, GraphEnv, TMaze
    from pymdp.envs.graph_worlds import generate_connected_clusters

    cues = from_example(CueChainingEnv(), 3, [0, 2, -4])
    graph = from_example(GraphEnv(generate_connected_clusters(3, 2)[0], 4, 0), 1, [0, 1])
    maze = from_example(TMaze(reward_probability=0.8), 1, [0, 2, -2])
    return {
        "cue-chaining": (cues, 4, 0),
        "graph": (graph, 2, 0),
        "T-maze": (maze, 2, 0),
        "6-of-4": (sensed_factors(6, 4), 2, 0),
        "4-of-10": (sensed_factors(4, 10), 2, 0),
        "12-of-8": (sensed_factors(12, 8), 2, 0),
        "T-maze-sophisticated": (maze, 2, 160),
        "graph-sophisticated": (graph, 2, 200),
    }


def job_for(arrays: dict, depth: int, nodes: int) -> Job:
    """Record random actions in the model's own world."""
    from aifgym.agents import GenerativeModel

    env = GenerativeModel(**arrays).as_env(STEPS)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=STEPS)
    observations = [env.reset(seed=0)[0], *(env.step(action)[0] for action in actions)]
    return Job(arrays, depth, nodes, np.array(observations), actions)


def ours(job: Job) -> Callable[[], Step]:
    """Import aifgym, and return what makes its agent."""
    import aifgym
    from aifgym.agents import GenerativeModel

    def make() -> Step:
        model = GenerativeModel(**job.arrays)
        planner = "sophisticated" if job.nodes else "policies"
        env, actions = model.as_env(STEPS), job.actions.tolist()
        agent = aifgym.make_agent("discrete", env, model=model, depth=job.depth, planner=planner)

        def step(t: int) -> None:
            if t == 0:
                agent.reset(job.observations[0])
            agent.observe(actions[t], job.observations[t + 1], 0.0, False, False)
            agent.act()

        return step

    return make


def theirs(job: Job) -> Callable[[], Step]:
    """Import pymdp, and return what makes its agent, with the whole step in one compiled call."""
    import jax
    import jax.numpy as jnp
    from pymdp.agent import Agent
    from pymdp.planning.si import si_policy_search

    def make() -> Step:
        arrays = {k: list(map(jnp.asarray, x)) if k in "ABCD" else x for k, x in job.arrays.items()}
        agent = Agent(**arrays, policy_len=1 if job.nodes else job.depth)
        search = si_policy_search(
            job.depth,
            max_nodes=job.nodes,
            policy_prune_threshold=0.0,
            observation_prune_threshold=1e-6,  # its impossible outcomes are not quite 0
            entropy_stop_threshold=-1.0,
        )
        controls = np.zeros((STEPS, 1, len(agent.B)), np.int32)
        controls[:, 0, 0], observations = job.actions, job.observations.astype(np.int32)

        @jax.jit
        def compiled(prior: list, observation: np.ndarray, controls: np.ndarray) -> tuple:
            beliefs = agent.infer_states([outcome[None, None] for outcome in observation], prior)
            plan = search(agent, beliefs) if job.nodes else agent.infer_policies(beliefs)
            return agent.sample_action(plan[0]), agent.update_empirical_prior(controls, beliefs)

        prior = agent.D

        def step(t: int) -> None:
            nonlocal prior
            action, prior = compiled(prior if t else agent.D, observations[t], controls[t])
            np.asarray(action)

        return step

    return make


def measure(make: Callable[[], Step], clock: Callable[[], float]) -> tuple[float, float]:
    """Return the seconds of the first call, and the microseconds of a step in the best pass."""
    started = clock()
    (step := make())(0)
    first, passes, started = clock() - started, [], clock()
    while len(passes) < 2 or clock() - started < 0.5:
        step(0)
        begun, t = clock(), 0
        while t + 1 < STEPS and (t == 0 or clock() - begun < 0.3):
            step(t := t + 1)
        passes.append((clock() - begun) / t)
    return first, min(passes) * 1e6


def main() -> None:
    """Print the table, or one side's figures for one job."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        job = Job(*pickle.loads(Path(options.one[1]).read_bytes()))
        make = {"ours": ours, "theirs": theirs}[options.one[0]](job)
        print(json.dumps(measure(make, time.process_time if options.cpu else time.perf_counter)))
        return
    print_header("Model", "Depth", "Step, us", "pymdp", "Ratio", "First call, s", "pymdp")
    every = models()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.models or every:
            (path := Path(folder) / name).write_bytes(pickle.dumps(tuple(job_for(*every[name]))))
            (first, step), (their_first, their_step) = (
                script(Path(__file__).name, "--one", side, path, *["--cpu"] * options.cpu)[1]
                for side in ("ours", "theirs")
            )
            print_row(
                [name, every[name][1], step, their_step, their_step / step, first, their_first]
            )


if __name__ == "__main__":
    main()
