"""A runner whose trials are looked up, for tests of what the search decides."""

from types import SimpleNamespace

from tc_optimize.probes.running.budget import GRACE_SECONDS, Budget


def fake_runner(trial_of, seconds=600):
    """`trial_of` gives the trial of a candidate. The clock stands still, with `seconds` remaining."""
    budget = type("StoppedBudget", (Budget,), {"elapsed": -GRACE_SECONDS})(seconds)
    executor = SimpleNamespace(untrusted=False)
    return SimpleNamespace(run=lambda job: [trial_of(job.candidate)], budget=budget, executor=executor)
