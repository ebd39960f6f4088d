"""What each part of the search earns: how a fit's time and optima change without it."""

import json
import sys
from functools import lru_cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from measuring import best_of, print_header, print_row, script, simulated_subjects
from scipy.optimize import minimize

import aifgym
from aifgym.agents import BanditAgent, Parameter, Softmax
from aifgym.agents.engine.compiling import compiled, cpu, lanes
from aifgym.fitting.optimising import bundling, objective, race, search
from aifgym.fitting.optimising.likelihood import Run

JOBS = ("8 models", "novelty", "16 parameters", "a threshold")
_LAGS, _MISSED = 10, 0.01  # trials, nats


class Lagged(BanditAgent):
    """A learning rate for each arm, and a weight for each of the last few choices."""

    parameters = (
        {"tau": Parameter(3, 0, 30), "start_value": Parameter(0, -1, 1)}
        | {f"alpha_{arm}": Parameter(0.3, 0, 1) for arm in range(4)}
        | {f"lag_{lag}": Parameter(0, -5, 5) for lag in range(_LAGS)}
    )

    def start(self, p, observation):
        return {"q": jnp.full(4, p.start_value), "past": jnp.zeros((_LAGS, 4))}

    def policy(self, p, state):
        habit = sum(getattr(p, f"lag_{lag}") * state["past"][lag] for lag in range(_LAGS))
        return Softmax(p.tau * state["q"] + habit)

    def update(self, p, state, step):
        chosen, outcomes, shown = self.trial(step)
        rates = jnp.stack([getattr(p, f"alpha_{arm}") for arm in range(4)])
        q = state["q"] + rates * shown * (outcomes - state["q"])
        return {"q": q, "past": jnp.concatenate([chosen[None], state["past"][:-1]])}


class Satisficing(BanditAgent):
    """Prefers the arms whose values pass a threshold."""

    parameters = {
        "alpha": Parameter(0.3, 0, 1, free=False),
        "tau": Parameter(3, 0, 30),
        "threshold": Parameter(0, -1, 1),
    }

    def start(self, p, observation):
        return {"q": jnp.zeros(4)}

    def policy(self, p, state):
        return Softmax(p.tau * (state["q"] > p.threshold))

    def update(self, p, state, step):
        _, outcomes, shown = self.trial(step)
        return {"q": state["q"] + p.alpha * shown * (outcomes - state["q"])}


@lru_cache
def loss_and_gradient(likelihood, varying):
    """Of one start, compiled. Like ours, it is in reverse mode where there are many parameters."""

    def at(point, steps, table, first, length, model):
        lane, run = table.of_lanes(model), Run(steps, first, length)
        values, pull = jax.vjp(partial(lane.values, xp=jnp), point)
        if len(point) > 8:
            value, by_value = likelihood.gradient(run, list(values), varying, 256)
            whole = jnp.stack([by_value.get(index, 0.0) for index in range(len(values))])
            return -value, -pull(whole)[0]
        jacobian = jax.jacfwd(partial(lane.values, xp=jnp))(point)
        found = likelihood.derivatives(
            run, list(values), {index: jacobian[index] for index in varying}, len(point)
        )
        return -found.value, -found.gradient

    return compiled(at, cpu())


def scipy_race(target, given, best):
    """The same starts, each descended by L-BFGS-B."""
    bundler = target._bundler
    function = loss_and_gradient(bundler._likelihood, bundler._varying)
    for run, model, point in zip(*given, strict=True):
        data = *bundler._tables[cpu()], bundler._firsts[run], bundler._lengths[run], model
        found = minimize(
            lambda *given: tuple(map(np.asarray, function(*given))),
            point,
            data,
            "L-BFGS-B",
            True,
            bounds=[(0, 1)] * len(point),
        )
        if found.fun < best.loss[run, model]:
            best.points[run, model], best.loss[run, model] = found.x, found.fun


PLAIN = {
    "our optimiser, for SciPy's": (search, {"race": scipy_race}),
    "dropping beaten starts": (race, {"_is_beaten": lambda descent, *_: descent.done}),
    "starts from neighbours": (search, {"_MAX_ROUNDS": 1}),
    "scanning for jumps": (search, {"scan": lambda *_: None}),
    "forward mode": (objective, {"_MOST_FORWARD_AXES": 0}),
    "reverse mode": (objective, {"_MOST_FORWARD_AXES": 10**6}),
    "threads": (bundling, {"_THREADS_FROM_WORK": np.inf}),
    "storing long chains": (lanes, {"computing_once": lambda apply: apply}),
    "our logarithms": (lanes, {"_LOGARITHMS": {}}),
}


def fits(repeats: int) -> list[tuple[float, list[float]]]:
    """For each job, its time once compiled, and its log-likelihoods."""
    data, found = simulated_subjects(12, seed=0), []
    for models in (None, "novelty", Lagged, Satisficing):
        table = aifgym.fit(models, data).table
        taken = best_of(partial(aifgym.fit, models, data), repeats)
        found.append((taken, table["log_likelihood"].tolist()))
    return found


def cell(without: list, usual: list) -> str:
    missed = np.sum(np.array(without[1]) < np.array(usual[1]) - _MISSED)
    bettered = np.sum(np.array(without[1]) > np.array(usual[1]) + _MISSED)
    counts = [f"{n} {how}" for n, how in ((missed, "worse"), (bettered, "better")) if n]
    return ", ".join([f"{without[0] / usual[0]:.2f}", *counts])


if __name__ == "__main__":
    if sys.argv[1:]:
        module, changes = PLAIN.get(sys.argv[1], (search, {}))
        for name, value in changes.items():
            getattr(module, name)  # a renamed part must not pass for one that earns nothing
            setattr(module, name, value)
        print(json.dumps(fits(1 if "race" in changes else 3)))
    else:
        usual = script("search.py", "none")[1]
        print_header("Without", *JOBS)
        for name in PLAIN:
            print_row([name, *map(cell, script("search.py", name)[1], usual)])
