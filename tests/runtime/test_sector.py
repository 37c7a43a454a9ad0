"""Circuits that conserve the number of ones, against TensorCircuit."""

import functools

import jax
import numpy as np
import pytest
import tensorcircuit as tc

from tc_optimize.rewriters.runtime import CompiledCircuit, adjoint_expectation, gathered

from support.random_circuits import PAULIS

QUBITS = 15
HOPPING = np.kron(PAULIS[0], PAULIS[0]) + np.kron(PAULIS[1], PAULIS[1]) + np.diag([0.3, 0, 0.5, 1])
GATES = [
    lambda c, a, b, x: c.iswap(a, b, theta=x),
    lambda c, a, b, x: c.exp(a, b, unitary=HOPPING, theta=x),
    lambda c, a, b, x: c.cphase(a, b, theta=x),
    lambda c, a, b, x: c.rzz(a, b, theta=x * (1 + 0.1j)),
    lambda c, a, b, x: (c.rz(a, theta=x), c.t(b), c.swap(a, b)),
]


@pytest.fixture(autouse=True)
def double_precision():
    tc.set_backend("numpy")
    tc.set_dtype("complex128")


def circuit(make, seed, angle=1.0, ones=(2, 4), **options):
    random, c = np.random.default_rng(seed), make(QUBITS, **options)
    for qubit in ones:
        c.x(qubit)
    for at in range(25):
        GATES[at % len(GATES)](c, *map(int, random.permutation(7)[:2]), angle * random.normal())
    return c


def measured(c):
    strings = [{"z": [2]}, {"x": [1, 2]}, {"x": [4], "y": [3], "z": [0]}, {"y": [2, 4]}, {"x": [2]}]
    return [c.expectation_ps(**string) for string in strings]


@pytest.mark.parametrize("seed", range(3))
def test_states_and_expectations_agree(seed):
    ours, theirs = circuit(CompiledCircuit, seed), circuit(tc.Circuit, seed)
    np.testing.assert_allclose([*measured(ours), *ours.state()], [*measured(theirs), *theirs.state()], atol=1e-12)
    assert len(ours._sector().basis) == 105


@pytest.mark.parametrize(("others", "is_sector"), [([6 << 9, 5 << 11], True), ([7 << 9], False)])
def test_given_inputs_run_in_a_sector_only_if_they_lie_in_one(others, is_sector):
    inputs = np.zeros(2**QUBITS, complex)
    inputs[3 << 12], inputs[others] = 0.6, 0.8j
    ours, theirs = (circuit(make, 0, ones=[], inputs=inputs) for make in (CompiledCircuit, tc.Circuit))
    np.testing.assert_allclose([*measured(ours), *ours.state()], [*measured(theirs), *theirs.state()], atol=1e-12)
    assert bool(ours._sector()) == is_sector


def test_traced_inputs_keep_their_derivative_outside_the_sector():
    def leak(weight):
        inputs = jax.numpy.zeros(2**QUBITS).at[3 << 12].set(1).at[0].set(weight)
        return circuit(CompiledCircuit, 0, ones=[], inputs=inputs).state()[0].real

    tc.set_backend("jax")
    assert float(jax.grad(leak)(0.0)) == pytest.approx(float(leak(1.0))) != 0


def test_the_gradient_of_an_energy_agrees():
    terms = [[1, 1, *[0] * 13], [0, 0, 2, 0, 2, *[0] * 10], [0, 0, 3, *[0] * 12], [1, *[0] * 14]]

    def energy(make, expectation, angle):
        c = circuit(make, 0, angle)
        return expectation(c, hamiltonian) + sum(measured(c)).real

    hamiltonian = tc.quantum.PauliStringSum2COO(terms, [1, 0.5, 2, 3])
    stock = functools.partial(energy, tc.Circuit, tc.templates.measurements.operator_expectation)
    expected = stock(1.0), (stock(1 + 1e-6) - stock(1 - 1e-6)) / 2e-6
    tc.set_backend("jax")
    hamiltonian = tc.quantum.PauliStringSum2COO(terms, [1, 0.5, 2, 3])
    both = jax.jit(jax.value_and_grad(gathered(functools.partial(energy, CompiledCircuit, adjoint_expectation))))
    assert f"{2**QUBITS}x" not in both.lower(1.0).as_text()
    np.testing.assert_allclose(both(1.0), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "then"),
    [
        ({"inputs": np.full(2**QUBITS, 2 ** (-QUBITS / 2))}, lambda c: None),
        ({"ones": range(7)}, lambda c: None),
        ({}, lambda c: c.x(0)),
        ({}, lambda c: c.rxx(0, 2, theta=0.3)),
        ({}, lambda c: c.exp(0, unitary=PAULIS[0], theta=0.3)),
        ({}, lambda c: c.toffoli(2, 4, 5)),
    ],
    ids=["another start", "a large sector", "a late flip", "rxx", "an exponential", "a controlled flip"],
)
def test_anything_else_takes_the_full_state(options, then):
    ours, theirs = (circuit(make, 0, **options) for make in (CompiledCircuit, tc.Circuit))
    then(ours), then(theirs)
    np.testing.assert_allclose(ours.state(), theirs.state(), atol=1e-12)
    assert ours._sector() is None
