"""Measurements, post-selection and entropies in the native engine, against TensorCircuit with the same numbers."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
import tensorcircuit as tc

from tc_optimize.rewriters.runtime import CompiledCircuit, gathered, native_spectrum
from tc_optimize.rewriters.runtime.engines.native import build

from support.random_circuits import PAULIS


@pytest.fixture(autouse=True)
def double_precision():
    tc.set_backend("jax")
    tc.set_dtype("complex128")


@pytest.fixture(params=build.available_instruction_sets())
def instructions(request, monkeypatch):
    monkeypatch.setenv("TC_RUNTIME_INSTRUCTIONS", request.param)


def random_kraus(random, qubits, count=3):
    side = 2**qubits
    columns = scipy.stats.unitary_group.rvs(side * count, random_state=random)[:, :side]
    return list(columns.reshape(count, *[2] * 2 * qubits))


def monitored(make, angle, draws, seed, qubits):
    """Return the final state, and all that the measurements have returned."""
    random, c, seen = np.random.default_rng(seed), make(qubits), []
    c.h(range(qubits))
    for draw in draws:
        a, b = map(int, random.permutation(qubits)[:2])
        c.rxx(a, b, theta=angle * random.normal())
        c.rz(b, theta=angle)
        kind = random.integers(7)
        if kind == 0:
            seen.append(c.cond_measure(a, status=draw))
            c.conditional_gate(seen[-1], [np.eye(2), PAULIS[0]], b)
        elif kind == 1:
            seen.append(c.general_kraus(random_kraus(random, 2), a, b, status=draw))
        elif kind == 2:
            pick, weights = c.general_kraus(random_kraus(random, 1), a, status=draw, with_prob=True)
            seen += [pick, *weights]
        elif kind == 3:
            c.ry(a, theta=0.7)
            seen.append(c.post_select(a, keep=int(random.integers(2))))
        elif kind == 4:
            c.depolarizing(a, px=0.2, py=0.2, pz=0.2, status=draw)
        else:
            c.amplitudedamping(a, gamma=angle / 2, p=0.8, status=draw)
            c.phasedamping(b, gamma=0.4, status=1 - draw)
    assert type(c) is make
    return c.state(), seen


def stock(*arguments):
    with tc.runtime_backend("numpy"):
        return monitored(tc.Circuit, *arguments)


@pytest.mark.parametrize(("seed", "qubits"), [(0, 2), (1, 3), (2, 5), (3, 7), (4, 8), (5, 16)])
def test_states_and_outcomes_agree(instructions, seed, qubits):
    arguments = 0.8, np.random.default_rng(seed).random(8 if qubits > 10 else 16), seed, qubits
    with tc.runtime_backend("numpy"):
        state, seen = monitored(CompiledCircuit, *arguments)
    expected = stock(*arguments)
    np.testing.assert_allclose(state, expected[0], atol=1e-11)
    np.testing.assert_allclose(seen, expected[1], atol=1e-11)


@pytest.mark.parametrize("derivative", [jax.jacrev, jax.jacfwd])
def test_outcomes_and_derivatives_agree_under_vmap_and_scan(derivative):
    def cost(run, angle, draws):
        state, seen = run(angle, draws, 7, 4)
        return (state @ np.exp(1j * np.arange(16))).real + sum(seen)

    ours = gathered(functools.partial(cost, functools.partial(monitored, CompiledCircuit)))
    draws = np.random.default_rng(0).random((2, 3, 10))

    def summed(angle):
        return jax.lax.map(jax.vmap(functools.partial(ours, angle)), draws)

    low, middle, high = (np.array([[cost(stock, 0.8 + x, d) for d in row] for row in draws]) for x in (-1e-6, 0, 1e-6))
    values, slopes = jax.jit(lambda angle: (summed(angle), derivative(summed)(angle)))(0.8)
    np.testing.assert_allclose(values, middle, atol=1e-11)
    np.testing.assert_allclose(slopes, (high - low) / 2e-6, atol=1e-6)


def test_a_measured_circuit_that_is_handed_back_keeps_its_outcomes():
    def state(make):
        c = make(3)
        c.h(range(3))
        c.cond_measure(0, status=0.7)
        c.post_select(1, keep=1)
        c.cnot(0, 2)
        return c.copy().state(), len(c.to_qir())

    with tc.runtime_backend("numpy"):
        (ours, count), (theirs, expected) = state(CompiledCircuit), state(tc.Circuit)
    np.testing.assert_allclose(ours, theirs, atol=1e-12)
    assert count == expected


@pytest.mark.parametrize("size", [1, 2, 7, 64])
@pytest.mark.parametrize("rank", [0, 1, 100])
def test_eigenvalues_agree(instructions, size, rank):
    parts = np.random.default_rng(size).normal(size=(2, 3, size, rank))
    factors = parts[0] + 1j * parts[1]
    matrices = factors @ factors.conj().swapaxes(1, 2) / (1 + rank * size) + np.triu(np.ones(size), 1) * (rank > 1)
    compiled = jax.jit(native_spectrum(jnp.linalg.eigvalsh))
    assert "eigenvalues" in compiled.lower(matrices).as_text()
    expected = np.linalg.eigvalsh((matrices + matrices.conj().swapaxes(1, 2)) / 2)
    np.testing.assert_allclose(compiled(matrices), expected, atol=1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [("complex128", 1e-10), ("complex64", 1e-4)])
def test_an_entropy_and_its_gradient_agree(dtype, tolerance):
    def entropy(function, angle):
        c = CompiledCircuit(6)
        c.ry(range(6), theta=angle * np.arange(1, 7))
        c.rzz(range(3), range(3, 6), theta=1.0)
        return function(c.state(), [0, 1, 2])

    tc.set_dtype(dtype)
    theirs = tc.quantum.entanglement_entropy
    found = [jax.jit(jax.value_and_grad(functools.partial(entropy, f)))(0.4) for f in (native_spectrum(theirs), theirs)]
    np.testing.assert_allclose(*found, atol=tolerance)
    assert float(jax.jit(functools.partial(entropy, native_spectrum(theirs)))(0.4)) == pytest.approx(
        float(found[1][0]), abs=tolerance
    )


@pytest.mark.parametrize(("qubits", "cut"), [(2, [0]), (5, [1, 3]), (7, [0]), (9, [0, 1, 2, 8])])
def test_reduced_density_matrices_agree(instructions, qubits, cut):
    states = np.random.default_rng(0).normal(size=(3, 2**qubits, 2)) @ [1, 1j]
    ours, theirs = (
        jax.jit(jax.vmap(lambda state, f=f: f(state, cut)))
        for f in (native_spectrum(tc.quantum.reduced_density_matrix), tc.quantum.reduced_density_matrix)
    )
    assert "overlaps" in ours.lower(states).as_text()
    np.testing.assert_allclose(ours(states), theirs(states), atol=1e-13)
