"""The native engine against TensorCircuit, on every instruction set that this machine has."""

import functools
import multiprocessing

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import tensorcircuit as tc
from jax.experimental.sparse import BCOO

from tc_optimize.rewriters.runtime import CompiledCircuit, adjoint_expectation, gathered
from tc_optimize.rewriters.runtime.circuit import observer
from tc_optimize.rewriters.runtime.engines.native import build, chunks, engine, evolution, short_scans, stages
from tc_optimize.rewriters.runtime.engines.native.library import library_for

from support.random_circuits import NAMES, PARAMETERS, random_circuit

THETA, DIRECTION = np.random.default_rng(0).normal(size=(2, PARAMETERS))
LAYERED = ["rx", "ry", "rx", "ry", "rz", "rzz", "cz", "cnot", "cnot", "swap", "x", "h", "t", "crz", "rzm"]


class OnlyNative(observer.Observer):
    def computed(self, state, name):
        assert name == "native"
        return state

    def handed_back(self, reason):
        raise AssertionError(reason)


@pytest.fixture(autouse=True)
def native_in_double_precision(monkeypatch):
    tc.set_backend("jax")
    tc.set_dtype("complex128")
    monkeypatch.setattr(observer, "current", OnlyNative())


@pytest.fixture(params=build.available_instruction_sets())
def instructions(request, monkeypatch):
    monkeypatch.setenv("TC_RUNTIME_INSTRUCTIONS", request.param)


@pytest.fixture
def small_tiles(monkeypatch):
    """A dozen qubits then take many tiles and stages, as twenty do otherwise."""
    for name, value in {"TILE_BYTES": 16, "RUN_BYTES": 16, "MOST_SNAPSHOTS": 2}.items():
        monkeypatch.setattr(stages, name, value)
    evolution.evolve_for.cache_clear()


def close(found, expected, tolerance=1e-10):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=0, atol=tolerance), found, expected)


def slope(function, step=1e-3):
    """Central differences of sixth order, along DIRECTION."""
    weights = {1: 3 / 4, 2: -3 / 20, 3: 1 / 60}
    ends = {k: function(THETA + k * step * DIRECTION) - function(THETA - k * step * DIRECTION) for k in weights}
    return sum(weights[k] * ends[k] for k in weights) / step


def cost(make, theta, **circuit):
    c = random_circuit(make, theta, **circuit)
    random = np.random.default_rng(circuit["seed"])
    strings = random.integers(4, size=(4, circuit["qubits"])) * (random.random((4, circuit["qubits"])) < 0.4)
    value = sum(weight * c.expectation_ps(ps=list(string)) for weight, string in zip(THETA, strings, strict=False))
    return (value + c.state() @ np.exp(1j * np.arange(2 ** circuit["qubits"]) ** 0.7) / 8).real


def stock(theta, **circuit):
    with tc.runtime_backend("numpy"):
        return cost(tc.Circuit, theta, **circuit)


def case(seed, qubits):
    circuit = {"seed": seed, "qubits": qubits, "gates": 60, "unitary": seed % 3 > 0, "inputs": seed % 2 > 0}
    return circuit | {"names": LAYERED if seed % 4 == 0 else NAMES}


@functools.cache
def expected_of(seed, qubits):
    circuit = case(seed, qubits)
    with tc.runtime_backend("numpy"):
        state = random_circuit(tc.Circuit, THETA, **circuit).state()
    return state, stock(THETA, **circuit), slope(functools.partial(stock, **circuit))


def found_of(seed, qubits, theta=THETA):
    circuit = case(seed, qubits)
    value, gradient = jax.jit(jax.value_and_grad(gathered(functools.partial(cost, CompiledCircuit, **circuit))))(theta)
    return random_circuit(CompiledCircuit, theta, **circuit).state(), value, gradient @ DIRECTION


