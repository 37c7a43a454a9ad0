"""Tests whether two scripts that draw other samples give results of the same distribution."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

from ..harness.capture.number_table import EXACT
from ..project.candidate import Candidate
from .compare_outputs import SINGLE, Results
from .verdict import Verification
from .verifier import Verifier

# Runs of each side, each with samples of its own.
STREAMS = 5
# The chance that a right change is refused, over all its numbers together.
FALSE_ALARM = 0.002
# A count or a bit can be the same in every run by chance.
LEAST_INTEGER_SCATTER = 0.5

Key = tuple[str, str]  # a channel, and the words of a line in it


def _lines(results: Results) -> Counter[Key]:
    return Counter((item.channel, item.text) for item in results.record.items)


def _numbers(results: Results, kept: set[Key]) -> tuple[np.ndarray, np.ndarray]:
    positions: dict[Key, list[int]] = defaultdict(list)
    for item in results.record.items:
        positions[item.channel, item.text] += range(item.start, item.stop)
    index = [at for key in sorted(kept) for at in positions[key]]
    return np.nan_to_num(results.values[index]), results.steps[index]


def _compare(ours: Sequence[Results], theirs: Sequence[Results]) -> Verification:
    counts = [[_lines(results) for results in side] for side in (ours, theirs)]
    keys = set[Key]().union(*counts[0], *counts[1])
    # The words of a line can depend on the samples too, as the keys of a table of counts do.
    steady = {key for key in keys if all(len({lines[key] for lines in side}) == 1 for side in counts)}
    for channel, text in sorted(key for key in steady if counts[0][0][key] != counts[1][0][key]):
        return Verification("different", f"{channel}: the line {text[:80]!r} is not in both, whatever the samples")
    before, after = (np.array([_numbers(results, steady)[0] for results in side]) for side in (ours, theirs))
    steps = _numbers(ours[0], steady)[1]
    scatter = np.sqrt((before.var(axis=0, ddof=1) + after.var(axis=0, ddof=1)) / 2)
    rounding = SINGLE.relative * np.abs(before.mean(axis=0)) + np.maximum(steps, 0)
    sampled = (np.ptp(before, axis=0) > 0) | (np.ptp(after, axis=0) > 0)
    if not sampled.any():
        return Verification("unverified", "no result that depends on the samples could be compared")
    scatter = np.where(sampled & (steps == EXACT), np.maximum(scatter, LEAST_INTEGER_SCATTER), scatter)
    shift = np.maximum(np.abs(before.mean(axis=0) - after.mean(axis=0)) - rounding, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.nan_to_num(shift / (scatter * np.sqrt(2 / STREAMS)), nan=0.0)
    chance = min(1.0, 2 * float(stdtr(2 * STREAMS - 2, -scores.max())) * int(sampled.sum()))
    if chance < FALSE_ALARM:
        means = (side[:, scores.argmax()].mean() for side in (before, after))
        reason = "over several sets of samples, a result is {:.6g} before and {:.6g} after the change".format(*means)
        return Verification("different", reason)
    sentence = (
        f"Other samples are drawn. Over {STREAMS} runs of each side, the {sampled.sum()} numbers that depend on them "
        f"have the same means (t test, p = {chance:.2g} after Bonferroni's correction), and the others stay"
    )
    if varying := sorted({channel for channel, _ in keys - steady}):
        sentence += f". Lines in {', '.join(varying)} whose words change with the samples were not compared"
    return Verification("equal", approximations=[sentence])


def verify_resampled(verifier: Verifier, parent: Candidate, candidate: Candidate) -> Verification:
    sides = [side for side in (parent, candidate) for _ in range(STREAMS)]
    jobs = [verifier.job(side, stream=1 + at, replays=[], lenient=True) for at, side in enumerate(sides)]
    trials = verifier.runner.run(*jobs)
    for trial in (trial for trial in trials if not trial.finished):
        return Verification("unverified", f"with other samples, a run did not finish: {trial.record.message}")
    results = [Results(trial) for trial in trials]
    return _compare(results[:STREAMS], results[STREAMS:])
