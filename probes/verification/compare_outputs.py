"""Compares the outputs of two trials, each number within a tolerance that comes from its own noise."""

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ..harness.capture.number_table import EXACT
from ..harness.protocol import NUMBERS_FILE, UNREADABLE, Item
from ..running.trial import Trial

Floats = NDArray[np.float64]

# A number may differ by this many times what the perturbation of the gates moved it.
MOVEMENT_FACTOR = 30
# One perturbation can move a number by little through chance, so it borrows the movement of its neighbours. The limit,
# in multiples of its own movement, keeps a neighbour that moves for another reason from widening its tolerance.
MOST_BORROWED = 1e5
# A number that moves by less than this fraction of itself is stable: its agreement is evidence.
STABLE_BELOW = 1e-6
# A number that moves by more than this fraction is pure noise, and says nothing about its neighbours.
NOISE_ABOVE = 0.5
# A smaller difference is plain rounding, also where it is all that there is of a number, as of a residual.
NEGLIGIBLE = 1e-11
# Seconds since 1970 move by little of themselves, and are no results either.
TIME_STAMPS_ABOVE = 1e9


@dataclass(frozen=True)
class Tolerance:
    relative: float  # of the number itself
    of_largest: float  # of the largest number in its line or array
    noise: float  # the perturbation of every gate that measures each number's own noise
    # For a second look in single precision: a printed number may be off in its last digit, a number borrows any
    # movement of its neighbours, and lines whose words move are left out.
    lenient: bool


# The perturbations are about a hundred roundings in double precision, and two in single.
DOUBLE = Tolerance(1e-9, 1e-13, noise=1e-14, lenient=False)
SINGLE = Tolerance(1e-4, 1e-5, noise=2e-7, lenient=True)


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
    """How one channel or function compares. What was computed from padded lists is in none of the counts."""

    name: str
    numbers: int = 0
    stable: int = 0
    largest_difference: float = 0.0  # among those that are not sensitive, relative to the largest beside it
    sensitive: int = 0  # numbers and lines that move with rounding or with the clock
    gap: float = 0.0  # the largest relative difference that was put down to rounding; a mistake could hide in it
    erratic: int = 0  # numbers that differ between two equal runs of the original, such as its use of memory
    fault: str = ""  # a difference
    after_cut: bool = False  # the fault is in what was output after a loop was cut
    beside_gates: bool = False  # the fault is in numbers that the gates do not move, which may be no results
    doubt: str = ""  # why the channel could not be compared
    stable_positions: list[NDArray[np.intp]] = field(default_factory=list)  # in the candidate's numbers


@dataclass(frozen=True)
class Sides:
    original: Results
    noisy: Results | None  # the original again, with perturbed gates
    candidate: Results
    tolerance: Tolerance
    repeated: Results | None = None  # the original again, with exact gates; also with the other clock, if that matters

    @property
    def padded(self) -> bool:
        return self.original.record.padded or self.candidate.record.padded


def compare_outputs(sides: Sides) -> list[Agreement]:
    original = sides.original.channels
    noisy, repeated = ((x or sides.original).channels for x in (sides.noisy, sides.repeated))
    # A file whose name has the time or a random part in it is paired by the order of writing.
    unnamed = [name for name in original if name not in noisy or name not in repeated]
    noisy, repeated, candidate = (_renamed(x, original, unnamed) for x in (noisy, repeated, sides.candidate.channels))
    return [
        compare_items(name, sides, *(x.get(name, []) for x in (original, noisy, candidate, repeated)))
        for name in dict.fromkeys([*original, *candidate])
    ]


def _renamed(
    channels: dict[str, list[Item]], original: dict[str, list[Item]], unnamed: list[str]
) -> dict[str, list[Item]]:
    new = (name for name in channels if name not in original)
    names = dict(zip(new, (name for name in unnamed if name not in channels), strict=False))
    return {names.get(name, name): items for name, items in channels.items()}


def _form(text: str) -> str:
    """Leave the shapes out of an item's words, since the length of a history can move with rounding too."""
    return re.sub(r"\[[\d, ]*\]", "[]", text)


