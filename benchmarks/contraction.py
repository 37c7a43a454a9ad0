"""Searched trees against TensorCircuit's default contractor, and against OMECO and cotengra alone.

python contraction.py speed|flops|plan [--seconds S]
"""

import argparse
import json
import math
import shutil
import subprocess
import sys
import tempfile
import time
from multiprocessing import Pool
from pathlib import Path

import numpy as np

from tc_optimize.contraction.costs import WRITE_WEIGHT, cost_of
from tc_optimize.contraction.finders import cotengra_finder
from tc_optimize.contraction.finders.omeco_finder import Annealed
from tc_optimize.contraction.search import search, unavailable
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.machine import core_count
from tc_optimize.probes.running.runner import Runner
from tc_optimize.skill.trees.capture_networks import capture

SCRIPT = Path(__file__).with_name("wide_circuits.py")
# The default contractor can still run these.
RUNNABLE = ["grid 25 12", "chain 30 16", "qaoa 20 3"]
# On these the methods differ.
HARD = ["grid 64 24", "chain 100 28", "qaoa 60 4"]


def printed(*words):
    return json.loads(subprocess.run([sys.executable, *map(str, words)], stdout=subprocess.PIPE, check=True).stdout)


def network_of(circuit):
    with Runner.open(circuit.split(), 600, allow_network=False) as runner:
        (captured,) = capture(runner, Candidate.read(SCRIPT), 300).networks
    return captured.network


def speed(seconds):
    """The real circuit under jit, in a fresh process for each side."""
    gains = []
    for circuit in RUNNABLE:
        with tempfile.TemporaryDirectory() as folder:
            script, words = shutil.copy(SCRIPT, folder), circuit.split()
            options = ["--json", "--save", "--calls", 1000, "--budget", 4 * seconds]
            found = printed("-m", "tc_optimize", "paths", script, *options, "--", *words)
            before, after = printed(script, *words), printed(script, *words, found["saved"])
        error = np.linalg.norm(np.subtract(before["result"], after["result"])) / np.linalg.norm(before["result"])
        gains.append(before["steady"] / after["steady"])
        print(
            f"{circuit}: search {found['networks'][0]['search_seconds']:.0f} s; "
            f"first call {before['first']:.1f} -> {after['first']:.1f} s; "
            f"steady {before['steady'] * 1e3:.1f} -> {after['steady'] * 1e3:.1f} ms, {gains[-1]:.1f}x; "
            f"relative difference {error:.0e}",
            flush=True,
        )
        if not error < 1e-3:
            sys.exit("The results differ.")
    return max(gains) >= 10 and min(gains) >= 1


def omeco_alone(network, seconds, weight):
    """Short runs find its pace, and a long one takes the rest of the time."""
    deadline, sweeps, trees = time.perf_counter() + seconds, 100, []
    while sweeps >= 100:
        started = time.perf_counter()
        trees.append(Annealed(network, sweeps, weight).tree)
        now = time.perf_counter()
        sweeps = min(int(sweeps * (deadline - now) / (now - started)), 10**9 if trees[1:] else 4 * sweeps)
    return trees


def cotengra_alone(network, seconds, weight):
    """With its own tuner, and its own reconfiguring of every trial."""
    import cotengra

    score = f"combo-{weight}" if weight else "flops"
    optimizer = cotengra.HyperOptimizer(
        ["greedy", "kahypar"], minimize=score, max_time=seconds, max_repeats=sys.maxsize, parallel=False
    )
    return [cotengra_finder._ours(network, optimizer.search(*cotengra_finder._described(network)))]


def flops(seconds):
    """Every contender has all cores. A rival gets the whole time for each aim, and the search serves both in one."""
    rivals, ratios = [cotengra_alone] + [omeco_alone] * ("omeco" not in unavailable()), []
    for circuit in HARD:
        network = network_of(circuit)
        ours = [row.cost for row in search(network, seconds)]
        for weight in (0, WRITE_WEIGHT):
            logs = {}

            def least(costs, weight=weight):
                return math.log10(min(costs, key=lambda cost: cost.flops + weight * cost.write).flops)

            for rival in rivals:
                started = time.perf_counter()
                with Pool(core_count()) as pool:
                    trees = pool.starmap(rival, [(network, seconds, weight)] * core_count())
                name = f"{rival.__name__} in {time.perf_counter() - started:.0f} s"
                logs[name] = least(cost_of(network, tree) for some in trees for tree in some)
            ratios.append(10 ** (least(ours) - min(logs.values())))
            theirs = ", ".join(f"{name} {log:.2f}" for name, log in logs.items())
            print(f"{circuit}, weight {weight}: log10 FLOPs {least(ours):.2f}; {theirs}; {ratios[-1]:.2g}x", flush=True)
    return max(ratios) <= 1.1


def plan(seconds):
    slices = []
    for circuit in ("chain 100 28", "ladder 100 28"):
        best = search(network_of(circuit), seconds, max_elements=2**30)[0]
        logs = math.log10(best.cost.flops), math.log2(best.cost.largest), math.log2(best.cost.write)
        figures = "log10 FLOPs {:.2f}, width {:.0f}, log2 write {:.1f}".format(*logs)
        print(f"{circuit}: {figures}, slices {best.cost.slices}, by {best.method}", flush=True)
        slices.append(best.cost.slices if best.fits else math.inf)
    return max(slices) <= 2


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "flops", "plan"])
    parser.add_argument("--seconds", type=float, default=10, help="for each search")
    options = parser.parse_args()
    sys.exit(None if globals()[options.part](options.seconds) else "The aim was missed.")
