"""Compares the functions of two scripts on recorded and on perturbed inputs."""

import numpy as np

from .agreement import Agreement, Results, Sides, compare_items
from .harness.records import ProbeResult

# In its own precision, a candidate may be this many times less accurate than the original...
ERROR_FACTOR = 10
# ...or within this share of the largest result, where the original happens to be very accurate.
ERROR_FLOOR = 2e-5


def _answers(results: Results, request: int) -> list[ProbeResult]:
    return [probe for probe in results.record.probes if probe.request == request]


def _own_answer(results: Results, request: int, label: str) -> ProbeResult | None:
    return next((probe for probe in _answers(results, request) if probe.label == label), None)


def compare_functions(sides: Sides) -> tuple[dict[int, tuple[str, Agreement]], list[str]]:
    """By request, the candidate's function and how it agrees; then the functions left unpaired."""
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
            count = min(len(probe.perturbed) for probe in (ours, noisy, theirs))
            items = ([probe.recorded, *probe.perturbed[:count]] for probe in (ours, noisy, theirs))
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
    """Whether the candidate's functions are much further from the double-precision results."""
    for index, label in labels.items():
        name = truth.record.requests[index].label
        probes = _own_answer(truth, index, name), _own_answer(original, index, name)
        exact, ours, theirs = *probes, _own_answer(candidate, index, label)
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
