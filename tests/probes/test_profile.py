"""The first run of a script: its faults, and those that cutting its loops brings."""

import pytest

from tc_optimize.probes.errors import ScriptError
from tc_optimize.probes.profiling import profile
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner

from support import forked_trials
from support.rule_harness import script

SWEEP = """
import time
import tensorcircuit as tc

results = {{}}
for step in range({steps}):
    time.sleep(0.05)
    c = tc.Circuit(2)
    c.rx(0, theta=0.01 * step)
    results[step] = c.expectation_ps(z=[0])
print(results[{key}])
"""


@pytest.fixture
def observe(tmp_path, monkeypatch):
    monkeypatch.setattr(profile, "TIME_LIMIT_FRACTION", 1e-4)
    with Runner.open([], 600, allow_network=False) as runner:
        yield lambda **values: profile.observe(runner, Candidate.read(script(tmp_path, SWEEP.format(**values))))


def test_the_scripts_own_fault_is_reported_as_such(observe):
    with pytest.raises(ScriptError, match="misspelt"):
        observe(steps=80, key="'misspelt'")


def test_a_script_that_needs_all_its_iterations_runs_in_full(observe):
    trial = observe(steps=80, key=79)
    assert trial.finished
    assert not trial.record.cut


def test_where_a_full_run_does_not_fit_the_cut_is_named(observe):
    assert "cut short" in profile.why_unfinished(observe(steps=100_000, key=99_999))


def test_sizes_may_be_numpys_integers(tmp_path):
    source = """
    import numpy as np
    import tensorcircuit as tc

    for n in np.array([3, 70]):
        c = tc.Circuit(n)
        for i in range(n - 1):
            c.cnot(i, i + 1)
    print(c.gate_count())
    """
    with Runner.open([], 600, allow_network=False) as runner:
        circuits = profile.observe(runner, Candidate.read(script(tmp_path, source))).record.circuits
    assert (circuits.qubits, circuits.widest_cone) == (70, 70)


def test_a_run_that_had_to_be_killed_is_unfinished_and_not_idle(tmp_path):
    stuck = Candidate.read(script(tmp_path, "import re\nre.match('(a+)+$', 'a' * 99 + 'b')\n"))
    with Runner.open([], 6, allow_network=False) as runner:
        trial = profile.observe(runner, stuck)
    assert "does not return" in profile.why_unfinished(trial)
    assert not profile.diagnose(trial).finished


def test_an_argument_whose_class_has_no_module_is_profiled(tmp_path):
    source = """
    import tensorcircuit as tc

    def spin(settings):
        c = tc.Circuit(2)
        c.rx(0, theta=settings.angle)
        return c.expectation_ps(z=[0]).real

    print(spin(type("Settings", (), {"__module__": None, "angle": 0.3})()))
    """
    record, _ = forked_trials.observe(Candidate.read(script(tmp_path, source)))
    assert (record.ending, record.circuits.gates) == ("finished", 1)
