"""Effective draws a CPU second, of our mcmc and of Stan, for m2a on the 83 people.

    python benchmarks/peer_stan.py CMDSTAN DATA [--subjects 83] [--warmup 400] [--draws 600]

CMDSTAN is the folder with CmdStan's makefile, and DATA has Counterfactual-RL's choices.csv and
outcomes.csv. Stan samples the same model, non-centred as hBayesDM writes its own. The score is the
bulk ESS of the worst of the group's means and spreads. Our time has everything, from compiling to
the leave-one-out scores. Stan's has its warm-up and sampling, and leaves out its compiling.
"""

import argparse
import json
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import aifgym
from aifgym.fitting.methods.pooling.convergence import bulk_ess

CHAINS = 2  # of Stan's
PROGRAM = """
data {
  int subjects;
  int trials;
  array[subjects, trials] int choice;  // 0 for a miss
  array[subjects, trials] vector[4] outcome;
  vector[3] prior_mean;
  real most_tau;
}
parameters {
  vector[3] group_mean;
  vector<lower=0>[3] group_spread;
  array[subjects] vector[3] raw;
}
model {
  group_mean ~ normal(prior_mean, 1.5);
  group_spread ~ gamma(2, 1);
  for (s in 1:subjects) {
    vector[3] own = inv_logit(group_mean + group_spread .* raw[s]);
    real tau = most_tau * own[2];
    real unchosen_rate = own[1] * own[3];
    vector[4] q = rep_vector(0, 4);
    raw[s] ~ std_normal();
    for (t in 1:trials) {
      int arm = choice[s, t];
      vector[4] error = outcome[s, t] - q;
      if (arm > 0) arm ~ categorical_logit(tau * q);
      q += unchosen_rate * error;
      if (arm > 0) q[arm] += (own[1] - unchosen_rate) * error[arm];
    }
  }
}
"""


def ours(data: aifgym.Episodes) -> tuple[np.ndarray, float]:
    """Return (chains, draws, means and spreads), and the CPU seconds that they took."""
    start = time.process_time()
    posterior = aifgym.fit("m2a", data, "mcmc").posteriors["m2a"].posterior
    draws = np.concatenate([posterior["group_mean"], posterior["group_spread"]], axis=2)
    return draws, time.process_time() - start


def stans(data: aifgym.Episodes, arguments: argparse.Namespace) -> tuple[np.ndarray, float]:
    """Return the same, from CmdStan."""
    parameters, runs = aifgym.model("m2a").parameters(data.task), len(data.subjects)
    free = [parameters[name] for name in ("alpha", "tau", "gamma")]
    outcomes = data.steps.observations["outcomes"][data.observation_rows + 1]
    inputs = {
        "subjects": runs,
        "trials": int(data.lengths[0]),
        "choice": (data.steps.actions + 1).reshape(runs, -1).tolist(),
        "outcome": outcomes.reshape(runs, -1, 4).tolist(),
        "prior_mean": [float(x.unbounded(x.prior_or_default[0])) for x in free],
        "most_tau": parameters["tau"].high,
    }
    columns = [f"group_{kind}.{axis}" for kind in ("mean", "spread") for axis in (1, 2, 3)]
    lengths = [f"num_warmup={arguments.warmup}", f"num_samples={arguments.draws}"]
    with tempfile.TemporaryDirectory() as name:
        folder, chains = Path(name), []
        (folder / "m2a.stan").write_text(PROGRAM)
        (folder / "data.json").write_text(json.dumps(inputs))
        subprocess.run(
            ["make", "-s", "PRECOMPILED_HEADERS=false", folder / "m2a"],
            cwd=arguments.cmdstan,
            check=True,
        )
        start = _childrens_seconds()
        for chain in range(CHAINS):
            command = ["./m2a", "sample", *lengths, "data", "file=data.json", "init=0.5"]
            subprocess.run([*command, "random", f"seed={chain + 1}"], cwd=folder, check=True)
            chains.append(pd.read_csv(folder / "output.csv", comment="#")[columns])
    return np.array(chains), _childrens_seconds() - start


def _childrens_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def report(name: str, draws: np.ndarray, seconds: float) -> float:
    """Print one side's result, and return its effective draws a second."""
    least = bulk_ess(draws).min()
    print(
        f"{name}: least ESS {least:.0f} in {seconds:.1f} CPU s, so {least / seconds:.3g} a second"
    )
    print(f"  means and spreads {draws.mean((0, 1)).round(2)}", flush=True)
    return least / seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cmdstan", type=Path)
    parser.add_argument("data", type=Path)
    for name, default in {"--subjects": 83, "--warmup": 400, "--draws": 600}.items():
        parser.add_argument(name, type=int, default=default)
    arguments = parser.parse_args()
    study = aifgym.read_data(arguments.data / "choices.csv", arguments.data / "outcomes.csv")
    study = study.select(range(arguments.subjects))
    ratio = report("aifgym", *ours(study)) / report("Stan", *stans(study, arguments))
    print(f"aifgym gives {ratio:.0f} times Stan's effective draws a CPU second")
