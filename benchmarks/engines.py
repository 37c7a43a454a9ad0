"""The native engine beside the XLA engine, PennyLane Lightning and qsim. docs/benchmarks.md gives the method."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from families import FAMILIES
from simulators import DTYPES, LAYERS, QUBITS, Figures

COLOURS = {"native": "#0072b2", "XLA": "#e69f00", "Lightning": "#009e73", "qsim": "#cc79a7"}
# Independent multiply-adds on the widest vectors, to find the core's peak rate in single precision.
_PEAK = """
#include <chrono>
#include <cstdio>
typedef float V __attribute__((vector_size(BYTES)));
int main(int count, char**) {
  V sums[12], factor = V{} + 0.5f * count;
  for (int k = 0; k < 12; k++) sums[k] = factor + float(k);
  auto start = std::chrono::steady_clock::now();
  for (long i = 0; i < 200000000; i++)
    _Pragma("GCC unroll 12") for (int k = 0; k < 12; k++) sums[k] = sums[k] * factor + factor;
  double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  for (int k = 1; k < 12; k++) sums[0] += sums[k];
  printf("%g %g", 200000000.0 * 12 * BYTES / 4 / seconds, sums[0][0]);
}
"""

Case = tuple[str, int, str]  # family, qubits and dtype


def measure(simulator: str, python: str = sys.executable, cores: int = 1) -> dict[Case, Figures]:
    command = [python, str(Path(__file__).with_name("simulators.py")), simulator, "--cores", str(cores)]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return {(name, qubits, dtype): figures for name, qubits, dtype, figures in map(json.loads, lines)}


def multiply_adds_per_second() -> float:
    from tc_runtime.engines.native import build

    size, _, flags = build.INSTRUCTION_SETS[build.instruction_set()]
    with tempfile.TemporaryDirectory() as folder:
        command = ["g++", "-O2", *flags.split(), f"-DBYTES={size}", "-xc++", "-", "-o", f"{folder}/peak"]
        subprocess.run(command, input=_PEAK.encode(), check=True)
        return float(subprocess.run([f"{folder}/peak"], stdout=subprocess.PIPE, check=True).stdout.split()[0])


def print_table(runs: dict[str, dict[Case, Figures]]) -> None:
    columns = [("native", "gradient"), ("two cores", "gradient"), ("XLA", "gradient"), ("Lightning", "gradient")]
    columns += [("native", "forward"), ("qsim", "forward")]
    print("| Circuit | Qubits | Gradient: native | on two cores | XLA | Lightning | State: native | qsim |")
    print("|---" * 8 + "|")
    for name in FAMILIES:
        for qubits in QUBITS:
            cells = [[runs[run][name, qubits, dtype].get(key) for dtype in DTYPES] for run, key in columns]
            shown = (" / ".join(f"{float(f'{1000 * x:.3g}'):g}" for x in cell if x) for cell in cells)
            print("|", " | ".join([name, str(qubits), *shown]), "|")


def print_ratios(runs: dict[str, dict[Case, Figures]]) -> None:
    def summary(label: str, ratios: list[float]) -> None:
        print(
            f"{label}: geometric mean {statistics.geometric_mean(ratios):.2f}, {min(ratios):.2f} to {max(ratios):.2f}"
        )

    native, two = runs["native"], runs["two cores"]
    for other, key in (("XLA", "gradient"), ("Lightning", "gradient"), ("qsim", "forward")):
        summary(f"{key} over {other}", [x[key] / native[case][key] for case, x in runs[other].items() if x])
    summary("second core at 20 qubits", [native[x]["gradient"] / two[x]["gradient"] for x in native if x[1] == 20])
    summary("second core on a batch", [native[x]["batch"] / two[x]["batch"] for x in native if "batch" in native[x]])
    for run in ("native", "XLA"):
        summary(f"{run} staging at 12 qubits, s", [x["staging"] for case, x in runs[run].items() if case[1] == 12])
    # The adjoint method needs 8 multiply-adds for each amplitude and rotation, and 14 for each layer of phases.
    rate = multiply_adds_per_second()
    limits = {
        dtype: LAYERS * (8 * 20 + 14) * 2**20 / rate * factor for dtype, factor in zip(DTYPES, (1, 2), strict=True)
    }
    cases = [(name, 20, dtype) for name in ("hardware-efficient", "Ising") for dtype in DTYPES]
    summary(
        f"time over the limit at {2 * rate / 1e9:.0f} GFLOP/s", [native[x]["gradient"] / limits[x[2]] for x in cases]
    )


def check_agreement(runs: dict[str, dict[Case, Figures]]) -> None:
    for name, run in runs.items():
        for case, figures in run.items():
            for key in figures.keys() & {"value", "probability"} if (name, case[0]) != ("Lightning", "SU(4)") else ():
                assert abs(figures[key] - runs["native"][case][key]) < 2e-3 * max(1, abs(figures[key])), (name, case)


def plot(runs: dict[str, dict[Case, Figures]], path: Path) -> None:
    figure, axes = plt.subplots(2, len(FAMILIES), figsize=(10, 5), sharex=True, sharey="row", layout="constrained")
    labels = {"gradient": "Value and gradient (s)", "forward": "Final state (s)"}
    for panels, (key, label) in zip(axes, labels.items(), strict=True):
        for panel, family in zip(panels, FAMILIES, strict=True):
            for name, colour in COLOURS.items():
                values = [runs[name][family, qubits, "complex64"].get(key, float("nan")) for qubits in QUBITS]
                panel.semilogy(QUBITS, values, "o-", color=colour, label=name)
            panel.set(xticks=QUBITS, **({"title": family} if key == "gradient" else {"xlabel": "Qubits"}))
        panels[0].set_ylabel(label)
    figure.legend(*axes[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers-python", default=sys.executable, help="a Python with pennylane and qsimcirq")
    parser.add_argument("--plot", type=Path, default=Path(__file__).parents[1] / "docs/engines.png")
    args = parser.parse_args()
    runs = {"native": measure("native"), "two cores": measure("native", cores=2), "XLA": measure("XLA")}
    runs |= {name: measure(name, args.peers_python) for name in ("Lightning", "qsim")}
    print_table(runs)
    print_ratios(runs)
    check_agreement(runs)
    plot(runs, args.plot)
