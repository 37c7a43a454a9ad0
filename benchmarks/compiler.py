"""The circuit compiler beside stock TensorCircuit, scan + MVP and PennyLane Lightning. See docs/benchmarks.md."""

import argparse
import json
import math
import statistics
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from families import FAMILIES

QUBITS = (12, 16, 20)
LAYERS = 12
VERSIONS = {"stock": "as written", "scan": "scan + MVP", "lightning": "Lightning", "compiled": "compiled"}
COLOURS = {"stock": "#999999", "scan": "#e69f00", "lightning": "#009e73", "compiled": "#0072b2"}

Figures = dict[str, float]


def measure(version: str, family: str, qubits: int, layers: int, cap: float, python: str = sys.executable) -> Figures:
    """In a fresh process; empty if that passes the cap."""
    command = [python, str(Path(__file__).with_name("one_circuit.py")), version, family, str(qubits), str(layers)]
    try:
        figures: Figures = json.loads(subprocess.run(command, stdout=subprocess.PIPE, timeout=cap, check=True).stdout)
    except subprocess.TimeoutExpired:
        return {}
    return figures | {"staging": sum(figures.get(stage, 0.0) for stage in ("trace", "lower", "compile"))}


def side_by_side(cap: float, lightning_python: str) -> dict[tuple[str, int], dict[str, Figures]]:
    rows: dict[tuple[str, int], dict[str, Figures]] = {}
    print("| Circuit | Qubits | Staging s: as written | scan + MVP | compiled |", end="")
    print(" Steady ms: as written | scan + MVP | Lightning | compiled |\n" + "|---" * 9 + "|")
    for family in FAMILIES:
        too_slow: set[str] = set()  # staged for half the cap at a smaller size already
        for qubits in QUBITS:
            row = rows[family, qubits] = {}
            for version in VERSIONS:
                python = lightning_python if version == "lightning" else sys.executable
                row[version] = {} if version in too_slow else measure(version, family, qubits, LAYERS, cap, python)
                if not row[version] or row[version]["staging"] > cap / 2:
                    too_slow.add(version)
            same = [x["value"] for version, x in row.items() if x and (version, family) != ("lightning", "SU(4)")]
            assert max(same) - min(same) < 1e-3, row
            cells = [row[version].get("staging") for version in VERSIONS if version != "lightning"]
            cells += [x and 1000 * x["steady"] for x in row.values()]
            shown = [f"{float(f'{x:.3g}'):g}" if x else "-" for x in cells]
            print("|", " | ".join([family, str(qubits), *shown]), "|", flush=True)
    ratios = [row["lightning"]["steady"] / row["compiled"]["steady"] for row in rows.values() if row["lightning"]]
    print(f"\nSpeed over Lightning's: geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
    return rows


def depth() -> None:
    print("\n| Circuit | Lower + compile s: 12 layers | 120 layers | Tracing ms per gate | States at 20 x 40 |")
    print("|---" * 5 + "|")
    for family in FAMILIES:
        shallow, deep = (measure("compiled", family, 12, layers, 600) for layers in (LAYERS, 10 * LAYERS))
        cells = [x["lower"] + x["compile"] for x in (shallow, deep)] + [1000 * deep["trace"] / deep["gates"]]
        cells.append(measure("compiled", family, 20, 40, 600)["buffer_states"])
        print("|", " | ".join([family, *(f"{x:.2f}" for x in cells)]), "|", flush=True)


def plot(rows: dict[tuple[str, int], dict[str, Figures]], path: Path) -> None:
    figure, axes = plt.subplots(2, len(FAMILIES), figsize=(10, 5), sharex=True, sharey="row", layout="constrained")
    for panels, (key, label) in zip(
        axes, {"staging": "Staging (s)", "steady": "Value and gradient (s)"}.items(), strict=True
    ):
        for panel, family in zip(panels, FAMILIES, strict=True):
            for version, name in VERSIONS.items():
                values = [rows[family, qubits][version].get(key) or math.nan for qubits in QUBITS]
                panel.semilogy(QUBITS, values, "o-", color=COLOURS[version], label=name)
            panel.set(xticks=QUBITS, **({"title": family} if key == "staging" else {"xlabel": "Qubits"}))
        panels[0].set_ylabel(label)
    figure.legend(*axes[1][0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", type=float, default=150, help="seconds for each process")
    parser.add_argument("--lightning-python", default=sys.executable, help="a Python with pennylane-lightning")
    parser.add_argument("--plot", type=Path, default=Path(__file__).parents[1] / "docs/compiler.png")
    args = parser.parse_args()
    plot(side_by_side(args.cap, args.lightning_python), args.plot)
    depth()
