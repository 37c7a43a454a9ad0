"""Wide shallow circuits as exact matrix product states, against TensorCircuit."""

import itertools

import jax
import numpy as np
import pytest
import tensorcircuit as tc

from tc_optimize.rewriters.runtime import CompiledCircuit, ConeCircuit, gathered
from tc_optimize.rewriters.runtime.circuit.tape import Structure
from tc_optimize.rewriters.runtime.engines.mps import exact, pauli_expectations

from support.random_circuits import PARAMETERS, PAULIS, random_circuit

WIDE = 30


@pytest.fixture(autouse=True)
def double_precision():
    tc.set_backend("numpy")
    tc.set_dtype("complex128")


def test_random_circuits_of_all_gates_give_the_same_state_and_expectations():
    theta, planned = np.random.default_rng(0).normal(size=PARAMETERS), 0
    for seed in range(120):
        ours, theirs = (random_circuit(x, theta, seed, 5, 7, unitary=seed % 2) for x in (CompiledCircuit, tc.Circuit))
        tape = ours._tape
        structure = Structure(5, tuple(tape.ops), tuple(tape.exponents), tape.unitary)
        if sites := exact.sites_of(structure, (tape.angles.size, tape.entries.size), "complex128", 64):
            planned, padded = planned + 1, sites.padded(*ours._numbers())
            np.testing.assert_allclose(
                exact.as_quvector(sites.tensors(padded)).eval().ravel(), theirs.state(), atol=1e-11
            )
            strings = [((0, "y"), (4, "x")), ((4, "z"),), ((1, "x"), (2, "y"), (3, "z"))]
            found = pauli_expectations.expectations(pauli_expectations.with_environments(padded), strings)
            expected = [theirs.expectation_ps(**{letter: [qubit] for qubit, letter in x}) for x in strings]
            np.testing.assert_allclose(found, expected, atol=1e-10)
    assert planned > 60


def ladder(make, angle, qubits=WIDE, layers=2):
    c = make(qubits)
    for layer in range(layers):
        c.ry(range(qubits), theta=angle * np.linspace(0.1, 0.5 + layer, qubits))
        for q in range(qubits - 1):
            c.cnot(q, q + 1)
    c.multicontrol(3, 9, 17, unitary=PAULIS[1], ctrl=[0, 1])
    c.rzz(qubits - 1, 0, theta=angle)
    return c


def field(qubits=WIDE):
    """The sum of all Z as an MPO."""
    tensor = np.zeros((2, 2, 2, 2), complex)
    tensor[0, 0] = tensor[1, 1] = np.eye(2)
    tensor[0, 1] = PAULIS[2]
    parts = [tensor[0], *[tensor] * (qubits - 2), tensor[:, 1]]
    nodes = [tc.gates.Gate(tc.backend.convert_to_tensor(x)) for x in parts]
    for left, right in itertools.pairwise(nodes):
        left[len(left.edges) - 3] ^ right[0]
    return tc.quantum.QuOperator(*([node[len(node.edges) - at] for node in nodes] for at in (2, 1)))


READINGS = {
    "a Pauli string": lambda c: c.expectation_ps(z=[2], x=[20, 29], reuse=False),
    "a matrix": lambda c: c.expectation((tc.gates.any(np.arange(256.0).reshape(16, 16)), [4, 5, 6, 9]), reuse=False),
    "an MPO": lambda c: tc.templates.measurements.mpo_expectation(c, field()),
    "an overlap": lambda c: (ladder(tc.Circuit, 0.2).quvector().adjoint() @ c.quvector()).eval(),
    "an amplitude": lambda c: c.amplitude("0" * WIDE),
    "a measurement": lambda c: np.hstack(c.measure_jit(3, 21, with_prob=True, status=np.array([0.3, 0.9]))),
}


@pytest.mark.parametrize("name", READINGS)
def test_a_wide_circuit_is_read_from_its_mps(name):
    ours, theirs = ladder(CompiledCircuit, 0.3), ladder(tc.Circuit, 0.3)
    np.testing.assert_allclose(READINGS[name](ours), READINGS[name](theirs), rtol=1e-9)
    assert type(ours) is CompiledCircuit and ours._sites().bond == 16


@pytest.mark.parametrize("make", [CompiledCircuit, ConeCircuit])
def test_the_gradient_agrees(make):
    def cost(make, angle):
        c = ladder(make, angle)
        return (READINGS["a Pauli string"](c) + c.expectation_ps(z=[28, 29], reuse=False) + READINGS["an MPO"](c)).real

    expected = cost(tc.Circuit, 0.3), (cost(tc.Circuit, 0.3 + 1e-6) - cost(tc.Circuit, 0.3 - 1e-6)) / 2e-6
    tc.set_backend("jax")
    np.testing.assert_allclose(jax.jit(jax.value_and_grad(gathered(lambda x: cost(make, x))))(0.3), expected, atol=1e-7)


@pytest.mark.parametrize(
    "then",
    [
        lambda c: [c.swap(14, q) for q in (15, 13, 15, 13, 15, 13, 15)],
        lambda c: c.any(4, 5, 6, unitary=np.eye(8)[::-1]),
        lambda c: c.depolarizing(3, px=0.3, py=0.3, pz=0.3, status=0.1),
    ],
    ids=["a large bond", "a matrix on three qubits", "a channel"],
)
def test_any_other_wide_circuit_is_handed_back(then):
    ours, theirs = ladder(CompiledCircuit, 0.3), ladder(tc.Circuit, 0.3)
    then(ours), then(theirs)
    np.testing.assert_allclose(ours.amplitude("0" * WIDE), theirs.amplitude("0" * WIDE), rtol=1e-9)
    assert type(ours) is tc.Circuit


@pytest.mark.parametrize("unit", [1e10, 200j, 1e-15])
def test_a_generator_may_come_in_any_unit(unit):
    ours, theirs = ladder(CompiledCircuit, 0.3), ladder(tc.Circuit, 0.3)
    for c in (ours, theirs):
        c.exp(22, 23, unitary=unit * (np.kron(*PAULIS[:2]) + np.diag([1, 2, 0, 5])), theta=0.4 / abs(unit))
    np.testing.assert_allclose(ours.amplitude("0" * WIDE), theirs.amplitude("0" * WIDE), rtol=1e-9)
    assert type(ours) is CompiledCircuit


def test_a_state_that_fits_gives_way_only_to_a_far_smaller_mps():
    shallow, deep = (ladder(CompiledCircuit, 0.3, 20, layers) for layers in (2, 3))
    assert shallow._sites() and not deep._sites()
    value = shallow.expectation_ps(x=[7, 19])
    assert "state" not in shallow._cached
    assert value == pytest.approx(tc.Circuit(20, inputs=shallow.state()).expectation_ps(x=[7, 19]), abs=1e-12)