@pytest.mark.parametrize(("seed", "qubits"), [(1, 2), (3, 5), (4, 9), (5, 8)])
def test_state_value_and_gradient_agree(instructions, seed, qubits):
    close(found_of(seed, qubits), expected_of(seed, qubits))


@pytest.mark.parametrize(("seed", "qubits"), [(6, 11), (7, 12), (8, 12), (9, 11)])
def test_they_agree_across_tiles(instructions, small_tiles, seed, qubits):
    close(found_of(seed, qubits), expected_of(seed, qubits))


@pytest.mark.parametrize(("seed", "qubits"), [(1, 2), (3, 5), (6, 11), (7, 12), (8, 12)])
def test_forward_mode_agrees(monkeypatch, small_tiles, seed, qubits):
    available = build.available_instruction_sets()  # it has no kernels of its own, so they take turns
    monkeypatch.setenv("TC_RUNTIME_INSTRUCTIONS", available[seed % len(available)])
    function = functools.partial(cost, CompiledCircuit, **case(seed, qubits))
    along = jax.jit(jax.vmap(lambda direction: jax.jvp(function, [THETA], [direction])[1]))
    directions = np.array([DIRECTION, 0 * DIRECTION])
    assert "evolve_tangent" in along.lower(directions).as_text()
    close(along(directions), np.array([expected_of(seed, qubits)[2], 0]))


@pytest.mark.parametrize(("seed", "qubits"), [(3, 5), (8, 12)])
def test_they_agree_in_single_precision(instructions, small_tiles, seed, qubits):
    expected = expected_of(seed, qubits)
    tc.set_dtype("complex64")
    state, value, along = found_of(seed, qubits, THETA.astype("float32"))
    assert (state.dtype, value.dtype) == ("complex64", "float32")
    close((state, value, along), expected, 1e-4)


@pytest.mark.parametrize("seed", range(10, 40))
def test_states_agree_on_numpy(instructions, small_tiles, seed):
    circuit = case(seed, 2 + seed % 11)
    with tc.runtime_backend("numpy"):
        close(*(random_circuit(make, THETA, **circuit).state() for make in (CompiledCircuit, tc.Circuit)))


def test_a_long_circuit_that_is_not_unitary_is_recomputed_between_checkpoints(small_tiles):
    def energy(make, theta):
        c = make(7)
        for k in range(300):
            c.rxx(k % 7, (k + 1 + k % 5) % 7, theta=theta[k % PARAMETERS] * (0.1 + 0.001j))
            c.h(k % 7)
        return c.expectation_ps(z=[0]).real

    gradient = jax.jit(jax.grad(gathered(functools.partial(energy, CompiledCircuit))))(THETA)
    with tc.runtime_backend("numpy"):
        close(gradient @ DIRECTION, slope(functools.partial(energy, CompiledCircuit)))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_half_turns_have_no_finite_tangent_and_are_right(dtype):
    def energy(angles):
        c = CompiledCircuit(6)
        c.rx(range(3), theta=angles[:3])
        c.ry(range(3, 6), theta=angles[3:])
        return sum(c.expectation_ps(z=[i]) + c.expectation_ps(x=[i]) for i in range(6)).real

    tc.set_dtype(dtype)
    close(jax.value_and_grad(energy)(np.full(6, np.pi)), (-6, np.array([0, 0, 0, -1, -1, -1])), 1e-5)


def layered(make, theta, qubits=5):
    def layer(state, angles):
        c = make(qubits, inputs=state)
        c.rzz(range(qubits - 1), range(1, qubits), theta=angles[0])
        c.rx(range(qubits), theta=angles[1])
        c.iswap(0, qubits - 1, theta=angles[2])
        return c.state(), None

    start = jnp.full(2**qubits, 2 ** (-qubits / 2), tc.dtypestr)
    c = make(qubits, inputs=jax.lax.scan(layer, start, theta.reshape(-1, 3))[0])
    return (c.expectation_ps(z=[0, 1]) + c.expectation_ps(x=[2])).real


