"""The circuits that prune to a light cone and that carry a state, against TensorCircuit's own."""

import jax
import numpy as np
import pytest
import tensorcircuit as tc

from tc_optimize.rewriters.runtime.circuit.gather_pass import gathered
from tc_optimize.rewriters.runtime.circuit.wrappers import prefix_cache
from tc_optimize.rewriters.runtime.circuit.wrappers.light_cone import ConeCircuit
from tc_optimize.rewriters.runtime.circuit.wrappers.prefix_cache import CarriedCircuit
from tc_optimize.rewriters.runtime.engines.native import engine

from support.random_circuits import NAMES, PARAMETERS, random_circuit

THETA = np.random.default_rng(0).normal(size=PARAMETERS)
COMMUTING = "rzz cz rxx cnot rx rz h crz ryy exp exp1 toffoli t x".split()


@pytest.fixture(autouse=True)
def on_numpy():
    tc.set_backend("numpy")
    tc.set_dtype("complex128")
    prefix_cache._KNOWN.clear()


@pytest.fixture
def runs(monkeypatch):
    """The qubits and the number of gates of each evolution."""
    found, final_state = [], engine.final_state

    def noting(evolution, *args):
        found.append((evolution.structure.qubits, len(evolution.structure.ops)))
        return final_state(evolution, *args)

    monkeypatch.setattr(engine, "final_state", noting)
    return found


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_cones_agree(seed):
    given = {"seed": seed, "qubits": 9, "gates": 8 + seed, "unitary": seed % 6 > 0, "inputs": seed % 8 == 3}
    given["names"] = COMMUTING if seed % 2 else NAMES
    stock, random = random_circuit(tc.Circuit, THETA, **given), np.random.default_rng(seed)
    for _ in range(6):
        pruned, (a, b) = random_circuit(ConeCircuit, THETA, **given), random.choice(9, 2, replace=False).tolist()
        string = {"xyz"[random.integers(3)]: [a]} | {"xyz"[random.integers(3)]: [b]}
        close(pruned.expectation_ps(**string), stock.expectation_ps(**string))
    matrix = random.normal(size=(4, 4))
    close(pruned.expectation((matrix, [a, b])), stock.expectation((matrix, [a, b])))


def staircase(make, n, theta):
    c = make(n)
    c.h(range(n))
    c.cz(range(n - 1), range(1, n))
    for i in range(n - 1):
        c.rzz(i, i + 1, theta=theta[i % 3])
    c.rx(range(n), theta=theta[3])
    return c


def test_diagonal_gates_commute_at_any_width(runs):
    found = staircase(ConeCircuit, 60, THETA).expectation_ps(x=[31], z=[30, 32])
    assert [qubits for qubits, _ in runs] == [5]
    close(found, staircase(tc.Circuit, 9, THETA).expectation_ps(x=[4], z=[3, 5]))


def test_a_wide_circuit_hands_over_what_needs_all_qubits():
    close(ConeCircuit(40).amplitude("0" * 40), 1)
    c = ConeCircuit(40, without="mps")
    c.rx(0, theta=0.3j)
    close(c.expectation_ps(z=[5], reuse=False), np.cosh(0.3))
    assert type(c) is tc.Circuit


def test_equal_cones_are_compiled_once_under_jit_grad_and_vmap(runs):
    def energy(make, theta):
        c = staircase(make, 11, theta)
        return sum((1 + i) * c.expectation_ps(y=[i], z=[i + 1]).real for i in range(1, 9))

    points, direction = THETA[:8].reshape(2, 4), 1e-5 * THETA[8:12]
    values = [energy(tc.Circuit, point) for point in points]
    slope = (energy(tc.Circuit, points[0] + direction) - energy(tc.Circuit, points[0] - direction)) / 2
    tc.set_backend("jax")
    found = jax.jit(jax.vmap(jax.value_and_grad(gathered(lambda theta: energy(ConeCircuit, theta)))))(points)
    close(found[0], values)
    np.testing.assert_allclose(found[1][0] @ direction, slope, rtol=1e-6)
    assert [qubits for qubits, _ in runs] == [4]


def step(c, angle=0.3, matrix=None, generator=None):
    c.rx(range(3), theta=angle)
    c.any(0, 1, 2, unitary=np.eye(8)[::-1] if matrix is None else matrix)
    c.exp(1, 3, unitary=np.ones((4, 4)) if generator is None else generator, theta=0.2)


def stepped(make, count, inputs=None, last=(), **changes):
    c = make(4, inputs=inputs)
    for _ in range(count):
        step(c, **changes)
    for qubit in last:
        c.h(qubit)
    return c


@pytest.mark.parametrize(("last", "gates"), [((), 5), ((0,), 6)])
def test_a_rebuilt_circuit_applies_only_its_new_gates(runs, last, gates):
    for count in range(7):
        runs.clear()
        close(stepped(CarriedCircuit, count, last=last).state(), stepped(tc.Circuit, count, last=last).state())
    assert sum(count for _, count in runs) in (gates, gates + 5 * bool(last))
    runs.clear()
    stepped(CarriedCircuit, 6, last=last).state()
    assert not runs


@pytest.mark.parametrize(
    "change",
    [{"angle": 0.3 + 1e-7}, {"matrix": np.eye(8)}, {"generator": np.eye(4)}, {"inputs": np.eye(16)[3]}],
    ids=lambda change: next(iter(change)),
)
def test_other_numbers_start_anew(change):
    stepped(CarriedCircuit, 2).state()
    close(stepped(CarriedCircuit, 3, **change).state(), stepped(tc.Circuit, 3, **change).state())


def test_a_channel_is_not_taken_for_the_same_gate():
    for status in (0.1, 0.9):
        circuits = [stepped(make, 1) for make in (CarriedCircuit, tc.Circuit)]
        for c in circuits:
            c.depolarizing(0, px=0.2, py=0.1, pz=0.1, status=status)
        close(circuits[0].state(), circuits[1].state())


def test_a_growing_circuit_goes_on_within_its_trace(runs):
    def curve(make, angle):
        c = make(4)
        return [(step(c, angle), c.expectation_ps(z=[1]).real)[1] for _ in range(2)]

    expected = curve(tc.Circuit, 0.4)
    tc.set_backend("jax")
    close(jax.jit(gathered(lambda angle: curve(CarriedCircuit, angle)))(0.4), expected)
    assert runs == [(4, 5), (4, 5)]
