"""The gather and observables passes: the program does not grow with the circuit, and its numbers stay right."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import tensorcircuit as tc
from jax.experimental.sparse import BCOO

from tc_optimize.probes.harness.xla.program_size import _equations
from tc_optimize.rewriters.runtime.circuit.gather_pass import gathered, pack
from tc_optimize.rewriters.runtime.circuit.pure_state import CompiledCircuit
from tc_optimize.rewriters.runtime.circuit.sparse_expectation import adjoint_expectation


@pytest.fixture(autouse=True)
def double_precision():
    tc.set_backend("jax")
    tc.set_dtype("complex128")


# By spelling, the angle of layer k and qubit i.
SPELLINGS = {
    "indexed": lambda p, k, i: p["grid"][k, i],
    "row first": lambda p, k, i: p["grid"][k][i],
    "from the end": lambda p, k, i: p["grid"].T[-1 - i, k],
    "unpacked": lambda p, k, i: list(p["grid"])[k][i],
    "scaled": lambda p, k, i: -(0.1 + i) * p["grid"][k, i] / 2,
    "flat with offsets": lambda p, k, i: p["flat"][4 * k : 4 * k + 4 : 1].reshape(2, 2)[i // 2, i % 2],
    "two arrays": lambda p, k, i: (p["grid"][k] * p["scalar"] + jnp.cos(p["flat"][k]))[i],
}
RANDOM = np.random.default_rng(0)
TREE = {"grid": RANDOM.normal(size=(16, 4)), "flat": RANDOM.normal(size=64), "scalar": np.float64(0.7)}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_program_does_not_grow_with_depth(spelling):
    def state(layers, parameters):
        c = CompiledCircuit(4, without="native")
        for k in range(layers):
            for i in range(4):
                c.rx(i, theta=SPELLINGS[spelling](parameters, k, i))
            c.cnot([0, 2, 1], [1, 3, 2])
        return c.state()

    shallow, deep = (_equations(jax.make_jaxpr(gathered(functools.partial(state, k)))(TREE)) for k in (4, 15))
    assert deep <= shallow + 10


@pytest.mark.parametrize(
    "matrix",
    [
        lambda x, on: on * (jnp.cos(x) * np.eye(4) - 1j * jnp.sin(x) * np.eye(4)[::-1]) + (1 - on) * np.eye(4),
        lambda x, on: jnp.kron(jnp.array([[jnp.cos(x), 1j * on], [x, jnp.exp(1j * x)]]), np.diag([1, -1])),
    ],
)
def test_matrices_that_the_script_builds_are_one_batch(matrix):
    def entries(layers, parameters):
        grid = parameters["grid"]
        return pack([matrix(grid[k, 0], grid[k, 1]) for k in range(layers)], "complex128", gather=True)

    shallow, deep = (_equations(jax.make_jaxpr(gathered(functools.partial(entries, k)))(TREE)) for k in (4, 15))
    assert deep <= shallow + 10
    plain = functools.partial(entries, 3)
    np.testing.assert_allclose(jax.jit(gathered(plain))(TREE), plain(TREE))


def test_gathered_angles_and_their_gradients_are_the_scripts():
    def angles(parameters):
        items = [np.array(1.5), *(angle(parameters, 3, i) for i in range(4) for angle in SPELLINGS.values())]
        return pack([*items, parameters["grid"][2:4, ::2], np.arange(3)], "float64", gather=True)

    def with_jacobian(function):
        return jax.jit(lambda tree: (function(tree), jax.jacrev(function)(tree)))(TREE)

    jax.tree.map(np.testing.assert_allclose, with_jacobian(gathered(angles)), with_jacobian(angles))


def test_the_program_loops_once_over_all_measurements():
    def energy(terms, theta):
        c = CompiledCircuit(6, without="native")
        c.rx(0, theta=theta)
        return [c.expectation_ps(x=[i], z=[i - 1]) for i in range(terms)]

    few, many = (str(jax.make_jaxpr(gathered(functools.partial(energy, terms)))(0.3)) for terms in (2, 6))
    assert few.count("scan[") == many.count("scan[") == 1


def test_other_results_and_effects_pass_through(capfd):
    @gathered
    def labelled(x):
        jax.debug.print("seen")
        return {"value": 2 * x, "count": 3}

    assert jax.jit(lambda x: labelled(x)["value"] * len(range(labelled(x)["count"])))(1.0) == 6
    jax.effects_barrier()
    assert capfd.readouterr().out == "seen\nseen\n"


def test_a_gradient_keeps_few_states_however_deep_the_circuit():
    def energy(angles):
        c = CompiledCircuit(18)
        for row in angles:
            c.rzz(range(17), range(1, 18), theta=row)
            c.rx(range(18), theta=row)
        return c.expectation_ps(z=[3]).real

    compiled = jax.jit(jax.grad(gathered(energy))).lower(np.ones((20, 18))).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 10 * 16 * 2**18


RAGGED = np.zeros((16, 16))
RAGGED[0] = 1


@pytest.mark.parametrize(
    "matrix",
    [
        lambda: tc.quantum.PauliStringSum2COO([[1, 2, 0, 0], [3, 0, 0, 3]], [0.5, -1.0]),
        lambda: BCOO.from_scipy_sparse(scipy.sparse.random(16, 16, 0.4, random_state=0) * (1 + 2j)),
        lambda: BCOO.fromdense(RAGGED.astype(complex)),
        lambda: jnp.asarray(RAGGED, complex),
    ],
    ids=["Pauli sum", "not Hermitian", "one long row", "dense"],
)
@pytest.mark.parametrize("without", ["", "native"])
def test_adjoint_expectation_is_tensorcircuits(matrix, without):
    def energy(measure, parts):
        return measure(CompiledCircuit(4, inputs=parts[0] + 1j * parts[1], without=without), hamiltonian)

    hamiltonian, parts = matrix(), RANDOM.normal(size=(2, 16))
    found, expected = (
        jax.jit(jax.value_and_grad(functools.partial(energy, measure)))(parts)
        for measure in (adjoint_expectation, tc.templates.measurements.operator_expectation)
    )
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-12), found, expected)
