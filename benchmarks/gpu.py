"""The original study's 19,920 fits on JAX's default device, against the CPU's results.

Usage: gpu.py [EPISODES.npz], by default of 83 simulated subjects.
"""

import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from measuring import process, seconds, simulated_subjects

import aifgym

ON_CPU = """
import sys, jax, aifgym
jax.config.update("jax_platforms", "cpu")
aifgym.fit(None, sys.argv[1]).table.to_csv(sys.argv[2])
"""


def main() -> None:
    data = aifgym.load_episodes(sys.argv[1]) if sys.argv[1:] else simulated_subjects(83)
    simulated = aifgym.simulate(aifgym.fit(None, data), repeats=30, model="m4")
    fits = []
    times = [seconds(lambda: fits.append(aifgym.fit(None, simulated))) for _ in range(4)]
    print(
        f"{len(fits[0].table)} fits on {jax.devices()[0].device_kind}, in seconds: "
        f"{np.round(times, 2)}"
    )
    with tempfile.TemporaryDirectory() as name:
        episodes, table = Path(name, "simulated.npz"), Path(name, "cpu.csv")
        simulated.save(episodes)
        process(sys.executable, "-c", ON_CPU, episodes, table)
        gaps = (fits[-1].table["log_likelihood"] - pd.read_csv(table)["log_likelihood"]).abs()
    print(f"Log-likelihoods differ from the CPU's by at most {gaps.max():.2g}.")


if __name__ == "__main__":
    main()
