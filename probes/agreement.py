"""Compares what two trials let out, each number within a tolerance that comes from its own noise."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .harness.numbers import EXACT
from .harness.records import NUMBERS_FILE, Item
from .trials import Trial

Floats = NDArray[np.float64]

# A number may differ by this many times what the perturbation of the gates moved it.
MOVEMENT_FACTOR = 30
# A number that moves by less than this share of itself is firm: its agreement is evidence.
FIRM_BELOW = 1e-6
# A movement of this share of the largest number would let a mistake of single-precision size pass.
BLURRED_ABOVE = 1e-8
# A number that moves by more than this share is a clock reading or pure noise, and says nothing
# about its neighbours.
LOOSE_ABOVE = 0.5
CHAOTIC_WITHIN = 30
# Seconds since 1970 move by little of themselves, and are no results either.
TIME_STAMPS_ABOVE = 1e9


@dataclass(frozen=True)
class Tolerance:
    relative: float  # of the number itself
    of_largest: float  # of the largest number in its line or array
    last_digit: bool  # whether a number that is known only as printed may be off in its last digit


DOUBLE = Tolerance(1e-9, 1e-13, last_digit=False)
SINGLE = Tolerance(1e-4, 1e-5, last_digit=True)


class Results:
    """The items of one trial, with their numbers."""

    def __init__(self, trial: Trial) -> None:
        self.record = trial.record
        with np.load(trial.folder / NUMBERS_FILE) as saved:
            self.values: Floats = saved["values"]
            self.steps: Floats = saved["steps"]
        self.channels: dict[str, list[Item]] = defaultdict(list)
        for item in trial.record.items:
            self.channels[item.channel].append(item)

    def of(self, item: Item) -> Floats:
        return self.values[item.start : item.stop]

    def show(self, item: Item | None) -> str:
        if item is None:
            return "nothing"
        text = item.text
        for value in self.of(item)[: text.count("#")]:
            text = text.replace("#", f" {value:.6g} ", 1)
        return repr(" ".join(text.split())[:120])


@dataclass
class Agreement:
    """How one channel or function compares."""

    name: str
    numbers: int = 0
    firm: int = 0
    largest_difference: float = 0.0  # among those that are not sensitive, relative to the largest beside it
    sensitive: int = 0  # numbers and lines that move with rounding or with the clock
    blurred: bool = False  # rounding has grown in some number, and could hide a mistake there
    fault: str = ""
    doubt: str = ""
    firm_positions: list[NDArray[np.intp]] = field(default_factory=list)  # in the candidate's numbers


@dataclass(frozen=True)
class Sides:
    original: Results
    noisy: Results | None  # the original again, with perturbed gates and another clock
    candidate: Results
    tolerance: Tolerance


def compare_outputs(sides: Sides) -> list[Agreement]:
    original, candidate = sides.original.channels, sides.candidate.channels
    noisy = (sides.noisy or sides.original).channels
    # A file that is named after the time has another name under the other clock.
    renamed = dict(zip([c for c in original if c not in noisy], [c for c in noisy if c not in original], strict=False))
    return [
        compare_items(
            name, sides, original.get(name, []), noisy.get(renamed.get(name, name), []), candidate.get(name, [])
        )
        for name in dict.fromkeys([*original, *candidate])
    ]


def compare_items(name: str, sides: Sides, original: list[Item], noisy: list[Item], candidate: list[Item]) -> Agreement:
    agreement = Agreement(name)
    if any(item.opaque for item in original) and any(item.opaque for item in candidate):
        if [item.text for item in original] != [item.text for item in candidate]:
            agreement.doubt = f"{name} has other bytes, in a format that cannot be read as numbers"
        return agreement
    first, second = Counter(item.text for item in original), Counter(item.text for item in noisy)
    unstable = {text for text in first | second if first[text] != second[text]}
    agreement.sensitive = sum(first[text] for text in unstable)
    original, noisy, candidate = (
        [x for x in items if x.text not in unstable] for items in (original, noisy, candidate)
    )
    for position in range(max(len(original), len(candidate))):
        ours, theirs = (items[position] if position < len(items) else None for items in (original, candidate))
        if ours is None or theirs is None or ours.text != theirs.text:
            shown = sides.original.show(ours), sides.candidate.show(theirs)
            agreement.fault = f"{name}: the original has {shown[0]} where the candidate has {shown[1]}"
            return agreement
    # The same words can come in another order under noise, so they are paired by their count.
    moved: dict[str, list[Item]] = defaultdict(list)
    for item in reversed(noisy):
        moved[item.text].append(item)
    earlier: dict[str, Floats] = {}
    for ours, theirs in zip(original, candidate, strict=True):
        _compare_numbers(agreement, sides, ours, moved[ours.text].pop(), theirs, earlier)
        if agreement.fault:
            break
    return agreement


def largest_error(exact: Results, rough: Results, agreements: list[Agreement]) -> float:
    """Of the firm numbers of a run in lower precision, each relative to the largest beside it."""
    if [item.text for item in exact.record.items] != [item.text for item in rough.record.items]:
        return math.inf
    groups = (at for agreement in agreements for at in agreement.firm_positions if at.size)
    errors = [_distance(exact.values[at], rough.values[at]).max() / np.abs(exact.values[at]).max() for at in groups]
    return float(max(errors, default=math.inf))


def _distance(a: Floats, b: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        distance = np.abs(a - b)
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0.0, np.nan_to_num(distance, nan=np.inf, posinf=np.inf))


def _compare_numbers(
    agreement: Agreement, sides: Sides, ours: Item, noisy: Item, theirs: Item, earlier: dict[str, Floats]
) -> None:
    expected, found = sides.original.of(ours), sides.candidate.of(theirs)
    if not expected.size:
        return
    steps = sides.original.steps[ours.start : ours.stop]
    their_steps = sides.candidate.steps[theirs.start : theirs.stop]
    size = np.nan_to_num(np.abs(expected), nan=0.0, posinf=0.0)
    own_movement = _distance(expected, (sides.noisy or sides.original).of(noisy))
    measured = (steps != EXACT) & (size < TIME_STAMPS_ABOVE)
    largest = size[measured].max(initial=0.0)
    # One perturbation can move a number by little through chance; its neighbours, and the same
    # place in earlier lines, make up for that.
    neighbours = own_movement[measured & (own_movement < LOOSE_ABOVE * size)].max(initial=0.0)
    movement = earlier[ours.text] = np.maximum(own_movement, earlier.get(ours.text, 0.0))
    allowed = sides.tolerance.relative * size + sides.tolerance.of_largest * largest
    allowed += MOVEMENT_FACTOR * np.maximum(movement, neighbours)
    if sides.tolerance.last_digit:
        allowed += 1.01 * np.maximum(np.maximum(steps, their_steps), 0.0)
    integers = (steps == EXACT) & (their_steps == EXACT)
    allowed = np.where(integers, MOVEMENT_FACTOR * movement, allowed)
    difference = _distance(expected, found)
    firm = measured & (own_movement > 0) & (np.maximum(movement, neighbours) < FIRM_BELOW * size)
    agreement.numbers += expected.size
    agreement.firm += int(firm.sum())
    agreement.firm_positions.append(theirs.start + np.flatnonzero(firm))
    agreement.sensitive += int((movement > FIRM_BELOW * max(largest, np.finfo(float).tiny)).sum())
    # A chaotic number keeps its size, which neither a clock reading nor pure noise does.
    other = np.abs((sides.noisy or sides.original).of(noisy))
    is_chaotic = (
        (own_movement >= LOOSE_ABOVE * size) & (size < CHAOTIC_WITHIN * other) & (other < CHAOTIC_WITHIN * size)
    )
    chaos = own_movement[measured & is_chaotic & (size > FIRM_BELOW)].max(initial=0.0)
    agreement.blurred |= bool(max(neighbours, chaos) > BLURRED_ABOVE * largest)
    if (steady := measured & (movement < FIRM_BELOW * largest)).any():
        agreement.largest_difference = max(agreement.largest_difference, float(difference[steady].max() / largest))
    if (wrong := np.flatnonzero(difference > allowed)).size:
        at = wrong[np.argmax(difference[wrong])]
        agreement.fault = (
            f"{agreement.name}: in {sides.original.show(ours)}, number {at + 1} is {expected[at]:.12g} in the "
            f"original and {found[at]:.12g} in the candidate; rounding explains {allowed[at]:.1e}"
        )
