"""Optimizes too_wide.py under --max-memory 1GB, and checks its amplitude without any code of tc-optimize."""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tc_optimize
from tc_optimize.contraction.costs import cost_of
from tc_optimize.rewriters.rules.contraction import _tree_file

EXAMPLE = Path(__file__).parent.parent / "examples" / "features" / "too_wide.py"
LIMIT = 10**9
TOLERANCE = 1e-3
# TensorCircuit prints its path's size, and contracts nothing at this debug level.
DEFAULT = 'tc.set_contractor("greedy", preprocessing=True, contraction_info=True, debug_level=2)'
GOOD = 'tc.set_contractor("omeco")'


def run(script):
    """What it prints, its seconds and its peak memory."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{script} failed")
    return printed, time.perf_counter() - started, usage.ru_maxrss * 1024


def with_contractor(folder, line):
    script = folder / "stock.py"
    script.write_text(
        EXAMPLE.read_text().replace("import tensorcircuit as tc\n", f"import tensorcircuit as tc\n{line}\n")
    )
    return script


def amplitude(name, script):
    printed, seconds, peak = run(script)
    value = complex(*map(float, printed.split()))
    print(f"{name}: {value:.6e} in {seconds:.0f} s, with {peak / 1e9:.2f} GB", flush=True)
    return value, peak


def main(folder, budget):
    width = float(run(with_contractor(folder, DEFAULT))[0].partition("log2[SIZE]:")[2].split()[0])
    print(f"default contractor: a tensor of 2**{width:.0f} elements, {8 * 2**width / 1e9:.0f} GB", flush=True)
    script = Path(shutil.copy(EXAMPLE, folder))
    result = tc_optimize.optimize(script, max_memory=LIMIT, budget=budget, progress=print)
    if not result.optimized:
        sys.exit(result.reason)
    ((network, tree),) = _tree_file.read(folder / _tree_file.name_for(script)).items()
    cost = cost_of(network, tree)
    print(f"search: {result.search_seconds:.0f} s, {cost.slices} slices of width {math.log2(cost.largest):.0f}")
    found, peak = amplitude("saved tree", result.optimized)
    expected, unsliced = amplitude("TensorCircuit with OMECO, unsliced", with_contractor(folder, GOOD))
    error = abs(found - expected) / abs(expected)
    print(f"relative difference {error:.0e}")
    return not (error < TOLERANCE and peak < LIMIT < unsliced and 8 * 2**width > 8 * LIMIT)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=600)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch), parser.parse_args().budget))
