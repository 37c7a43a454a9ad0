"""The judge itself: false wins, what a timed trial adds to a script, and the time of --help."""

import argparse
import math
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.timing.ab_test import Goal, Stopwatch

SCRIPT = Path(__file__).with_name("short_script.py")


def seconds_of(*arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - started


def main(repeats: int, pairs: int) -> None:
    script = Candidate.read(SCRIPT)
    print(f"--help: {statistics.median(seconds_of('-m', 'tc_optimize', '--help') for _ in range(9)):.2f} s")
    with Runner.open([], 3600, allow_network=False) as runner:

        def stopwatch() -> Stopwatch:
            return Stopwatch(runner, lambda _: [], math.inf)

        for path in (SCRIPT, SCRIPT.with_name("tiny_calls.py")):
            ratios = [stopwatch().time(Candidate.read(path)).total / seconds_of(str(path)) for _ in range(pairs)]
            print(f"timed trial over bare {path.name}: median {statistics.median(ratios):.3f} of {len(ratios)} pairs")
        wins = sum(stopwatch().compare(script, script, Goal()).total.is_gain for _ in range(repeats))
        print(f"a script against itself: faster in {wins} of {repeats} comparisons")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20, help="comparisons of the script with itself")
    parser.add_argument("--pairs", type=int, default=12, help="of a timed trial and the bare script")
    main(**vars(parser.parse_args()))
