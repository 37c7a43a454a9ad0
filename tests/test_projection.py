"""Which loops are cut, and what is projected for the trips that are left out."""

import forks
import pytest
from study import script

from tc_optimize.probes.candidate import Candidate
from tc_optimize.probes.trials import Job, Runner

LOOP = """
import time
import jax
import tensorcircuit as tc

K = tc.set_backend("jax")


def energy(angle, seconds):
    time.sleep(seconds)
    c = tc.Circuit(1)
    c.rx(0, theta=angle)
    return K.real(c.expectation_ps(z=[0]))


energy = jax.jit(energy, static_argnums=1)
{before}
for step in range({steps}):
    print(energy(0.1, {seconds}))
    time.sleep({pause})
"""


@pytest.fixture
def run(tmp_path):
    def record_of(settings, before="", pause=0, **values):
        candidate = Candidate.read(script(tmp_path, LOOP.format(before=before, pause=pause, **values)))
        with forks.forked_trials(), Runner.open([], 600, allow_network=False) as runner:
            return runner.run(Job(candidate, 300, settings))[0].record

    return record_of


OBSERVE = {"observe": True, "allowance": 3.0}


@pytest.mark.parametrize("trip", [1, 5])
def test_a_single_later_compile_is_not_projected(run, trip):
    record = run(OBSERVE, steps=200, seconds=f"2.0 * (step >= {trip})")
    assert not record.cut


def test_a_compile_on_every_trip_is_projected(run):
    record = run(OBSERVE, steps=200, seconds="0.5 + 1e-6 * step")
    assert record.cut
    assert record.skipped_staging > 50


def test_a_timed_run_projects_the_pace_after_a_second_compile(run):
    values = {"steps": 2000, "seconds": "2.0 * (step >= 1)", "pause": 0.02}
    caps = [loop.cap for loop in run(OBSERVE, **values).loops if loop.cap]
    record = run({"caps": caps}, **values)
    assert record.cut
    assert record.skipped_staging == 0


def test_a_function_that_a_library_traced_counts_as_circuit_work(run):
    record = run(OBSERVE, "tc.utils.benchmark(energy, 0.1, 0)", steps=2000, seconds=0, pause=0.02)
    assert record.cut