def _moving_forms(items: Sequence[Item], others: Sequence[Item]) -> set[str]:
    first, second = Counter(item.text for item in items), Counter(item.text for item in others)
    return {_form(text) for text in first | second if first[text] != second[text]}


def _by_text(items: Sequence[Item]) -> dict[str, list[Item]]:
    """Make a stack for each text, with its first item on top. The same words can come in another order under noise."""
    stacks: dict[str, list[Item]] = defaultdict(list)
    for item in reversed(items):
        stacks[item.text].append(item)
    return stacks


def compare_items(
    name: str,
    sides: Sides,
    original: Sequence[Item],
    noisy: Sequence[Item],
    candidate: Sequence[Item],
    repeated: Sequence[Item] = (),
) -> Agreement:
    agreement = Agreement(name)
    if any(UNREADABLE in item.text for item in original):
        agreement.doubt = f"{name} holds an object that cannot be read as numbers"
    if any(item.opaque for item in original) and any(item.opaque for item in candidate):
        if [item.text for item in original] != [item.text for item in candidate]:
            agreement.doubt = f"{name} has other bytes, in a format that cannot be read as numbers"
        return agreement
    pairs = _paired(agreement, sides, original, candidate, _moving_forms(original, noisy), repeated)
    again = [_by_text(items) for items in (noisy, repeated if sides.repeated else ())]
    earlier: dict[str, Floats] = {}
    for ours, theirs in pairs:
        other, repeat = (stacks[ours.text].pop() if stacks[ours.text] else None for stacks in again)
        if ours.stop > ours.start and not agreement.fault:
            _compare_numbers(agreement, sides, ours, theirs, _movements(sides, ours, other, repeat), earlier)
    return agreement


def _paired(
    agreement: Agreement,
    sides: Sides,
    original: Sequence[Item],
    candidate: Sequence[Item],
    moving: set[str],
    repeated: Sequence[Item],
) -> list[tuple[Item, Item]]:
    """Pair the items by their words. Those whose words move with rounding need not be as many on both sides."""
    moves = {text: _form(text) in moving for text in {item.text for item in (*original, *candidate)}}
    pairs = []
    for ours, theirs in itertools.zip_longest(
        *([x for x in side if not moves[x.text]] for side in (original, candidate))
    ):
        if ours is None or theirs is None or ours.text != theirs.text:
            shown = sides.original.show(ours), sides.candidate.show(theirs)
            fault = f"{agreement.name}: the original has {shown[0]} where the candidate has {shown[1]}"
            if ours and sides.repeated and repeated and _form(ours.text) in _moving_forms(original, repeated):
                agreement.doubt = f"{fault}, and that line is not the same in every run"
            else:
                agreement.fault, agreement.after_cut = fault, (ours or theirs).after_cut
            return []
        pairs.append((ours, theirs))
    agreement.sensitive = sum(moves[item.text] for item in original)
    if sides.tolerance.lenient:
        return pairs
    mine, others = (_by_text([x for x in side if moves[x.text]]) for side in (original, candidate))
    for text in [*dict.fromkeys([*mine, *others])]:
        pairs += zip(reversed(mine[text]), reversed(others[text]), strict=False)
        if len(mine[text]) != len(others[text]):
            agreement.gap = math.inf
    return pairs


def largest_error(exact: Results, rough: Results, agreements: list[Agreement]) -> float:
    """Return the largest error of a stable number in a run of lower precision, relative to the largest beside it."""
    if [item.text for item in exact.record.items] != [item.text for item in rough.record.items]:
        return math.inf
    groups = (at for agreement in agreements for at in agreement.stable_positions if at.size)
    errors = [_distance(exact.values[at], rough.values[at]).max() / np.abs(exact.values[at]).max() for at in groups]
    return float(max(errors, default=math.inf))


def _distance(a: Floats, b: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        distance = np.abs(a - b)
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0.0, np.nan_to_num(distance, nan=np.inf, posinf=np.inf))


