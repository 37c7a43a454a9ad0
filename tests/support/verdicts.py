"""Asks the verifier about edits of a script."""

import textwrap

from tc_optimize.probes.profiling.profile import observe
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job
from tc_optimize.probes.verification.verifier import Verifier

from support.forked_trials import forked_trials
from support.rule_harness import script

# On the NumPy back end, which starts fastest, and in double precision, which takes the fewest runs.
POLARIZATION = """
import time
import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")
field = {"h": 1.0}

def polarization(angle):
    c = tc.Circuit(1)
    c.ry(0, theta=angle)
    return field["h"] * c.expectation_ps(z=[0]).real
"""


def judge_of(folder, source, time_limit=None, args=()):
    """A generator for a fixture. It yields a function from pairs of old and new text to the verification."""
    source = POLARIZATION + textwrap.dedent(source)
    with forked_trials(), Runner.open(args, 3000, allow_network=False) as runner:
        original = Candidate.read(script(folder, source))
        capped = Job(original, 300, {"observe": True, "time_limit": time_limit})
        verifier = Verifier(runner, original, runner.run(capped)[0] if time_limit else observe(runner, original))

        def judge(*edits):
            edited = source
            for old, new in zip(edits[::2], edits[1::2], strict=True):
                assert old in edited
                edited = edited.replace(old, new)
            return verifier.verify_whole(Candidate(original.script, edited.encode()))[0]

        yield judge
