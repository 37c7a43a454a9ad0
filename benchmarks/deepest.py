"""Seeks the deepest 12-qubit circuit that TensorCircuit compiles in ten minutes, and compiles it both ways."""

import argparse
import math

from compiler import Figures, measure

CAP = 600
FAMILY = "hardware-efficient"


def report(version: str, layers: int) -> Figures:
    figures = measure(version, FAMILY, 12, layers, CAP + 10)
    shown = f"{figures['staging']:.1f} s, {figures['peak_mb']:.0f} MB" if figures else f"over {CAP} s"
    print(f"{version}, {layers} layers: {shown}", flush=True)
    return figures


def main(first: int, runs: int) -> None:
    """Each run aims a little under the cap, by the power law through the last two."""
    tried = {layers: report("stock", layers) for layers in (first // 2, first)}
    for _ in range(runs):
        (few, short), (many, long) = sorted((n, x["staging"]) for n, x in tried.items() if x)[-2:]
        aim = int(many * (0.9 * CAP / long) ** (math.log(many / few) / math.log(long / short)))
        aim = min([aim, *((many + n) // 2 for n, figures in tried.items() if not figures)])
        if aim > many:
            tried[aim] = report("stock", aim)
    deepest = max(layers for layers, figures in tried.items() if figures)
    stock, compiled = tried[deepest], report("compiled", deepest)
    time, memory = (stock[figure] / compiled[figure] for figure in ("staging", "peak_mb"))
    print(f"{time:.0f}x less time, {memory:.1f}x less memory")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=16, help="layers to start from")
    parser.add_argument("--runs", type=int, default=3, help="runs near the cap")
    main(**vars(parser.parse_args()))
