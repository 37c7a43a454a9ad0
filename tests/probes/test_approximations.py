"""Changes that cannot give identical results: how they are judged, and that they wait for --allow."""

import pytest

import tc_optimize
from tc_optimize.probes.profiling.profile import observe
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.timing.ab_test import Goal
from tc_optimize.probes.verification.verdict import Verification
from tc_optimize.rewriters.rules.approximate import precision
from tc_optimize.skill.search.judge import Judge
from tc_optimize.skill.versions import Version

from support.forked_trials import forked_trials
from support.rule_harness import Study, script

DOUBLE = """\
import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")


def magnetisation(theta):
    c = tc.Circuit(14)
    c.rx(0, theta=theta)
    return c.expectation_ps(z=[0], reuse=False).real


print(magnetisation(0.3))
"""

SHOTS = """\
import numpy as np
import tensorcircuit as tc

tc.backend.set_random_state(0)
c = tc.Circuit(2)
c.rx(0, theta=1.0)
print(c.expectation_ps(z=[0]).real)
print(c.sample(60, allow_state=False, format="sample_bin")[:, 0].mean())
"""


def verdicts(folder, source, allowance, *edits):
    with forked_trials(), Runner.open([], 3000, allow_network=False) as runner:
        original = Candidate.read(script(folder, source))
        first = Version(original, observe(runner, original), Verification("equal"))
        judge = Judge(runner, first, Goal(), None)
        candidates = (Candidate(original.script, edit(source).encode()) for edit in edits)
        return [judge.verify(candidate, first, allowance)[0] for candidate in candidates]


def single(source):
    return source.replace("complex128", "complex64")


def test_precision_is_lowered_only_where_states_are_large(tmp_path):
    (proposal,) = Study(tmp_path, precision.RULE, DOUBLE, prelude="").found
    assert 'causes.\ntc.set_dtype("complex64")\n' in proposal.candidate.source.decode()
    for near_miss in (DOUBLE.replace("14", "4"), single(DOUBLE)):
        assert not Study(tmp_path, precision.RULE, near_miss, prelude="").found


def test_lower_precision_has_its_error_measured_and_hides_no_mistake(tmp_path):
    lowered, wrong = verdicts(
        tmp_path, DOUBLE, "precision", single, lambda x: single(x).replace("=theta", "=theta+1e-6")
    )
    assert (lowered.verdict, wrong.verdict) == ("equal", "different")
    assert any(f"e-0{digits} of the largest" in lowered.approximations[0] for digits in (7, 8, 9))
    assert verdicts(tmp_path, DOUBLE, None, single)[0].verdict == "different"


def test_a_result_that_single_precision_destroys_is_refused(tmp_path):
    (lowered,) = verdicts(tmp_path, DOUBLE + "print(1 - magnetisation(7e-4))", "precision", single)
    assert (lowered.verdict, "too much" in lowered.reason) == ("different", True)


def test_other_samples_pass_only_with_the_same_distribution(tmp_path):
    def resampled(source):
        return source.replace("False", "True")

    found = verdicts(
        tmp_path,
        SHOTS,
        "resampling",
        resampled,
        lambda x: resampled(x).replace("print(c.sample", "print(1 - c.sample"),
        lambda x: resampled(x).replace(".real", ".real * 1.01"),
    )
    assert [verification.verdict for verification in found] == ["equal", "different", "different"]
    assert "t test" in found[0].approximations[0]


@pytest.mark.parametrize(("allow", "outcome"), [([], "withheld"), (["precision"], "kept")])
def test_an_inexact_change_waits_for_its_allowance(tmp_path, allow, outcome):
    # The wait stands for work that single precision saves, so that no noise can change the decision.
    source = "import time\n" + DOUBLE.replace("    c.rx(", "    time.sleep(2 * (tc.dtypestr[-1] == '8'))\n    c.rx(")
    with forked_trials():
        result = tc_optimize.optimize(script(tmp_path, source), only=["precision"], allow=allow)
    assert [attempt.outcome for attempt in result.attempts] == [outcome]
    assert (tmp_path / "run_optimized.py").exists() == bool(allow)
    report = (tmp_path / "run_report.md").read_text()
    assert "changes a result by up to" in report
    assert ("--allow precision" if not allow else "differ only as you allowed") in report
