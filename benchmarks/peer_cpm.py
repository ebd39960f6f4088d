"""The eight models in cpm-toolbox, by its fastest documented route: numba in a SessionWrapper.

Usage: peer_cpm.py CHOICES OUTCOMES mle|hierarchical
"""

import json
import sys
from typing import Any

import numba
import numpy as np
import pandas as pd
from cpm.generators import Parameters, SessionWrapper, Value
from cpm.hierarchical import EmpiricalBayes
from cpm.optimisation import FminBound

EXTRAS = ("", "g", "b", "d", "gb", "gd", "bd", "gbd")  # m1 to m4


@numba.njit(cache=True)
def chosen_probabilities(
    choices: Any, outcomes: Any, alpha: float, tau: float, gamma: float, beta: float, delta: float
) -> Any:
    q, found = np.zeros(4), np.ones(len(choices))
    for t, choice in enumerate(choices):
        if choice >= 0:
            total = 0.0
            for arm in range(4):
                total += np.exp(tau * (q[arm] - q[choice]))
            found[t] = 1 / total
        won = choice >= 0 and outcomes[t, choice] > 0
        for arm in range(4):
            rate = alpha if outcomes[t, arm] > 0 else alpha * beta
            if arm != choice:
                rate *= gamma * delta if won else gamma
            q[arm] += rate * (outcomes[t, arm] - q[arm])
    return found


def loss(predicted: Any, observed: Any, **_: Any) -> float:
    return -np.log(predicted).sum()


def optimiser(subjects: list[dict], extras: str, starts: int, prior: bool) -> Any:
    uppers = {"alpha": 1, "tau": 21.4876} | {
        n: 1 for n in ("gamma", "beta", "delta") if n[0] in extras
    }
    values = {
        name: Value(
            high / 2, 0, high, prior="truncated_normal", args={"mean": high / 2, "sd": high / 2}
        )
        for name, high in uppers.items()
    }

    def model(parameters: Any, data: Any) -> dict:
        names = ("alpha", "tau", "gamma", "beta", "delta")
        numbers = [
            float(getattr(parameters, name).value) if name in uppers else 1.0 for name in names
        ]
        return {"dependent": chosen_probabilities(data["choice"], data["outcomes"], *numbers)}

    wrapper = SessionWrapper(model=model, data=subjects[0], parameters=Parameters(**values))
    return FminBound(
        wrapper,
        subjects,
        number_of_starts=starts,
        minimisation=loss,
        prior=prior,
        ppt_identifier="ppt",
        hessian="finite_differences",
        approx_grad=True,
    )


def main(choices_file: str, outcomes_file: str, method: str) -> Any:
    choices, outcomes = (
        pd.read_csv(file, header=None).to_numpy(float) for file in (choices_file, outcomes_file)
    )
    subjects = []
    for index in range(choices.shape[1] // 4):
        own = np.s_[:, 4 * index : 4 * index + 4]
        choice = np.where(choices[own].any(1), choices[own].argmax(1), -1)
        subjects.append(
            {"ppt": index, "choice": choice, "observed": choice, "outcomes": outcomes[own].copy()}
        )
    if method == "hierarchical":
        pooled = EmpiricalBayes(
            optimiser(subjects, "gbd", 2, True), iteration=15, tolerance=0, chain=1, quiet=True
        )
        pooled.optimise()
        return int(pooled.hyperparameters["iteration"].nunique())
    found = []
    for extras in EXTRAS:
        fitter = optimiser(subjects, extras, 20, False)
        fitter.optimise(display=False)
        found.append([-float(one["fun"]) for one in fitter.fit])
    return found


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
