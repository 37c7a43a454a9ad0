"""Optimizes the jobs in jobs/ as they are, and then checks each result from outside by short runs.

python long_jobs.py [NAME ...] --out DIR

The constant that sets a job's length is lowered in the original and in the optimized script. Runs at two lengths give
the numbers to compare and the time of one iteration, from which the full time is projected. A stopped run resumes.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
from scripts import optimize

JOBS = Path(__file__).with_name("jobs")
# The longer run must take this much more time than the shorter, or their difference would be mostly noise.
LEAST_DIFFERENCE_SECONDS = 10


def timed_run(script: Path, constant: str, length: int) -> tuple[float, np.ndarray]:
    """Return the seconds of a run of that length, and the numbers in its last line."""
    shortened = script.with_name("shortened.py")
    shortened.write_text(re.sub(rf"(?m)^{constant} = \d+", f"{constant} = {length}", script.read_text()))
    started = time.perf_counter()
    printed = subprocess.check_output([sys.executable, shortened.name], cwd=script.parent, text=True)
    return time.perf_counter() - started, np.array(printed.splitlines()[-1].split()[1:], float)


def projected(script: Path, constant: str, short: list[int]) -> tuple[float, np.ndarray]:
    """Return the seconds of the full job, and its results at the two short lengths."""
    full = int(re.findall(rf"(?m)^{constant} = (\d+)", script.read_text())[0])
    low, high = short
    (least, first), (most, second) = (timed_run(script, constant, length) for length in short)
    while most - least < LEAST_DIFFERENCE_SECONDS and high < full:
        high = min(full, 4 * high)
        most = timed_run(script, constant, high)[0]
    return most + (most - least) * (full - high) / (high - low), np.concatenate([first, second])


def row_of(name: str, lengths: dict, out: Path) -> dict:
    saved, folder = out / f"{name}.json", out / name
    if not saved.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        script = Path(shutil.copy(JOBS / f"{name}.py", folder))
        found = optimize(script, "")
        result = found["result"]
        before, expected = projected(script, **lengths)
        after, numbers = projected(folder / (result.get("optimized") or script.name), **lengths)
        np.testing.assert_allclose(numbers, expected, rtol=2e-3, atol=2e-3)
        row = {"before": before, "after": after, "reported": result["speedup"] or 1, "search": found["search_seconds"]}
        saved.write_text(json.dumps(row))
    return json.loads(saved.read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    jobs, gains = tomllib.loads((JOBS / "lengths.toml").read_text()), []
    print("| Job | Seconds | Speed-up | Reported | Search, s |\n|---|---|---|---|---|")
    for job in arguments.names or jobs:
        x = row_of(job, jobs[job], arguments.out.resolve())
        gains.append(x["before"] / x["after"])
        times = f"{x['before']:,.0f} to {x['after']:,.0f}"
        print(f"| `{job}` | {times} | {gains[-1]:.1f} | {x['reported']:.1f} | {x['search']:.0f} |", flush=True)
    print(f"\nGeometric mean: {statistics.geometric_mean(gains):.1f}")
