"""Noise in the compiled circuit, against TensorCircuit's own with the same random numbers."""

import jax
import numpy as np
import pytest
import tensorcircuit as tc

from tc_optimize.rewriters.runtime.circuit.gather_pass import gathered
from tc_optimize.rewriters.runtime.circuit.pure_state import CompiledCircuit

X, Z = np.array([[0, 1], [1, 0]]), np.diag([1, -1])
LEAK = [np.diag([1, 1, 1, 0.6]).reshape([2] * 4), 0.8 * np.eye(4, k=3).reshape([2] * 4)]
CHANNELS = {
    "depolarizing": lambda c, q, p, s: c.depolarizing(q, px=p, py=0.2, pz=0.3, status=s),
    "on two qubits": lambda c, q, p, s: c.generaldepolarizing(q, q - 1, p=p / 4, num_qubits=2, status=s),
    "with probabilities": lambda c, q, p, s: c.unitary_kraus([np.eye(2), X, Z], q, prob=[p, 0.5, 0.5 - p], status=s),
    "weighted operators": lambda c, q, p, s: c.unitary_kraus([0.6 * np.eye(2), 0.8 * X], q, status=s),
    "damping": lambda c, q, p, s: c.amplitudedamping(q, gamma=3 * p, p=0.7, status=s),
    "reset": lambda c, q, p, s: c.reset(q, status=s),
    "general": lambda c, q, p, s: c.general_kraus(LEAK, q, (q + 2) % 3, status=s),
}


@pytest.fixture(autouse=True)
def double_precision():
    tc.set_backend("jax")
    tc.set_dtype("complex128")


def noisy(make, names, p, status, qubits=3):
    c = make(qubits)
    for q in range(qubits):
        c.ry(q, theta=p + q + 1)
    picks = []
    for at, name in enumerate(names):
        c.cnot(at % qubits, (at + 1) % qubits)
        picks.append(CHANNELS[name](c, at % qubits, p, status[at]))
        if at % 2:
            c.rzz(0, 2, theta=p)
            c.h(1)
    return c, picks


def draws(seed):
    return np.random.default_rng(seed).random(16)


@pytest.mark.parametrize(("seed", "qubits"), [(0, 3), (1, 3), (2, 4), (3, 8), (4, 9)])
def test_states_and_picks_agree(seed, qubits):
    names = np.random.default_rng(seed).permutation(2 * list(CHANNELS))
    with tc.runtime_backend("numpy"):
        (ours, picks), (theirs, expected) = (
            noisy(x, names, 0.2, draws(seed), qubits) for x in (CompiledCircuit, tc.Circuit)
        )
        np.testing.assert_allclose(ours.state(), theirs.state(), atol=1e-12)
    assert picks == expected
    assert type(ours) is CompiledCircuit


@pytest.mark.parametrize("seed", range(6))
def test_pauli_errors_pass_cnots_with_their_phases(seed):
    def state(make):
        random, c = np.random.default_rng(seed), make(4, inputs=np.exp(1j * np.arange(16)) / 4)
        for at in range(12):
            control, target, other = map(int, random.permutation(4)[:3])
            c.cnot(control, target)
            CHANNELS["on two qubits" if at % 3 else "depolarizing"](c, target, 0.2, random.random())
            if at == 6:
                c.toffoli(control, target, other)
        return c.state()

    with tc.runtime_backend("numpy"):
        np.testing.assert_allclose(state(CompiledCircuit), state(tc.Circuit), atol=1e-12)


def test_traced_values_and_gradients_agree():
    def cost(make, p, status):
        c, _ = noisy(make, ["depolarizing", "damping", "with probabilities"], p, status)
        return c.expectation_ps(z=[0, 1]).real + c.state()[3].imag

    both = jax.value_and_grad(gathered(lambda *arguments: cost(CompiledCircuit, *arguments)))
    compiled = jax.jit(both, compiler_options={"xla_backend_optimization_level": 0})
    statuses = np.array([draws(seed) for seed in range(6)])
    values, slopes = np.array([compiled(0.2, status) for status in statuses]).T
    with tc.runtime_backend("numpy"):
        low, middle, high = (np.array([cost(tc.Circuit, 0.2 + x, s) for s in statuses]) for x in (-1e-6, 0, 1e-6))
    np.testing.assert_allclose(values, middle, atol=1e-12)
    np.testing.assert_allclose(slopes, (high - low) / 2e-6, atol=1e-7)


@pytest.mark.parametrize("status", [0.0, 0.25, 0.5, 0.75])
def test_a_tie_is_settled_alike(status):
    with tc.runtime_backend("numpy"):
        circuits = (CompiledCircuit(2), tc.Circuit(2))
        ours, theirs = (c.unitary_kraus([X, Z, X, Z], 0, prob=[0.25, 0, 0.25, 0.5], status=status) for c in circuits)
    assert ours == theirs


@pytest.mark.parametrize("then", [lambda c: c, lambda c: c.copy(), lambda c: c.append(c), lambda c: c.inverse()])
def test_implicit_draws_are_made_once_and_in_order(then):
    def run(make):
        tc.backend.set_random_state(5)
        c, _ = noisy(make, list(CHANNELS), 0.2, [None] * len(CHANNELS))
        return [*then(c).state(), *tc.backend.implicit_randu()]

    with tc.runtime_backend("numpy"):
        np.testing.assert_allclose(run(CompiledCircuit), run(tc.Circuit), atol=1e-12)
