"""Detects a candidate whose results are written in, and so follow neither its gates nor its closed forms."""

import numpy as np
from numpy.typing import NDArray

from ..project.candidate import Candidate
from ..running.trial import Trial
from .compare_outputs import Results
from .references import Outputs, References
from .verdict import Refusal

# Large enough to move every result that is computed from the gates at all.
REVEALING_NOISE = 1e-8
# A number that is printed down to this fraction of itself shows that movement.
REVEALING_DIGIT = 1e-12
# Large enough to move samples, and results that the script rounds itself.
COARSE_NOISE = 0.1


def _gate_dependent(outputs: Outputs) -> NDArray[np.intp]:
    """Return the indices of the outputs that depend on the gates, and have enough digits to reveal a perturbation."""
    results = outputs.sides.candidate
    stable = np.concatenate([[], *(at for x in outputs.channels for at in x.stable_positions)]).astype(np.intp)
    steps = results.steps[stable]
    return stable[(steps >= 0) & (steps <= REVEALING_DIGIT * np.abs(results.values[stable]))]


def _moved(unperturbed: Results, perturbed: Trial) -> NDArray[np.bool_]:
    """Tell for each number whether a perturbation moved it. One whose line has changed its words counts as moved."""
    ours, theirs = unperturbed.record.items, perturbed.record.items
    if len(ours) != len(theirs):
        return np.ones(unperturbed.values.shape, bool)
    moved, results = np.zeros(unperturbed.values.shape, bool), Results(perturbed)
    for before, after in zip(ours, theirs, strict=True):
        a, b = unperturbed.of(before), results.of(after)
        same_words = (before.text, a.size) == (after.text, b.size)
        moved[before.start : before.stop] = (a != b) & ~np.isnan(a) if same_words else True
    return moved


def require_computed(
    references: References,
    candidate: Candidate,
    outputs: Outputs,
    perturbed: Trial,
    paired: list[str],
    unpaired: list[str],
) -> None:
    """Results that follow the original's gates must follow the candidate's, which `perturbed` ran with noise on."""
    if not references.first.record.circuits.gates:
        return
    results, dependent = outputs.sides.candidate, _gate_dependent(outputs)
    has_gates = results.record.circuits.gates
    working = {call.label for call in results.record.calls if has_gates}
    closed_forms = [label for label in paired if label not in working]
    gates_show = perturbed.finished and dependent.size
    if has_gates and (_moved(results, perturbed)[dependent].all() if gates_show else not closed_forms):
        return
    if closed_forms and (has_gates or not unpaired):
        noise = REVEALING_NOISE if dependent.size else COARSE_NOISE
        job = references.double(candidate, noise=noise, replays=[], perturbed_functions=closed_forms)
        (perturbed,) = references.runner.run(job)
        if perturbed.finished and (moved := _moved(results, perturbed))[dependent].all() and moved.any():
            return
    reason = "the candidate's results do not depend on its circuits, so they may be written in. "
    if unpaired:
        reason += (
            f"To do without circuits, it must call {', '.join(unpaired)} with the same shapes, and store no answers."
        )
    elif paired:
        reason += f"Without circuits, every result must come from {', '.join(dict.fromkeys(paired))}."
    else:
        reason += "To do without circuits, the original needs a function from floats to its results."
    raise Refusal("unverified", reason)
