"""Scripts whose time goes into one call: a training in one compiled loop, a path search, or a compilation."""

import dataclasses

import pytest

from tc_optimize.probes.harness.protocol import Record
from tc_optimize.probes.profiling.profile import diagnose, hot_calls, observe_by_shortcut, run_capped
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.running.trial import Job, Trial
from tc_optimize.probes.timing.ab_test import Goal, Measurement, Timing
from tc_optimize.probes.verification.verifier import Verifier

from support.forked_trials import forked_trials
from support.rule_harness import script

ENERGY = """
import jax
import jax.numpy as jnp
import tensorcircuit as tc

K = tc.set_backend("jax")
tc.set_dtype("complex128")

def energy(x):
    c = tc.Circuit(3)
    for q in range(3):
        c.ry(q, theta=x[q])
        c.cnot(q, (q + 1) % 3)
    return K.real(c.expectation_ps(z=[0, 2]))
"""
TRAINING = """
STEPS = 500_000

def step(x, _):
    value, slope = jax.value_and_grad(energy)(x)
    busy = jnp.cos(x[0] * jnp.arange(20_000.0)).mean()
    return x - 1e-7 * (slope + busy), value

"""
LOOPS = {
    "scan": "x, values = jax.lax.scan(step, jnp.ones(3), length=STEPS)\nprint(x, values[-1])",
    "fori_loop": "print(jax.jit(lambda x: jax.lax.fori_loop(0, STEPS, lambda i, x: step(x, i)[0], x))(jnp.ones(3)))",
}


@pytest.fixture
def runner():
    with forked_trials(), Runner.open([], 400, allow_network=False) as opened:
        yield opened


@pytest.mark.parametrize("kind", LOOPS)
def test_a_training_in_one_compiled_loop_is_capped_and_projected(runner, tmp_path, kind):
    original = Candidate.read(script(tmp_path, ENERGY + TRAINING + LOOPS[kind]))
    trial = run_capped(runner, Job(original, 100, {"observe": True, "time_limit": 2.0}))
    assert trial.finished, trial.record.message
    (capped,) = diagnose(trial).capped
    assert capped.trips < capped.total == hot_calls(trial.record) == 500_000
    assert trial.record.skipped_seconds > 0
    if kind == "scan":
        wrong = dataclasses.replace(original, source=original.source.replace(b"x - 1e-7", b"x + 1e-7"))
        assert Verifier(runner, original, trial).verify(wrong)[0].verdict == "different"


def test_a_long_path_search_is_stopped_and_projected(runner, tmp_path):
    search = """
import cotengra
optimizer = cotengra.HyperOptimizer(methods=["greedy"], optlib="random", max_repeats=10**5, max_time=500,
                                    parallel=False)
tc.set_contractor("custom", optimizer=optimizer)
c = tc.Circuit(3)
for q in range(9):
    c.rzz(q % 3, (q + 1) % 3, theta=0.1)
print(c.state())
"""
    (trial,) = runner.run(Job(Candidate.read(script(tmp_path, ENERGY + search)), 100))
    assert (trial.finished, trial.record.path_search_cut) == (True, True)
    assert Timing.of(trial).staging > trial.record.skipped_seconds > 0


def test_an_original_that_is_stuck_compiling_gives_its_results_without_jit(runner, tmp_path):
    # No compiler ends on this function, since it fails where it is traced.
    source = ENERGY + "print(jax.jit(lambda x: energy(x) + 0 * float(x[0]))(jnp.ones(3)))"
    original = Candidate.read(script(tmp_path, source))
    stuck = Trial(Record(ending="deadline", phases={"trace": 1.0, "compile": 99.0}), 100, 0, tmp_path)
    verifier = Verifier(runner, original, observe_by_shortcut(runner, original, stuck))
    right = dataclasses.replace(original, source=original.source.replace(b" + 0 * float(x[0])", b""))
    wrong = dataclasses.replace(right, source=right.source.replace(b"c.ry", b"c.rz"))
    verification = verifier.verify(right)[0]
    assert (verification.verdict, "without jit" in verification.caveat) == ("equal", True)
    assert verifier.verify(wrong)[0].verdict == "different"


@pytest.mark.parametrize(("whole", "speedup"), [(10.0, 15.0), (1000.0, None)])
def test_against_a_stuck_original_only_a_lower_bound_is_stated(whole, speedup):
    stuck, after = Timing(150, 150, 0, 1, unfinished=True), Timing(whole, 1, whole - 1, 1, skipped=whole - 5)
    measured = Measurement.of([stuck], [after], Goal())
    assert measured.gain.is_gain
    assert measured.speedup == pytest.approx(speedup)


def test_the_profile_looks_inside_a_jitted_function(runner, tmp_path):
    source = """
@jax.jit
def step(x):
    matrix = jnp.cos(energy(x) * jnp.arange(250_000.0)).reshape(500, 500)
    return jnp.linalg.matrix_power(matrix / 500, 16).sum()

for repeat in range(3):
    print(sum(step(jnp.ones(3)) for _ in range(60)))
"""
    original = Candidate.read(script(tmp_path, ENERGY + source))
    parts = diagnose(runner.run(Job(original, 100, {"observe": True}))[0]).time_by_part
    assert next(iter(parts)) == "other algebra" and "circuit" in parts


def test_a_script_that_fails_after_a_cut_runs_with_a_lower_length(runner, tmp_path):
    source = """
import time
import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")
steps, batch = 90_000, 90_000
table, history = np.zeros((2, steps)), np.zeros(0)
for step in range(steps):
    time.sleep(0.02)
    c = tc.Circuit(1)
    c.rx(0, theta=step / batch)
    history = np.append(history, c.expectation_ps(y=[0]).real)
table[0] = history
print(table.sum())
"""
    original = Candidate.read(script(tmp_path, source))
    trial = run_capped(runner, Job(original, 100, {"observe": True, "time_limit": 2.0}))
    assert trial.finished, trial.record.message
    (cap,) = (loop.cap for loop in trial.record.loops)
    assert (cap.total, cap.lowered) == (90_000, (("steps=90000", cap.iterations),))
    (timed,) = runner.run(Job(original, 100, {"caps": [cap]}))
    assert timed.finished and min(x.record.whole_seconds for x in (trial, timed)) > 90_000 * 0.02
    wrong = dataclasses.replace(original, source=original.source.replace(b"table[0]", b"table[:]"))
    assert Verifier(runner, original, trial).verify(wrong)[0].verdict == "different"


def test_the_cap_of_a_sweep_falls_as_its_steps_get_slower(runner, tmp_path):
    source = """
import time
import tensorcircuit as tc

for pause in (0.01, 0.8):
    for step in range(100_000):
        time.sleep(pause)
        c = tc.Circuit(1)
        c.rx(0, theta=step)
    print(c.state())
"""
    original = Candidate.read(script(tmp_path, source))
    (trial,) = runner.run(Job(original, 40, {"observe": True, "time_limit": 2.0}))
    assert trial.finished, trial.record.message
    (cap,) = (loop.cap for loop in trial.record.loops if loop.cap)
    ((first, most),) = cap.earlier
    assert (first, cap.entry) == (1, 2) and most >= 2 * cap.iterations
    assert [cap.stops(1, cap.iterations), cap.stops(1, most), cap.stops(2, cap.iterations)] == [False, True, True]
    assert trial.record.whole_seconds > 100_000 * 0.81
