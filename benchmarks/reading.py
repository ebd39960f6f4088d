"""How long `read_data` takes for a million rows, and how much memory.

Run it as `python benchmarks/reading.py`. Each file is read in a new process, whose peak memory
includes the imports.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

SUBJECTS, TRIALS = 2000, 500


def write_files(folder: Path) -> None:
    """Write a million rows in each form. Every reaction time differs, which is the costly case."""
    random, rows = np.random.default_rng(0), SUBJECTS * TRIALS
    table = pd.DataFrame(
        {
            "subject": np.repeat([f"s{number}" for number in range(SUBJECTS)], TRIALS),
            "trial": np.tile(np.arange(TRIALS) + 1, SUBJECTS),
            "choice": random.integers(1, 3, rows),
            "reward": random.integers(0, 2, rows),
            "rt": random.lognormal(size=rows).round(9),
        }
    )
    table.to_csv(folder / "bandit.csv", index=False)
    table.to_parquet(folder / "bandit.parquet")
    gaussian = table.assign(reward=random.normal(size=rows).round(6))
    gaussian.to_csv(folder / "decimal_commas.csv", index=False, sep=";", decimal=",")
    second = {name: random.integers(1, 3, rows) for name in ("state_2", "choice_2")}
    two_step = table.rename(columns={"choice": "choice_1"}).assign(**second)
    two_step.to_csv(folder / "two_step.csv", index=False)


def measure(path: Path) -> None:
    """Read one file, and print the time and the peak memory."""
    from aifgym.fitting import read_data

    wall, cpu = time.perf_counter(), time.process_time()
    data = read_data(path)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak /= 1e6 if sys.platform == "darwin" else 1e6 / 1024
    steps = data.lengths.sum()
    print(f"{path.name:>20}: {steps:,} steps in {wall:.1f} s ({cpu:.1f} s of CPU), {peak:.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as name:
            write_files(Path(name))
            for file in sorted(Path(name).iterdir()):
                subprocess.run([sys.executable, __file__, file], check=True)
