"""How often the intervals of effects cover the truth, over many simulated studies.

    python benchmarks/coverage_study.py [--studies 200] [--method hierarchical]

Each study has 30 people in two groups, who play a two-armed bandit once on a drug and once off
it. The groups differ in alpha, the drug raises tau by an amount that differs between people, and
age does nothing. The choices are simulated here, apart from the library.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import special

import aifgym

PEOPLE, TRIALS = 30, 40  # the trials are those of each visit
MOST_TAU = 20
FORMULAS = ["alpha ~ group + age", "tau ~ drug"]
TRUTH = {"age": 0.0, "group[T.patient]": 0.8, "drug": 0.5}
KINDS = {"age": "null", "group[T.patient]": "between subjects", "drug": "within subjects"}


def simulated_study(seed: int) -> pd.DataFrame:
    """Return one study's table of trials."""
    random = np.random.default_rng(seed)
    is_patient, drug = np.arange(PEOPLE)[:, None] % 2, np.array([0, 1])
    own_effect = random.normal(TRUTH["drug"], 0.25, (PEOPLE, 1))
    alpha = special.expit(random.normal(-1 + TRUTH["group[T.patient]"] * is_patient, 0.6))
    tau = MOST_TAU * special.expit(random.normal(-1.6, 0.5, (PEOPLE, 1)) + own_effect * drug)
    people = {
        "subject": np.arange(PEOPLE).repeat(2),
        "group": np.where(is_patient, "patient", "control").repeat(2),
        "age": random.integers(20, 60, PEOPLE).repeat(2),
        "session": np.tile([1, 2], PEOPLE),
        "drug": np.tile(drug, PEOPLE),
    }
    values, rows = np.zeros((PEOPLE, 2, 2)), []
    for trial in range(TRIALS):
        second = random.random((PEOPLE, 2)) < special.expit(tau * np.diff(values)[..., 0])
        outcomes = random.random(values.shape) < np.roll([0.7, 0.3], trial // 10)
        values += alpha[..., None] * (outcomes - values)
        shown = {f"outcome_{arm + 1}": 1 * outcomes[..., arm].ravel() for arm in range(2)}
        rows.append(
            pd.DataFrame(people | {"trial": trial + 1, "choice": 1 + second.ravel()} | shown)
        )
    return pd.concat(rows).sort_values(["subject", "session", "trial"])


def effects_of(seed: int, method: str) -> pd.DataFrame:
    """Return one study's estimates and 90% intervals."""
    fit = aifgym.fit(
        "m1", simulated_study(seed), method, effects=FORMULAS, bounds={"tau": (0, MOST_TAU)}
    )
    return fit.effects.assign(converged=fit.table["converged"].all())


def summary(effects: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each effect, from the tables of many studies."""
    truth = effects["term"].map(TRUTH)
    effects = effects.assign(truth=truth, covers=truth.between(effects["low"], effects["high"]))
    return effects.groupby(effects["term"].map(KINDS)).agg(
        studies=("truth", "size"),
        truth=("truth", "first"),
        mean_estimate=("estimate", "mean"),
        its_error=("estimate", "sem"),
        coverage=("covers", "mean"),
        converged=("converged", "mean"),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--method", default="hierarchical")
    arguments, tables = parser.parse_args(), []
    for seed in range(arguments.studies):
        tables.append(effects_of(seed, arguments.method))
        if len(tables) % 25 == 0 or len(tables) == arguments.studies:
            print(summary(pd.concat(tables, ignore_index=True)).round(3), flush=True)
