"""Each guard of the runtime's helpers, on both of its branches."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorcircuit as tc

from tc_optimize.rewriters.runtime.helpers import batches, scans, shots
from tc_optimize.rewriters.runtime.helpers.batches import in_batches
from tc_optimize.rewriters.runtime.helpers.guarded_jit import CALLS_PER_COMPILE, guarded_jit, with_values
from tc_optimize.rewriters.runtime.helpers.integers import IntegerProgram
from tc_optimize.rewriters.runtime.helpers.on_jax import on_jax
from tc_optimize.rewriters.runtime.helpers.scans import in_chunks, scan_iterations, scan_layers


@pytest.fixture(autouse=True)
def on_jax_with_short_integers():
    with tc.runtime_backend("jax"), tc.runtime_dtype("complex64"), jax.enable_x64(False):
        yield


class Spy:
    """A function that notes, for each time that its Python runs, whether it was traced."""

    def __init__(self, function):
        self.function, self.traced = function, []

    def __call__(self, *args):
        self.traced.append(any(isinstance(x, jax.core.Tracer) for x in args))
        return self.function(*args)


def is_batched(value):
    return type(value).__name__ == "BatchTracer"


FORMULAS = [
    lambda t: t**3,
    lambda t: t * t * 5000 - 7,
    lambda t: (t**3) % 7,
    lambda t: (-t) // 3 + t % -4,
    lambda t: abs(t - 9) << 21,
    lambda t: 2**t,
    lambda t: (~t & 12) ^ (t >> 2),
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_integers_pass_only_where_jax_agrees_with_python(formula):
    program, jitted, passed = IntegerProgram(jax.make_jaxpr(formula)(0).jaxpr, [0]), jax.jit(formula), 0
    for t in (0, 1, 5, 30, 31, 64, 655, 656, 1290, 1291, 5000):
        try:
            (exact,) = program.run([t])
        except OverflowError:
            assert int(jitted(t)) != formula(t) or t**3 >= 2**31
        else:
            assert exact == formula(t) == int(jitted(t))
            passed += 1
    assert passed >= 3


def test_a_changed_value_is_compiled_anew():
    couplings = {"h": np.ones(2)}
    spy = Spy(lambda x: x * couplings["h"].sum())
    compiled = guarded_jit(spy, reads=lambda: [couplings])
    assert {float(compiled(1.0)) for _ in range(CALLS_PER_COMPILE)} == {2}
    couplings["h"] *= 2
    assert compiled(1.0) == 4
    assert spy.traced == [True, True]


def test_a_value_that_keeps_changing_is_not_compiled_for():
    fields = [0]
    spy = Spy(lambda x: x * fields[0])
    compiled = guarded_jit(spy, reads=lambda: [fields])
    for fields[0] in range(5):
        assert compiled(1.0) == fields[0]
    assert spy.traced == [True] + [False] * 4


def test_a_value_that_cannot_be_compared_is_not_compiled_for():
    spy = Spy(lambda x: x + 1)
    assert guarded_jit(spy, reads=lambda: [object()])(1.0) == 2
    assert spy.traced == [False]


def test_the_original_runs_where_an_integer_would_overflow():
    spy = Spy(lambda x, t: x / (1 + t**3 / 1e9))
    compiled = guarded_jit(spy)
    np.testing.assert_allclose([compiled(1.0, t) for t in (1000, 2000)], [1 / 2, 1 / 9], rtol=1e-6)
    assert spy.traced == [True, False]


def test_a_counter_that_is_fed_back_stays_pythons():
    compiled, t = guarded_jit(lambda t: (jnp.sin(1 / (1 + t**3 / 1e9)), t + 1000)), 0
    for _ in range(3):
        value, t = compiled(t)
    assert (float(value), t) == (pytest.approx(np.sin(1 / 9)), 3000)


def test_the_original_runs_where_a_value_is_needed_and_raises_its_own_errors():
    compiled = guarded_jit(lambda x, clip: min(x, 1.0) if clip else x, static_argnums=[1])
    assert [compiled(2.0, False), compiled(2.0, True)] == [2, 1]
    with pytest.raises(TypeError, match="not supported between"):
        compiled("text", True)


def test_another_back_end_runs_the_original():
    spy = Spy(lambda x: x + 1)
    with tc.runtime_backend("numpy"):
        assert guarded_jit(spy)(1.0) == 2
        assert list(in_batches(spy, [(1.0,), (2.0,)], 2)) == [2, 3]
        assert scan_layers(spy, tc.Circuit(1), [range(3)]) is None
        assert scan_iterations(spy, 0.0, range(3), 1) is None
    assert not any(spy.traced)


def test_bound_values_fall_back_to_a_jit_of_their_own():
    spy = Spy(lambda h, x: x * h if h > 0 else x)
    bound = with_values(guarded_jit(spy), 2.0)
    assert [bound(x) for x in (1.0, 2.0, 3.0)] == [2, 4, 6]
    assert spy.traced == [True, True]


def test_a_function_that_jax_cannot_trace_stays_on_its_back_end():
    with tc.runtime_backend("numpy"):
        assert on_jax(lambda x: tc.backend.name if x > 0 else "")(1.0) == "numpy"


def test_a_short_last_batch_has_the_shape_of_the_others():
    shapes = []

    def double(x):
        shapes.extend([x.val.shape] if is_batched(x) else [])
        return {"twice": 2 * jnp.asarray(x)}

    results = list(in_batches(double, ((float(x),) for x in range(7)), 3))
    np.testing.assert_array_equal([result["twice"] for result in results], 2 * np.arange(7))
    assert shapes == [(3,)] * 3


@pytest.mark.parametrize(
    ("function", "rows"),
    [
        (lambda x: x.sum(), [np.ones(4)] * 5 + [np.ones(1)]),
        (lambda x: x["a"].sum(), [{"a": np.ones(n)} for n in (2, 2, 3, 3, 2)]),
        (lambda x: x * 0.5, [1, 2, 0.25, 0.5, 1j]),
        (lambda t: t**3 / 1e9, [1, 2, 3, 2000, 3000]),
        (lambda t: t / 1e9, [1, 2, 3, 2**40]),
        (lambda x: x if x > 1 else 0.0, [0.5, 2.0, 3.0]),
        (len, ["ab", "abc"]),
    ],
)
def test_rows_that_make_no_batch_are_computed_one_by_one(function, rows):
    np.testing.assert_allclose(list(in_batches(function, zip(rows), 3)), list(map(function, rows)), rtol=1e-6)


def test_a_batch_shrinks_to_fit_into_memory(monkeypatch):
    lengths = []

    def wide(x):
        lengths.extend(x.val.shape if is_batched(x) else [])
        return jnp.full(100, x).sum()

    monkeypatch.setattr(batches, "MOST_ELEMENTS", 250)
    assert list(in_batches(wide, zip([1.0] * 6), 6)) == [100] * 6
    assert lengths == [2] * 3


def turned(state, angle):
    c = tc.Circuit(2, inputs=state)
    c.rx(0, theta=angle)
    return c.state()


def test_layers_are_scanned_and_counters_stay_pythons():
    angles = jnp.arange(6.0)
    state, k = scan_layers(lambda psi, i, k: (turned(psi, angles[k]), k + i), tc.Circuit(2), [range(4)], 1)
    np.testing.assert_allclose(state, turned(None, 1.0 + 1 + 2 + 4), atol=1e-6)
    assert (type(k), k) == (int, 7)


@pytest.mark.parametrize(
    "make",
    [
        lambda: tc.MPSCircuit(2),
        lambda: tc.DMCircuit(2),
        lambda: tc.Circuit(2, split={"max_singular_values": 1}),
        lambda: tc.Circuit(2, dim=3),
        lambda: tc.Circuit(40),
    ],
)
def test_a_circuit_that_is_more_than_its_state_is_not_scanned(make):
    assert scan_layers(turned, make(), [range(3)]) is None


@pytest.mark.parametrize(
    ("layer", "items"),
    [
        (lambda psi, i: turned(psi, jax.lax.dynamic_slice_in_dim(jnp.ones(5), 2 * i, 2).sum()), range(3)),
        (lambda psi, i: turned(psi, 1 / i**3), range(1, 2000, 500)),
        (lambda psi, i: turned(psi, 0.1 if i else 0.2), range(3)),
        (turned, [[0.1], [0.1, 0.2]]),
        (turned, range(0)),
    ],
)
def test_layers_that_a_scan_would_change_are_not_scanned(layer, items):
    assert scan_layers(layer, tc.Circuit(2), [items]) is None


@pytest.mark.parametrize("items", [range(7), range(20, 3, -2)])
@pytest.mark.parametrize("start", [None, 2.0])
def test_any_range_gives_what_the_loop_would(items, start):
    def iteration(carry, item, phase, seen):
        seen += [item] * phase
        return jnp.sin((0.0 if carry is None else carry) + item * phase)

    expected, theirs, ours = start, [], []
    for item in items:
        expected = iteration(expected, item, item % 3, theirs)
    assert scan_iterations(iteration, start, items, 3, ours) == pytest.approx(float(expected), abs=1e-4)
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("items", [range(0), range(1), range(1, 4000, 1000)])
def test_iterations_that_are_not_scanned_leave_their_lists_alone(items):
    seen = []
    assert scan_iterations(lambda x, t, _, seen: seen.append(t) or 1 / (1 + t**3), None, items, 1, seen) is None
    assert not seen


def test_steps_whose_types_change_run_one_by_one():
    rows = [(np.ones(1),), (np.ones(1),), (np.ones(1),), (np.ones(2),)]
    results = in_chunks(lambda total, x: total + x.sum(), (jnp.zeros((), int),), None, rows, 2)
    assert list(results) == [1, 2, 3, 5]


def test_steps_that_need_their_row_or_too_much_memory_run_one_by_one(monkeypatch):
    step = jax.jit(lambda total, count: total + len(range(count)), static_argnums=1)
    assert list(in_chunks(step, (0.0,), None, zip([1, 2, 3]), 2)) == [1, 3, 6]
    monkeypatch.setattr(scans, "MOST_CHUNK_ELEMENTS", 3)
    results = in_chunks(jax.jit(lambda x: x + 1), (jnp.zeros(2),), None, [()] * 2, 2)
    assert all(isinstance(x, jax.Array) for x in results)


@pytest.mark.parametrize("make", [lambda: tc.Circuit(shots.MOST_QUBITS + 1), lambda: tc.DMCircuit(2)])
def test_a_wide_or_mixed_circuit_draws_its_own_shots(make):
    circuit = make()
    assert shots.shots_of(circuit) is circuit
