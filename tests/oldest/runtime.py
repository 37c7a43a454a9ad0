"""The runtime against TensorCircuit itself. `make test-oldest` runs this in the oldest supported environment."""

import functools

import jax
import numpy as np
import pytest
import tensorcircuit as tc

from tc_optimize.rewriters import runtime
from tc_optimize.rewriters.runtime.trees import contractor
from tc_optimize.rewriters.runtime.trees.execute import Contraction

from support.random_circuits import NAMES, PARAMETERS, random_circuit

THETA, DIRECTION = np.random.default_rng(0).normal(size=(2, PARAMETERS))


@pytest.fixture(autouse=True)
def _in_double_precision():
    tc.set_backend("jax")
    tc.set_dtype("complex128")


def test_every_public_name_loads():
    assert all(callable(getattr(runtime, name)) for names in runtime.PUBLIC.values() for name in names)


def energy(make, theta):
    c = random_circuit(make, theta, seed=1, qubits=4, gates=len(NAMES))
    return (c.expectation_ps(z=[0]) + 0.7 * c.expectation_ps(x=[1], y=[0])).real


@pytest.mark.parametrize("without", ["", "native"])
def test_both_engines_give_tensorcircuits_value_and_gradient(without):
    compiled = runtime.gathered(functools.partial(energy, functools.partial(runtime.CompiledCircuit, without=without)))
    value, gradient = jax.jit(jax.value_and_grad(compiled))(THETA)
    with tc.runtime_backend("numpy"):
        low, middle, high = (energy(tc.Circuit, THETA + step * DIRECTION) for step in (-1e-6, 0, 1e-6))
    np.testing.assert_allclose([value, gradient @ DIRECTION], [middle, (high - low) / 2e-6], atol=1e-7)


@pytest.mark.parametrize(("name", "stock"), [("CompiledCircuit", tc.Circuit), ("CompiledDMCircuit", tc.DMCircuit)])
def test_noise_and_a_hand_over(name, stock):
    def results(make):
        c = make(3)
        c.ry(range(3), theta=THETA[:3])
        c.cnot(0, 2)
        c.depolarizing(2, px=0.1, py=0.2, pz=0.1, status=0.15)
        return c.expectation_ps(x=[0], z=[2]), c.gate_count(["ry"]), c.expectation_ps(z=[2])

    with tc.runtime_backend("numpy"):
        np.testing.assert_allclose(results(getattr(runtime, name)), results(stock), atol=1e-12)


@pytest.mark.parametrize("variant", ["coo", "mvp", "mpo"])
def test_pauli_sums(variant):
    def measured(theta):
        c = tc.Circuit(2)
        c.ry(0, theta=theta)
        return getattr(runtime, f"{variant}_expectation")(c, 2 * runtime.pauli(z=[0]) + runtime.pauli(z=[1])).real

    np.testing.assert_allclose(jax.jit(measured)(0.3), 2 * np.cos(0.3) + 1)


def test_an_ode():
    flip = np.array([[0, 1], [1, 0]], complex)
    states = runtime.ode_evol_global(lambda t: t * flip, np.array([1, 0j]), np.array([0, 1.0]))
    np.testing.assert_allclose(states[-1], [np.cos(0.5), -1j * np.sin(0.5)], atol=1e-6)


def test_guards_run_the_original():
    compiled = runtime.guarded_jit(lambda x, steps: x * steps if x > 0 else x)
    assert compiled(2.0, 3) == 6
    tc.set_backend("numpy")
    assert runtime.on_jax(lambda x: tc.backend.name if x > 0 else "")(1.0) == "numpy"


def test_a_batch_of_shots_is_tensorcircuits():
    def drawn(on):
        c = tc.Circuit(3)
        c.rx(range(3), theta=[1.0, 1.5, 2.0])
        tc.backend.set_random_state(1)
        return on(c).sample(20, format="sample_int", random_generator=tc.backend.get_random_state(3))

    tc.set_backend("numpy")
    np.testing.assert_array_equal(drawn(runtime.shots_of), drawn(lambda c: c))


def test_a_tree_contracts_on_numpy():
    contraction = Contraction(((0, 0, 1), (1,)), (), (2, 2), ((0, 1),), ())
    assert contraction.on_numpy([np.ones((2, 2, 2)), np.ones(2)]) == 4


def test_saved_trees_stay_in_front_of_a_later_contractor():
    contractor.install()
    tc.set_contractor("plain")
    assert isinstance(tc.basecircuit.contractor, contractor.Contractor)
    assert tc.basecircuit.contractor.usual is tc.cons.plain_contractor
