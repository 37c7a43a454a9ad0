"""Which loops are cut, and what is projected for the iterations that are left out."""

import ast

import pytest

from tc_optimize.probes.harness.source_spans import loops_in
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job

from support import forked_trials
from support.rule_harness import script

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
        with forked_trials.forked_trials(), Runner.open([], 600, allow_network=False) as runner:
            return runner.run(Job(candidate, 300, settings))[0].record

    return record_of


OBSERVE = {"observe": True, "time_limit": 3.0}


@pytest.mark.parametrize("iteration", [1, 5])
def test_a_single_later_compile_is_not_projected(run, iteration):
    record = run(OBSERVE, steps=200, seconds=f"2.0 * (step >= {iteration})")
    assert not record.cut


def test_a_compile_on_every_iteration_is_projected(run):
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


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if f(x): break", True),
        ("with g():\n        if f(x): return x", True),
        ("if f(x): sys.exit()", True),
        ("if f(x): raise Converged", True),
        ("for y in x: pass\n    else: break", True),
        ("for y in x: return y", True),
        ("for y in x: break", False),
        ("def g(): return x", False),
        ("if f(x): raise ValueError('not a number')", False),
    ],
)
def test_which_loops_can_end_early(body, expected):
    assert loops_in("", ast.parse(f"for x in xs:\n    {body}"))[0].can_end_early == expected


def test_a_search_through_a_generator_expression_can_end_early():
    shapes = loops_in("", ast.parse("next(x for x in xs if f(x))\nsum(x for x in xs)"))
    assert [shape.can_end_early for shape in shapes] == [True, False]


def test_no_total_is_projected_through_a_loop_that_can_end_early(run):
    values = {"steps": 10**6, "seconds": 0, "pause": "0.02)\n    if step > 10**5: break  # ("}
    observed = run({"observe": True, "time_limit": 4.0}, **values)
    assert (observed.cut, observed.open_ended, observed.skipped_seconds) == (True, True, 0)
    (cap,) = (loop.cap for loop in observed.loops if loop.cap)
    timed = run({"caps": [cap]}, **values)
    assert timed.open_ended
    assert timed.skipped_seconds < 10 * 0.02 * cap.iterations
