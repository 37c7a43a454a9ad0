import pytest

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job

from support.rule_harness import script

ABORT = "import os, sys\nprint({!r}, file=sys.stderr, flush=True)\nos.abort()"


@pytest.mark.parametrize(
    ("source", "ending"),
    [
        (ABORT.format("LLVM ERROR: Unable to allocate section memory!"), "memory"),
        ("bytearray(2**60)", "memory"),
        (ABORT.format("Check failed: shapes are equal"), "failed"),
    ],
)
def test_a_refused_allocation_is_no_fault_of_the_script(tmp_path, source, ending):
    with Runner.open([], 60, False) as runner:
        (trial,) = runner.run(Job(Candidate.read(script(tmp_path, source)), 30))
    assert trial.record.ending == ending
