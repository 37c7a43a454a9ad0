"""Compares the functions of two scripts on recorded and on perturbed inputs."""

from collections import defaultdict

import numpy as np

from ..harness.protocol import ReplayResult
from .compare_outputs import Agreement, Results, Sides, compare_items

# In its own precision, a candidate may be this many times less accurate than the original...
ERROR_FACTOR = 10
# ...or within this share of the largest result, where the original happens to be very accurate.
ERROR_FLOOR = 2e-5
# TF32 keeps about three digits in each product. An original that is off by more has another cause than rounding.
LARGEST_ROUNDING = 5e-2


def _answers(results: Results, request: int) -> list[ReplayResult]:
    return [replay for replay in results.record.replays if replay.request == request]


def _own_answer(results: Results, request: int, label: str) -> ReplayResult | None:
    return next((replay for replay in _answers(results, request) if replay.label == label), None)


def compare_functions(sides: Sides) -> tuple[dict[int, tuple[str, Agreement]], list[str]]:
    """Return, by request, the candidate's function and how it agrees, and then the functions without a partner."""
    paired, unpaired = {}, []
    for index, request in enumerate(sides.original.record.requests):
        ours = _own_answer(sides.original, index, request.label)
        noisy = _own_answer(sides.noisy or sides.original, index, request.label)
        if ours is None or noisy is None:
            continue
        for theirs in _answers(sides.candidate, index):
            name = f"{request.label}()"
            recorded = compare_items(name, sides, [ours.recorded], [noisy.recorded], [theirs.recorded])
            # Another name or other shapes, and other results: that is another function.
            if recorded.fault and (theirs.label != ours.label or theirs.recorded.text != ours.recorded.text):
                continue
            count = min(len(replay.perturbed) for replay in (ours, noisy, theirs))
            items = ([replay.recorded, *replay.perturbed[:count]] for replay in (ours, noisy, theirs))
            agreement = compare_items(name, sides, *items)
            if agreement.fault and not recorded.fault:
                agreement.fault = f"on perturbed inputs, {agreement.fault}"
            if count < len(ours.perturbed):
                agreement.doubt = f"{name} rejects perturbed inputs in the candidate only"
            paired[index] = (theirs.label, agreement)
            if not agreement.fault:
                break
        if index not in paired:
            unpaired.append(request.label)
    return paired, unpaired


def accuracy_fault(truth: Results, original: Results, candidate: Results, labels: dict[int, str]) -> str:
    """Name a function of the candidate that is much further from the double-precision results than the original's."""
    for index, label in labels.items():
        name = truth.record.requests[index].label
        replays = _own_answer(truth, index, name), _own_answer(original, index, name)
        exact, ours, theirs = *replays, _own_answer(candidate, index, label)
        if exact is None or ours is None or theirs is None:
            continue
        for items in zip(exact.perturbed, ours.perturbed, theirs.perturbed, strict=False):
            if len({item.text for item in items}) > 1:
                continue
            right, own, found = truth.of(items[0]), original.of(items[1]), candidate.of(items[2])
            finite = np.isfinite(right) & np.isfinite(own)
            before, after = (np.abs(x - right)[finite].max(initial=0.0) for x in (own, found))
            if not after <= ERROR_FACTOR * before + ERROR_FLOOR * np.abs(right[finite]).max(initial=0.0):
                return f"{name}() is off by {after:.1e} in the candidate, and by {before:.1e} in the original"
    return ""


def is_as_accurate(channel: str, truth: Results, original: Results, candidate: Results, factor: float) -> bool:
    """Tell whether a candidate's outputs are as close to those in double precision as the original's, up to a factor.

    Each number is judged by the original's largest error at that place in all lines of the same words.
    """
    sides = [results.channels.get(channel, []) for results in (truth, original, candidate)]
    if len({tuple(item.text for item in items) for items in sides}) > 1:
        return False
    by_text = defaultdict(list)
    for exact, ours, theirs in zip(*sides, strict=True):
        by_text[exact.text].append((truth.of(exact), original.of(ours), candidate.of(theirs)))
    for lines in by_text.values():
        right, own, found = np.moveaxis(np.array(lines), 1, 0)
        before, after, size = (np.abs(x).max(axis=0) for x in (own - right, found - right, right))
        is_rounding = before <= LARGEST_ROUNDING * size.max(initial=0.0)
        is_close = is_rounding & (after <= factor * before + ERROR_FLOOR * size)
        if not (is_close | (own == found).all(axis=0)).all():
            return False
    return bool(by_text)