def dense_layered(theta):
    """The same circuit by its matrices, which is quicker to differentiate than TensorCircuit's network."""

    def string(**letters):
        return tc.quantum.PauliStringSum2Dense([tc.quantum.xyz2ps(letters, 5)], numpy=True)

    generators = [sum(string(z=[i, i + 1]) for i in range(4)) / 2, sum(string(x=[i]) for i in range(5)) / 2]
    generators.append(-np.pi / 4 * (string(x=[0, 4]) + string(y=[0, 4])))
    state = np.full(32, 32**-0.5)
    for at, angle in enumerate(theta):
        levels, basis = np.linalg.eigh(generators[at % 3])
        state = basis @ (jnp.exp(-1j * angle * levels) * (basis.conj().T @ state))
    return (state.conj() @ (string(z=[0, 1]) + string(x=[2])) @ state).real


BATCH = THETA[:36].reshape(2, 3, 6)
TRANSFORMS = {
    "eager gradient": lambda f: jax.grad(f)(THETA[:6]),
    "nested vmap of grad": lambda f: jax.jit(jax.vmap(jax.vmap(jax.value_and_grad(f)), 1))(BATCH),
    "grad of vmap with shared angles": lambda f: jax.jit(
        jax.grad(lambda shared: jax.vmap(lambda own: f(jnp.concatenate([shared, own])))(BATCH[0, :, :3]).prod())
    )(THETA[:3]),
    "forward mode": lambda f: jax.jit(jax.jacfwd(lambda x: jnp.stack([f(x), f(2 * x)])))(THETA[:6]),
    "hessian": lambda f: jax.jit(jax.hessian(f))(THETA[:6]),
    "reverse over reverse": lambda f: jax.jit(jax.grad(lambda x: (jax.grad(f)(x) ** 2).sum()))(THETA[:6]),
}


@pytest.mark.parametrize(
    ("name", "decorate"),
    [(name, gathered) for name in TRANSFORMS] + [(name, lambda f: f) for name in list(TRANSFORMS)[1:4]],
)
def test_transforms(name, decorate, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 4 * 512)  # six members then take two chunks
    close(TRANSFORMS[name](decorate(functools.partial(layered, CompiledCircuit))), TRANSFORMS[name](dense_layered))


@pytest.mark.parametrize(("reverse", "most_steps"), [(False, 3), (True, 3), (False, 2)])
def test_a_short_scan_is_written_out_for_its_gradient(reverse, most_steps, monkeypatch):
    def cost(make, theta):
        def layer(carry, angles):
            c = make(3, inputs=carry[0])
            c.ry(0, theta=angles[0] * theta[7])
            c.rxx(0, 2, theta=angles[1] + carry[1])
            return (c.state(), carry[1] + 0.5), c.expectation_ps(z=[2]).real

        start = jnp.eye(8, dtype=complex)[0], jnp.zeros(())
        (state, _), values = jax.lax.scan(layer, start, theta[:6].reshape(3, 2), reverse=reverse)
        return values @ np.arange(3.0) + state[0].real

    monkeypatch.setattr(short_scans, "MOST_STEPS", most_steps)
    ours = jax.jit(jax.value_and_grad(gathered(functools.partial(cost, CompiledCircuit))))
    assert ("while" in ours.lower(THETA).as_text()) == (most_steps < 3)
    expected = jax.value_and_grad(functools.partial(cost, tc.Circuit))(THETA)
    np.testing.assert_allclose(np.hstack(ours(THETA)), np.hstack(expected), atol=1e-12)


def test_the_memory_of_a_gradient_does_not_grow_with_the_batch():
    both = jax.jit(jax.vmap(jax.value_and_grad(gathered(functools.partial(layered, CompiledCircuit, qubits=14)))))
    few, many = (both.lower(np.ones((size, 6))).compile().memory_analysis().temp_size_in_bytes for size in (16, 400))
    assert many < 1.1 * few


