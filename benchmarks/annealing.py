"""The built-in annealer and slicer against cotengra's own, from the same tree and in the same time.

python annealing.py [--seconds S] [--repeats N]
"""

import argparse
import math
import random
import statistics
import time

from contraction import HARD, network_of
from tc_optimize.contraction.costs import WRITE_WEIGHT, cost_of
from tc_optimize.contraction.finders import cotengra_finder
from tc_optimize.contraction.finders.annealing import HOTTEST, annealed
from tc_optimize.contraction.slicing import sliced

SCORE = f"combo-{WRITE_WEIGHT}"
# The slicers must make the largest tensor this much smaller.
SHRINKING = 2**3


def timed(function, *args, **kwargs):
    started = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - started


def our_annealing(network, tree, seconds):
    return annealed(network, tree, seconds, WRITE_WEIGHT, None, random.choice(HOTTEST))


def their_annealing(network, tree, sweeps):
    steps = max(2, round(math.sqrt(sweeps)))
    theirs = cotengra_finder._theirs(network, tree)
    theirs.simulated_anneal_(tsteps=steps, numiter=max(1, round(sweeps / steps)), minimize=SCORE)
    return cotengra_finder._ours(network, theirs)


def their_slicing(network, tree, limit):
    theirs = cotengra_finder._theirs(network, tree)
    return cotengra_finder._ours(network, theirs.slice_(target_size=limit, minimize=SCORE, allow_outer=False))


def median(network, repeats, function, *args):
    runs = [timed(function, network, *args) for _ in range(repeats)]
    work = statistics.median(math.log10(cost_of(network, tree).work) for tree, _ in runs)
    return f"{work:.2f} in {statistics.median(seconds for _, seconds in runs):.2f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="for each annealing")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| Circuit | Start | Annealed, built in | cotengra | Sliced, built in | cotengra |")
    for circuit in HARD:
        network = network_of(circuit)
        start = cotengra_finder.tuned(network, "greedy", 0.5, WRITE_WEIGHT)
        pace = (timed(their_annealing, network, start, 16)[1] - timed(their_annealing, network, start, 4)[1]) / 12
        good = our_annealing(network, start, 1)
        limit = cost_of(network, good).largest // SHRINKING
        cells = [
            median(network, options.repeats, our_annealing, start, options.seconds),
            median(network, options.repeats, their_annealing, start, options.seconds / pace),
            median(network, options.repeats, sliced, good, limit),
            median(network, options.repeats, their_slicing, good, limit),
        ]
        print(f"| {circuit} | {math.log10(cost_of(network, start).work):.2f} | {' | '.join(cells)} |", flush=True)