def _movements(sides: Sides, ours: Item, noisy: Item | None, repeated: Item | None) -> tuple[Floats, Floats]:
    """Return how far each number moved with the perturbed gates, and how far in the repeated run."""
    expected = sides.original.of(ours)
    by_noise = (
        _distance(expected, (sides.noisy or sides.original).of(noisy)) if noisy else np.full(expected.shape, np.inf)
    )
    return by_noise, _distance(expected, sides.repeated.of(repeated) if sides.repeated and repeated else expected)


def _compare_numbers(
    agreement: Agreement,
    sides: Sides,
    ours: Item,
    theirs: Item,
    movements: tuple[Floats, Floats],
    earlier: dict[str, Floats],
) -> None:
    tolerance, (own_movement, by_repeating) = sides.tolerance, movements
    expected, found = sides.original.of(ours), sides.candidate.of(theirs)
    steps, their_steps = sides.original.steps[ours.start : ours.stop], sides.candidate.steps[theirs.start : theirs.stop]
    size = np.nan_to_num(np.abs(expected), nan=0.0, posinf=0.0)
    # A number that follows the gates is never a clock reading. With other seeds, everything would look like one.
    same_seeds = sides.repeated is None or same_start(sides.original.record.seeds, sides.repeated.record.seeds)
    readings = (by_repeating > 0) & (own_movement == 0) & same_seeds
    varies = by_repeating > np.maximum(STABLE_BELOW * size, NEGLIGIBLE)
    erratic = varies & (MOST_BORROWED * own_movement > by_repeating) & same_seeds
    results = ~(readings | erratic)
    measured = results & (steps != EXACT) & (size < TIME_STAMPS_ABOVE)
    largest = size[measured].max(initial=0.0)
    # The same place in earlier lines also makes up for a movement that is small by chance.
    movement = earlier[ours.text] = np.maximum(own_movement, earlier.get(ours.text, 0.0))
    neighbours = own_movement[measured & (own_movement < NOISE_ABOVE * size)].max(initial=0.0)
    widened = np.maximum(
        movement, neighbours if tolerance.lenient else np.minimum(neighbours, MOST_BORROWED * movement)
    )
    allowed = tolerance.relative * size + tolerance.of_largest * largest + MOVEMENT_FACTOR * widened
    if tolerance.lenient:
        allowed += 1.01 * np.maximum(np.maximum(steps, their_steps), 0.0)
    allowed = np.where((steps == EXACT) & (their_steps == EXACT), MOVEMENT_FACTOR * movement, allowed)
    difference = np.where(results, _distance(expected, found), 0.0)
    stable = measured & (own_movement > 0) & (widened < STABLE_BELOW * size)
    agreement.stable_positions.append(theirs.start + np.flatnonzero(stable))
    agreement.erratic += int(erratic.sum())
    if (apart := difference > NEGLIGIBLE).any():
        scale = np.maximum(np.where(measured, largest, size), NEGLIGIBLE)
        agreement.gap = max(agreement.gap, float((difference[apart] / scale[apart]).max()))
    if not (ours.after_cut and sides.padded):
        insensitive = results & (movement <= STABLE_BELOW * largest)
        agreement.numbers += expected.size
        agreement.stable += int(stable.sum())
        agreement.sensitive += int((~insensitive).sum())
        if largest and (close := measured & insensitive).any():
            agreement.largest_difference = max(agreement.largest_difference, float(difference[close].max() / largest))
    if (wrong := np.flatnonzero(difference > allowed)).size:
        at = wrong[np.argmax(difference[wrong])]
        fault = (
            f"{agreement.name}: in {sides.original.show(ours)}, number {at + 1} is {expected[at]:.12g} in the "
            f"original and {found[at]:.12g} in the candidate"
        )
        if varies[wrong].all():
            agreement.doubt = f"{fault}. It depends on the clock, which the candidate reads at other times"
        else:
            agreement.fault, agreement.after_cut = f"{fault}; rounding explains {allowed[at]:.1e}", ours.after_cut
            agreement.beside_gates = not own_movement[wrong].any()


def same_start(seeds: list[str], others: list[str]) -> bool:
    """Tell whether two runs used the same seeds, as far as both went."""
    return all(seed == other for seed, other in zip(seeds, others, strict=False))