def test_results_do_not_depend_on_the_number_of_threads():
    both = jax.jit(jax.vmap(jax.value_and_grad(gathered(functools.partial(layered, CompiledCircuit, qubits=17)))))
    small = jax.jit(jax.vmap(jax.value_and_grad(functools.partial(layered, CompiledCircuit, qubits=12))))
    results = []
    for threads in (1, 5, 2):
        library_for("complex128").set_threads(threads)
        results.append(jax.device_get([both(BATCH[0, :1]), small(BATCH[0])]))
    close(results[1:], [results[0]] * 2, 0)


def _norm_of_a_large_state(answer):
    c = CompiledCircuit(17)
    c.rx(range(17), theta=0.3)
    answer.value = np.linalg.norm(c.state())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_threads_of_its_own():
    context = multiprocessing.get_context("fork")
    with tc.runtime_backend("numpy"):
        _norm_of_a_large_state(context.Value("d"))
        child = context.Process(target=_norm_of_a_large_state, args=[answer := context.Value("d")])
        child.start()
    child.join(60)
    assert answer.value == pytest.approx(1)


def sparse_matrix(kind, qubits):
    random = np.random.default_rng(qubits)
    if kind == "random":
        return BCOO.from_scipy_sparse(scipy.sparse.random(2**qubits, 2**qubits, 0.05, rng=random) * (1 + 2j))
    strings = random.integers(4, size=(24, qubits)) * (random.random((24, qubits)) < 0.3)
    return tc.quantum.PauliStringSum2COO(strings.tolist(), random.normal(size=24) + 0.3j)


@pytest.mark.parametrize(("kind", "qubits"), [("random", 7), ("Pauli sum", 3), ("Pauli sum", 13), ("Pauli sum", 15)])
def test_sparse_hamiltonians_as_constants_and_as_arguments(instructions, kind, qubits):
    matrix, parts = (
        sparse_matrix(kind, qubits),
        np.random.default_rng(0).normal(size=(2, 2**qubits)) / 2 ** (qubits / 2),
    )
    dense = scipy.sparse.csr_array((matrix.data, np.asarray(matrix.indices).T), matrix.shape)
    state = parts[0] + 1j * parts[1]
    product = (dense + dense.conj().T) @ state
    expected = np.vdot(state, product).real / 2, np.array([product.real, product.imag])

    def energy(parts, hamiltonian):
        return adjoint_expectation(CompiledCircuit(qubits, inputs=parts[0] + 1j * parts[1]), hamiltonian)

    close(jax.jit(jax.value_and_grad(lambda parts: energy(parts, matrix)))(parts), expected)
    close(jax.jit(jax.value_and_grad(energy))(parts, matrix), expected)


def test_a_sparse_hamiltonian_with_padding_has_a_gradient_of_its_own():
    indices, state = np.array([[0, 1], [2, 2], [4, 4]]), np.array([1, 2j, 3, 4])

    def energy(values):
        return adjoint_expectation(
            CompiledCircuit(2, inputs=state), BCOO((values * 1j + values, indices), shape=(4, 4))
        )

    close(jax.value_and_grad(energy)(np.array([1.0, 2.0, 5.0])), (16, np.array([-2, 9, 0])))


def test_arrays_that_do_not_fit_a_plan_are_an_error():
    native = library_for("complex128")
    plan = engine._expectations(native, 8, ())._plan
    with pytest.raises(ValueError, match="do not fit"):
        native.call("expectations", [plan, np.zeros(100, complex)], [(0, float)])
    with pytest.raises(jax.errors.JaxRuntimeError, match="do not fit"):
        jax.jit(lambda x: native.call("expectations", [plan, x], [(3, float)]))(np.zeros(256, complex))[
            0
        ].block_until_ready()
