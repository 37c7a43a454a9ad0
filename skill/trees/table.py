"""What `paths` found, as JSON and as tables, in the same units for every method."""

import dataclasses
import math
from typing import Any

from rich.console import Console
from rich.table import Table

from ...contraction.costs import Cost
from ...contraction.search import Row, unavailable
from ..output import formatting
from .benchmark_trees import Finalist
from .search_script import MOST_MEASURED, Paths, Searched

BASELINE = "TensorCircuit"
_UNITS = (
    "FLOPs: log10 of the multiply-adds of all slices. Size and write: log2 of the elements. (): median of the runs."
)


def _logs(cost: Cost) -> dict[str, float]:
    return {
        "log10_flops": math.log10(max(1, cost.flops)),
        "log2_largest": math.log2(cost.largest),
        "log2_write": math.log2(max(1, cost.write)),
    }


def _row(row: Row) -> dict[str, Any]:
    plain = ("method", "write_weight", "slicer", "repeats", "search_seconds", "slicing_seconds", "fits")
    slices = {"sliced_indices": len(row.tree.sliced), "slices": row.cost.slices}
    return {name: getattr(row, name) for name in plain} | _logs(row.cost) | slices | {"median": _logs(row.median)}


def _finalist(one: Finalist) -> dict[str, Any]:
    speed = one.speed and dataclasses.asdict(one.speed)
    return _row(one.row) | {"measured": speed, "projected": one.projected, "reason": one.reason}


def _network(one: Searched) -> dict[str, Any]:
    plain = ("file", "line", "dtype", "backend", "traced", "gradient", "calls")
    return {name: getattr(one.captured, name) for name in plain} | {
        "tensors": len(one.captured.raw.inputs),
        "simplified_tensors": len(one.captured.network.inputs),
        "max_elements": one.max_elements,
        "search_seconds": one.search_seconds,
        "default": one.default and _finalist(one.default),
        "rows": list(map(_row, one.rows)),
        "finalists": [_finalist(x) | {"break_even_calls": one.break_even(x)} for x in one.finalists],
        "best": _row(one.best) | vars(one.captured.network) | vars(one.best.tree),
    }


def document(result: Paths) -> dict[str, Any]:
    networks = list(map(_network, result.networks))
    return {
        "networks": networks,
        "unsearched": result.unsearched,
        "caveat": result.caveat,
        "unavailable": unavailable(),
    }


def _count(number: int) -> str:
    return f"{number:,}" if number < 10**9 else f"10^{math.log10(number):.1f}"


def _name(row: Row) -> str:
    weight = "" if row.write_weight is None else f" {row.write_weight:g}"
    return f"{row.method}{weight}, {row.slicer} slices" if row.slicer else f"{row.method}{weight}"


def _cells(name: str, row: Row, limited: bool) -> list[str]:
    pairs = zip(_logs(row.cost).values(), _logs(row.median).values(), (2, 0, 1), strict=True)
    logs = [f"{best:.{n}f} ({median:.{n}f})" if row.repeats > 1 else f"{best:.{n}f}" for best, median, n in pairs]
    slices = [f"{row.slicing_seconds:.1f}", str(len(row.tree.sliced)), _count(row.cost.slices)] if limited else []
    return [name if row.fits else f"{name} (too large)", str(row.repeats), f"{row.search_seconds:.1f}", *logs, *slices]


def _speeds(one: Finalist) -> list[str]:
    if (speed := one.speed) is None:
        return [one.reason, "", ""]
    steady = formatting.duration(speed.steady_seconds) + (" (projected)" if one.projected else "")
    return [formatting.duration(speed.compile_seconds), steady, formatting.size(x) if (x := speed.memory_bytes) else ""]


def _table(headings: list[str], rows: list[list[str]]) -> Table:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    return table


def _headline(one: Searched) -> str:
    captured, cost = one.captured, one.best.cost
    return (
        f"{captured.file}:{captured.line}: {len(captured.raw.inputs)} tensors, {len(captured.network.inputs)} once "
        f"simplified; {_count(captured.calls)} x {'gradient' if captured.gradient else 'value'}. The best tree takes "
        f"10^{math.log10(max(1, cost.flops)):.2f} FLOPs at width {math.log2(cost.largest):.0f}, "
        + (f"in {_count(cost.slices)} slices." if cost.slices > 1 else "unsliced.")
        + ("" if one.best.fits else " No tree fits into --max-memory.")
    )


def _tables(one: Searched) -> list[Table]:
    limited, default = one.max_elements is not None, [one.default] if one.default else []
    headings = ["Method", "Runs", "Search s", "FLOPs", "Size", "Write"]
    if limited:
        headings += ["Slicing s", "Sliced", "Slices"]
    rows = [*(_cells(BASELINE, x.row, limited) for x in default), *(_cells(_name(x), x, limited) for x in one.rows)]
    speeds = [[BASELINE, *_speeds(x), ""] for x in default]
    for finalist in one.finalists:
        calls, is_measured = one.break_even(finalist), bool(one.default and one.default.speed)
        if is_measured:
            pays = f"call {_count(calls)}" if calls else "never"
        else:
            pays = f"call {_count(calls)} (predicted)" if calls else ""
        speeds.append([_name(finalist.row), *_speeds(finalist), pays if finalist.speed else ""])
    return [_table(headings, rows), _table(["Finalist", "Compile", "Steady", "Memory", "Pays from"], speeds)]


def show(result: Paths) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 160
    for number, one in enumerate(result.networks):
        console.print(_headline(one), style="bold", soft_wrap=True)
        for table in _tables(one) if number < MOST_MEASURED else []:
            console.print(table, "")
    notes = [_UNITS if result.networks else "The script contracts no network that is large enough for a search."]
    if result.unsearched:
        notes.append(f"{result.unsearched} more networks were not searched. Raise --budget.")
    if result.caveat:
        notes.append(f"There may be more networks: {result.caveat}")
    notes += [f"{name} is not installed. {remedy}" for name, remedy in unavailable().items()]
    console.print("\n".join(notes), soft_wrap=True)
