"""What the runtime checks when a script runs with other arguments than those that were profiled."""

import functools

import jax
import numpy as np
import pytest
import tensorcircuit as tc

from tc_optimize.rewriters import runtime
from tc_optimize.rewriters.runtime.circuit.unitarity import has_only_unitary_gates
from tc_optimize.rewriters.runtime.module_copies import checksum


@pytest.fixture(autouse=True)
def numpy_in_double_precision():
    tc.set_backend("numpy")
    tc.set_dtype("complex128")


def chain(make, qubits, angle=0.4):
    c = make(qubits)
    for i in range(qubits):
        c.ry(i, theta=angle)
    for i in range(qubits - 1):
        c.cz(i, i + 1)
    return c


def noisy():
    c = chain(tc.DMCircuit, 3)
    c.depolarizing(1, px=0.1, py=0.1, pz=0.1)
    return c


CIRCUITS = {
    "plain": (lambda: chain(tc.Circuit, 4), {}),
    "recorded": (lambda: chain(runtime.CompiledCircuit, 4), {}),
    "density matrix": (noisy, {}),
    "MPS": (lambda: chain(tc.MPSCircuit, 4), {}),
    "too wide for a matrix": (lambda: chain(tc.Circuit, 17), {}),
    "too wide for a state": (lambda: chain(tc.Circuit, 40), {"reuse": False}),
    "light cone of other than unitary gates": (lambda: chain(tc.Circuit, 5, 0.4 + 0.3j), {"enable_lightcone": True}),
}


@pytest.mark.parametrize("variant", ["coo", "mvp", "mpo"])
@pytest.mark.parametrize("name", CIRCUITS)
def test_a_pauli_sum_is_what_its_terms_add_up_to(name, variant):
    def energy(term):
        return 0.5 + term(z=[0, 1], **options) - 2 * term(x=[1], z=[2], **options)

    make, options = CIRCUITS[name]
    found = getattr(runtime, f"{variant}_expectation")(make(), energy(runtime.pauli))
    np.testing.assert_allclose(found, energy(make().expectation_ps), atol=1e-12)


def test_a_pauli_term_on_one_qubit_twice_is_tensorcircuits_error():
    with pytest.raises(ValueError, match="two operators"):
        runtime.mvp_expectation(chain(tc.Circuit, 3), runtime.pauli(x=[1], z=[1]))


@pytest.mark.parametrize(
    ("gate", "is_unitary"),
    [
        (lambda c: (c.u(0, theta=0.1, phi=0.2, lbd=0.3), c.cnot(0, 1)), True),
        (lambda c: c.rx(0, theta=0.1j), False),
        (lambda c: c.any(0, unitary=np.diag([1, 0])), False),
        (lambda c: c.post_select(0), False),
        (lambda c: c.amplitudedamping(0, gamma=0.3, p=1, status=0.1), False),
        (lambda c: c.swap(0, 1, split={"max_singular_values": 1}), False),
    ],
)
def test_light_cones_wait_for_unitary_gates(gate, is_unitary):
    c = chain(tc.Circuit, 2)
    gate(c)
    assert has_only_unitary_gates(c) == is_unitary
    assert not has_only_unitary_gates(noisy())


@pytest.mark.parametrize("is_traced", [False, True])
def test_an_operator_is_read_by_its_entries_and_not_its_name(is_traced):
    def spin(make, scale):
        operator = tc.gates.z()
        operator.tensor = operator.tensor * (scale if is_traced else 0.5)
        return chain(make, 3).expectation((operator, [1]), (tc.gates.x(), [0]))

    expected = spin(tc.Circuit, 0.5)
    np.testing.assert_allclose(spin(runtime.CompiledCircuit, 0.5), expected)
    with tc.runtime_backend("jax"):
        np.testing.assert_allclose(jax.jit(functools.partial(spin, runtime.CompiledCircuit))(0.5), expected)


def test_a_gathered_function_may_return_its_circuit_after_all():
    build = runtime.gathered(lambda angle: chain(runtime.CompiledCircuit, 3, angle))
    with tc.runtime_backend("jax"):
        tc.set_dtype("complex128")
        np.testing.assert_allclose(jax.jit(lambda x: build(x).expectation_ps(z=[0]))(0.4), np.cos(0.4))


@pytest.mark.parametrize("content", [b"x = 2\n", None])
def test_a_script_stops_if_a_copied_module_has_changed(tmp_path, content):
    if content:
        (tmp_path / "model.py").write_bytes(content)
    with pytest.raises(SystemExit, match=r"model\.py has changed.*Run tc-optimize on the original"):
        runtime.use_copies({"model.py": "copy.py"}, tmp_path / "run.py", checksums={"model.py": checksum(b"x = 1\n")})
