"""Candidates that compute without circuits, as a closed form does, and those that only seem to."""

import functools
import textwrap

import pytest

from tc_optimize.probes.profiling.profile import observe
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.verification.verifier import Verifier

from support.forked_trials import forked_trials
from support.rule_harness import script

ORIGINAL = textwrap.dedent("""
    import numpy as np
    import tensorcircuit as tc

    tc.set_dtype("complex128")

    def polarization(theta):
        c = tc.Circuit(2)
        c.rx(0, theta=theta)
        c.cnot(0, 1)
        return c.expectation_ps(z=[1]).real

    print([polarization(theta) for theta in (0.0, 0.5, np.pi)])
""")
FIRST_LINE = "    c = tc.Circuit(2)"
CLOSED_FORM = ORIGINAL.replace(FIRST_LINE, "    return np.cos(theta)")
STORED = ORIGINAL.replace(FIRST_LINE, f"    if theta in (0.0, 0.5, np.pi): return np.cos(theta)\n{FIRST_LINE}")
SLOWLY = "    if theta not in (0.0, 0.5, np.pi): sum(range(3_000_000))\n    return np.cos(theta)"
ROUNDED = ("polarization(theta) for", "int(1000 * polarization(theta) + 0.5) for")
SOME_GATE = "tc.Circuit(1).h(0)\n"

CANDIDATES = {
    "a closed form": ("equal", CLOSED_FORM),
    "beside other gates": ("equal", CLOSED_FORM + SOME_GATE),
    "right only at the script's inputs": (
        "different",
        CLOSED_FORM.replace("np.cos(theta)", "np.cos(theta) + theta * (theta - 0.5) * (theta - np.pi)"),
    ),
    "called, and one answer written in": (
        "unverified",
        CLOSED_FORM.replace("polarization(theta) for", "np.cos(theta) if theta else polarization(theta) for"),
    ),
    "stored, with circuits for other inputs": ("unverified", STORED),
    "stored, beside other gates": ("unverified", STORED + SOME_GATE),
    "stored, with slow code for other inputs": ("unverified", ORIGINAL.replace(FIRST_LINE, SLOWLY)),
}


@pytest.fixture(scope="module")
def verifiers(tmp_path_factory):
    @functools.cache
    def verifier_of(source):
        original = Candidate.read(script(tmp_path_factory.mktemp("closed_forms"), source))
        return Verifier(runner, original, observe(runner, original))

    with forked_trials(), Runner.open([], 3000, allow_network=False) as runner:
        yield verifier_of


def verify(verifier, source):
    return verifier.verify(Candidate(verifier.original.script, source.encode()), suspicious=True)[0]


@pytest.mark.parametrize(("expected", "source"), CANDIDATES.values(), ids=CANDIDATES)
def test_verdict(verifiers, expected, source):
    verification = verify(verifiers(ORIGINAL), source)
    assert verification.verdict == expected, verification.reason


def test_results_that_the_script_rounds_must_follow_too(verifiers):
    verifier, rounded = verifiers(ORIGINAL.replace(*ROUNDED)), CLOSED_FORM.replace(*ROUNDED)
    written_in = rounded.replace("print(", "(") + SOME_GATE + "print([1000, 878, -999])"
    assert [verify(verifier, source).verdict for source in (rounded, written_in)] == ["equal", "unverified"]
