"""The charts of the HTML report, each as the address of an image that holds its own data."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from ...probes.timing.ab_test import Measurement
from ..results import Attempt
from . import formatting

_WIDTH_INCHES = 8.0
_GREY, _BLUE, _ORANGE, _PALE = "#767676", "#0072b2", "#e69f00", "#cfcfcf"
_SIDES = ("Original", "Optimized")


def _axes(height: float) -> Axes:
    axes = Figure(figsize=(_WIDTH_INCHES, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _address(axes: Axes) -> str:
    drawn = io.BytesIO()
    axes.get_figure(root=True).savefig(drawn, format="svg")  # type: ignore[union-attr]
    return "data:image/svg+xml;base64," + base64.b64encode(drawn.getvalue()).decode()


def time(measured: Measurement) -> str:
    axes, sides, left = _axes(1.9), (measured.before, measured.after), np.zeros(2)
    for name, colour in zip(formatting.parts_of(measured.before), (_GREY, _ORANGE, _BLUE, _PALE), strict=True):
        seconds = np.array([formatting.parts_of(side)[name] for side in sides])
        bars = axes.barh(_SIDES, seconds, left=left, color=colour, label=name)
        left = left + seconds
    axes.bar_label(bars, ["over " * side.unfinished + formatting.duration(side.total) for side in sides], padding=4)
    axes.set(xlabel="seconds", xlim=(0, 1.2 * left.max()), ylim=(1.6, -0.6))
    axes.legend(ncols=4, frameon=False, loc="lower left", bbox_to_anchor=(0, 1))
    return _address(axes)


def memory(measured: Measurement) -> str:
    axes, peaks = _axes(1.4), np.array([measured.before.memory, measured.after.memory])
    axes.bar_label(axes.barh(_SIDES, peaks / 1e6, color=(_GREY, _BLUE)), list(map(formatting.size, peaks)), padding=4)
    axes.set(xlabel="peak memory in MB", xlim=(0, 1.12 * peaks.max() / 1e6), ylim=(1.6, -0.6))
    return _address(axes)


def totals_by_calls(measured: Measurement, script_calls: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Project both totals over the number of calls. The steady state grows with them, and all else stays."""
    calls = np.geomspace(1, 30 * max(script_calls, measured.break_even_calls or 1, 10))
    return calls, [x.total + x.steady * (calls / script_calls - 1) for x in (measured.before, measured.after)]


def calls(measured: Measurement, script_calls: int) -> str:
    axes, (counts, totals) = _axes(3.0), totals_by_calls(measured, script_calls)
    for name, seconds, colour in zip(_SIDES, totals, (_GREY, _BLUE), strict=True):
        axes.loglog(counts, seconds, color=colour, label=name)
    axes.axvline(script_calls, color=_GREY, linestyle=":", label=f"this script: {script_calls:,}")
    if even := measured.break_even_calls:
        axes.axvline(even, color=_ORANGE, linestyle="--", label=f"break-even: {even:,}")
    axes.set(xlabel="iterations of the main loop", ylabel="seconds")
    axes.yaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:,g}", minor_formatter=NullFormatter())
    axes.legend(frameon=False)
    return _address(axes)


def hypotheses(attempts: Sequence[Attempt]) -> str:
    """Chart each attempt's gain, numbered as in the table, which also has those that were never timed."""
    timed = [(number, x, x.measurement.gain) for number, x in enumerate(attempts, 1) if x.measurement]
    axes = _axes(0.9 + 0.3 * len(timed))
    for row, (_, attempt, gain) in enumerate(timed):
        interval = [[gain.estimate - gain.low], [gain.high - gain.estimate]]
        colour = _BLUE if attempt.outcome == "kept" else _GREY
        if attempt.measurement and attempt.measurement.before.unfinished:
            axes.plot(gain.estimate, row, ">", color=colour)
            axes.annotate("at least", (gain.estimate, row), (-8, -3), textcoords="offset points", ha="right")
        else:
            axes.errorbar(gain.estimate, row, xerr=interval, fmt="o", color=colour, capsize=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(timed)), [f"{number}. {x.hypothesis.rule}, {x.outcome}" for number, x, _ in timed])
    axes.set(xscale="log", xlabel="gain over the best version before it, with its 98% interval")
    axes.set_ylim(len(timed) - 0.4, -0.6)
    axes.xaxis.set(major_locator=LogLocator(2), major_formatter="{x:g}x", minor_formatter=NullFormatter())
    return _address(axes)
