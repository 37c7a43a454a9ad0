"""The recorded density matrix against TensorCircuit's own."""

import functools

import jax
import numpy as np
import pytest
import tensorcircuit as tc

from tc_optimize.rewriters.runtime import CompiledDMCircuit, gathered

from support.random_circuits import PARAMETERS, random_circuit

THETA, DIRECTION = np.random.default_rng(0).normal(size=(2, PARAMETERS))


@pytest.fixture(autouse=True)
def numpy_in_double_precision():
    tc.set_backend("numpy")
    tc.set_dtype("complex128")


def close(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=0, atol=1e-10), found, expected)


def noisy(make, theta, seed, qubits, gates=25):
    """Random gates, then every kind of channel, then gates again."""
    c = random_circuit(make, theta, seed, qubits, gates, unitary=seed % 3 > 0, inputs=seed % 2 > 0)
    p, last = 0.1 + 0.05 * tc.backend.cos(theta[3]), qubits - 1
    c.depolarizing(0, px=p, py=0.02, pz=p / 2)
    c.amplitudedamping(-1, gamma=p, p=0.8)
    c.rx(0, theta=theta[0])
    c.phasedamping(0, gamma=0.3, status=0.9)
    c.generaldepolarizing(last, 0, p=0.01, num_qubits=2)
    c.thermalrelaxation(1, t1=300, t2=200, time=50, method="ByKraus", excitedstatepopulation=0.1)
    c.general_kraus(list(np.random.default_rng(seed).normal(0, 0.4, (3, 4, 4)) * (1 + 0.5j)), 1, 0)
    c.reset(last) if seed % 4 == 0 else c.s(last)
    c.ry(range(qubits), theta=theta[:qubits])
    return c


@pytest.mark.parametrize("without", ["", "native"])
@pytest.mark.parametrize("seed", range(12))
def test_density_matrices_agree(seed, without):
    ours = noisy(functools.partial(CompiledDMCircuit, without=without), THETA, seed, 2 + seed % 4)
    close(ours.densitymatrix(), noisy(tc.DMCircuit, THETA, seed, 2 + seed % 4).densitymatrix())
    assert type(ours) is CompiledDMCircuit


@pytest.mark.parametrize(("seed", "qubits", "without"), [(1, 4, ""), (6, 3, ""), (2, 2, "native")])
def test_values_and_gradients_agree(seed, qubits, without):
    def cost(make, theta):
        start = noisy(make, theta, seed, qubits).densitymatrix()
        c = make(qubits, dminputs=start)
        c.rzz(0, 1, theta=theta[5])
        return (c.expectation_ps(y=[0], z=[1]) * (1 + 1j) + c.expectation_ps(x=[-1]) + c.probability()[1]).real

    plain, step = functools.partial(cost, tc.DMCircuit), 1e-3 * DIRECTION
    weights = {1: 3 / 4, 2: -3 / 20, 3: 1 / 60}
    slope = sum(x * (plain(THETA + k * step) - plain(THETA - k * step)) for k, x in weights.items()) / 1e-3
    expected = plain(THETA), slope
    tc.set_backend("jax")
    tc.set_dtype("complex128")
    ours = gathered(functools.partial(cost, functools.partial(CompiledDMCircuit, without=without)))
    value, gradient = jax.jit(jax.value_and_grad(ours))(THETA)
    close((value, gradient @ DIRECTION), expected)


def prepared(make):
    c = make(3)
    c.ry(range(3), theta=THETA[:3])
    c.cnot(0, 2)
    c.depolarizing(2, px=0.1, py=0.05, pz=0.02)
    return c


COVERED = {
    "state": lambda c: c.state(check=True),
    "operator": lambda c: c.expectation((np.arange(16.0).reshape(4, 4) + 1j, [2, 0])),
    "wide operator": lambda c: c.expectation((np.cos(np.arange(64.0) ** 2).reshape(8, 8), [2, 0, 1])),
    "amplitude": lambda c: c.amplitude("101"),
    "measure": lambda c: c.measure(0, 2, with_prob=True, status=np.array([0.9, 0.2])),
}
HANDED_BACK = {
    "append": lambda c: c.append(prepared(type(c))).densitymatrix(),
    "copy": lambda c: c.copy().densitymatrix(),
    "superoperator": lambda c: (c.apply_superoperator(np.diag([1, 0.5, 0.5, 1]), 0), c.densitymatrix()),
}


@pytest.mark.parametrize("name", [*COVERED, *HANDED_BACK])
def test_results(name):
    read, ours = (COVERED | HANDED_BACK)[name], prepared(CompiledDMCircuit)
    close(read(ours), read(prepared(tc.DMCircuit)))
    assert type(ours) is (CompiledDMCircuit if name in COVERED else tc.DMCircuit)


def test_a_channel_draws_no_random_number():
    def next_number(make):
        tc.backend.set_random_state(3)
        prepared(make)
        return tc.backend.implicit_randu()

    assert next_number(CompiledDMCircuit) == next_number(tc.DMCircuit)
