"""The compiled circuit against TensorCircuit's own, on the XLA engine unless a test takes both."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorcircuit as tc

from tc_optimize.rewriters.runtime.circuit.gather_pass import gathered
from tc_optimize.rewriters.runtime.circuit.pure_state import CompiledCircuit
from tc_optimize.rewriters.runtime.engines import choice
from tc_optimize.rewriters.runtime.engines.xla import adjoint, engine, qubit_order

from support.random_circuits import NAMES, PARAMETERS, random_circuit

THETA = np.random.default_rng(0).normal(size=PARAMETERS)
LAYERED = ["ry", "rz", "rzz", "cz", "cnot", "cnot", "swap", "t", "crz", "rzm"]


@pytest.fixture(autouse=True)
def xla_in_double_precision(monkeypatch):
    tc.set_backend("jax")
    tc.set_dtype("complex128")
    monkeypatch.setattr(choice, "ENGINES", (engine,))


@pytest.fixture(params=choice.ENGINES, ids=lambda module: module.NAME)
def each_engine(request, monkeypatch):
    monkeypatch.setattr(choice, "ENGINES", (request.param,))


def close(found, expected, tolerance=1e-10):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=0, atol=tolerance), found, expected)


def cost(make, theta, **circuit):
    c = random_circuit(make, theta, **circuit)
    assert type(c) is (tc.Circuit if make is tc.Circuit else CompiledCircuit)
    value = c.expectation_ps(z=[0]) + 0.7 * c.expectation_ps(x=[1], y=[0]) * c.expectation_ps(y=[0, -1])
    return (value + c.state()[1] * (1 + 2j)).real


def stock(theta=THETA, **circuit):
    """On NumPy, which compiles nothing."""
    with tc.runtime_backend("numpy"):
        return cost(tc.Circuit, theta, **circuit)


@pytest.mark.parametrize("seed", range(40))
def test_states_agree(seed):
    circuit = {"seed": seed, "qubits": 2 + seed % 8, "gates": 70, "unitary": seed % 3 > 0, "inputs": seed % 2 > 0}
    circuit["names"] = LAYERED if seed % 5 == 0 else NAMES
    with tc.runtime_backend("numpy"):
        compiled = random_circuit(CompiledCircuit, THETA, **circuit)
        close(compiled.state(), random_circuit(tc.Circuit, THETA, **circuit).state())
    assert type(compiled) is CompiledCircuit


@pytest.mark.parametrize(
    "circuit",
    [
        {"seed": 1, "qubits": 5, "gates": len(NAMES)},
        {"seed": 2, "qubits": 5, "gates": len(NAMES), "unitary": False, "inputs": True},
        {"seed": 3, "qubits": 8, "gates": 40, "names": LAYERED, "inputs": True},
    ],
)
def test_values_and_gradients_agree(circuit, monkeypatch):
    # The wide steps of single precision, in a precision that shows small mistakes.
    monkeypatch.setattr(engine, "_width", lambda qubits, ops, *_, own=engine._width: own(qubits, ops, "float32", False))
    compiled = gathered(functools.partial(cost, CompiledCircuit, **circuit))
    expected = stock(**circuit), slope(functools.partial(stock, **circuit), DIRECTION)
    for module in (engine, choice.native):
        monkeypatch.setattr(choice, "ENGINES", (module,))
        value, gradient = jax.jit(jax.value_and_grad(compiled))(THETA)
        close((value, gradient @ DIRECTION), expected)


def chain_energy(make, qubits, theta, damping=1.0):
    """Fixed gates, then sweeps along the chain, which a phase, a far gate and a controlled one interrupt."""
    c = make(qubits)
    c.h(range(0, qubits, 2))
    c.cnot(range(0, qubits - 1, 2), range(1, qubits, 2))
    c.t(3)
    c.toffoli(0, 2, 5)
    c.rx(4, theta=theta[0])
    c.cnot(4, 5)
    c.s(5)
    for row in range(3):
        for at in range(row % 2, qubits - 1, 2):
            c.su4(at, at + 1, theta=theta[:15] * (1 + at + row) / qubits)
    c.rzz(range(qubits - 1), range(1, qubits), theta=theta[1])
    c.ry(range(qubits), theta=theta[:qubits])
    c.rxx(qubits - 1, 2, theta=theta[2])
    c.multicontrol(1, 7, 3, ctrl=[1, 0], unitary=tc.gates._x_matrix)
    if damping != 1:
        c.any(6, unitary=np.diag([1, damping]))
    return (c.state() @ np.exp(1j * np.arange(1 << qubits) ** 0.7)).real


@pytest.mark.parametrize(
    ("qubits", "width", "without", "damping"), [(11, 2, "", 1), (12, 4, "", 1), (10, 2, "", 0.5), (10, 2, "memory", 1)]
)
def test_sweeps_along_a_chain(qubits, width, without, damping, monkeypatch):
    plans, plan = [], engine._plan
    monkeypatch.setattr(qubit_order, "LEAST_FRACTION_OF_CYCLES", 0.01)
    monkeypatch.setattr(engine, "_width", lambda *_: width)
    monkeypatch.setattr(engine, "_plan", lambda *args: plans.append(plan(*args)) or plans[-1])
    compiled = functools.partial(chain_energy, functools.partial(CompiledCircuit, without=without), qubits)
    value, gradient = jax.jit(jax.value_and_grad(gathered(lambda theta: compiled(theta, damping))))(THETA)
    assert set(plans[-1].moves.cycles) == {False, True}
    on_numpy = compiled(THETA, damping)
    with tc.runtime_backend("numpy"):
        plain = functools.partial(chain_energy, tc.Circuit, qubits, damping=damping)
        close((value, on_numpy, gradient @ DIRECTION), (plain(THETA), plain(THETA), slope(plain, DIRECTION)), 1e-9)


def start_then(make, theta, rest):
    c = make(5)
    c.h([0, 3])
    c.cnot(0, 1)
    c.t(1)
    c.toffoli(1, 3, 2)
    rest(c, theta)
    return (c.state() @ np.exp(1j * np.arange(32) ** 0.7)).real


@pytest.mark.parametrize(
    "rest",
    [
        lambda c, x: (c.rz(range(5), theta=x[:5]), c.cnot([0, 2], [1, 3]), c.rzz(1, 2, theta=x[5])),
        lambda c, x: (c.rx(2, theta=x[0]), c.h(2), c.toffoli(2, 3, 4), c.s(4), c.h(0)),
        lambda c, x: (c.multicontrol(0, 4, ctrl=[1], unitary=tc.gates.rx(theta=x[0])), c.h(0)),
        lambda c, x: (c.depolarizing(0, px=0.3, py=0.3, pz=0.3, status=0.4), c.h(0), c.ry(1, theta=x[0])),
        # The projector changes the probabilities of the channel, so it must not pass it.
        lambda c, x: (
            c.ry(4, theta=x[0]),
            c.amplitudedamping(0, gamma=0.8, p=1.0, status=0.4),
            c.any(1, unitary=np.diag([0.0, 1.0])),
        ),
    ],
)
def test_fixed_gates_at_the_start_run_ahead(rest, monkeypatch):
    plans, plan = [], engine._plan
    monkeypatch.setattr(engine, "_plan", lambda *args: plans.append(plan(*args)) or plans[-1])
    compiled, plain = (functools.partial(start_then, make, rest=rest) for make in (CompiledCircuit, tc.Circuit))
    value, gradient = jax.jit(jax.value_and_grad(compiled))(THETA)
    assert plans[-1].prepared is not None
    with tc.runtime_backend("numpy"):
        close((value, gradient @ DIRECTION), (plain(THETA), slope(plain, DIRECTION)))


def slope(function, direction, step=1e-3):
    """Central differences of sixth order."""
    weights = {1: 3 / 4, 2: -3 / 20, 3: 1 / 60}
    ends = {k: function(THETA + k * step * direction) - function(THETA - k * step * direction) for k in weights}
    return sum(weights[k] * ends[k] for k in weights) / step


DIRECTION = np.random.default_rng(1).normal(size=PARAMETERS)
SMALL = {"seed": 4, "qubits": 4, "gates": 14, "names": LAYERED}


@pytest.mark.parametrize("without", ["gather", "reroll", "fuse", "observables", "memory", "native"])
def test_each_pass_can_be_switched_off(without, monkeypatch):
    def program(without):
        compiled = gathered(functools.partial(cost, functools.partial(CompiledCircuit, without=without), **SMALL))
        return jax.jit(jax.value_and_grad(compiled)).trace(THETA)

    if without == "native":
        monkeypatch.setattr(choice, "ENGINES", (choice.native, engine))
    assert str(program(without).jaxpr) != str(program("").jaxpr) == str(program("").jaxpr)
    value, gradient = program(without).lower().compile()(THETA)
    close((value, gradient @ DIRECTION), (stock(**SMALL), slope(functools.partial(stock, **SMALL), DIRECTION)))


def test_long_circuit_that_is_not_unitary_is_checkpointed_in_chunks(monkeypatch):
    monkeypatch.setattr(adjoint, "STORED_BYTES", 0)
    circuit = {"seed": 5, "qubits": 4, "gates": 23, "names": ["any", "cnot", "rx"], "unitary": False}
    gradient = jax.jit(jax.grad(gathered(functools.partial(cost, CompiledCircuit, **circuit))))(THETA)
    close(gradient @ DIRECTION, slope(functools.partial(stock, **circuit), DIRECTION), 1e-9)


def test_plain_variant_has_forward_mode_and_second_derivatives():
    plain = gathered(functools.partial(cost, functools.partial(CompiledCircuit, without="memory"), **SMALL))
    gradient = jax.jit(jax.grad(plain))
    along = jax.jit(lambda x: jax.jvp(lambda x: (plain(x), jax.grad(plain)(x)), (x,), (DIRECTION,))[1])(THETA)
    close(along, (slope(functools.partial(stock, **SMALL), DIRECTION), slope(gradient, DIRECTION)), 1e-9)


def test_vmap_scan_and_eager_gradient():
    compiled = gathered(functools.partial(cost, CompiledCircuit, **SMALL))
    batch = np.stack([THETA, DIRECTION])
    expected = np.array([stock(theta, **SMALL) for theta in batch])
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(compiled)))(batch)
    close(values, expected)
    close(jax.lax.scan(lambda _, theta: (None, compiled(theta)), None, batch)[1], expected)
    close(jax.grad(compiled)(THETA), gradients[0])


def test_single_precision():
    expected = stock(**SMALL), slope(functools.partial(stock, **SMALL), DIRECTION)
    tc.set_dtype("complex64")
    compiled = gathered(functools.partial(cost, CompiledCircuit, **SMALL))
    value, gradient = jax.jit(jax.value_and_grad(compiled))(THETA.astype("float32"))
    assert value.dtype == gradient.dtype == "float32"
    close((value, gradient @ DIRECTION), expected, 1e-5)


def test_complex_parameters_get_tensorcircuits_gradient(each_engine):
    def energy(make, theta):
        c = make(3)
        c.rx([0, 1], theta=theta[:2])
        c.rzz(0, 1, theta=theta[2])
        c.ry(0, theta=theta[0])
        return c.expectation_ps(x=[0]).real

    theta = jnp.array([0.3 + 0.1j, 0.5, 0.9 - 0.2j])
    found = jax.jit(jax.grad(gathered(functools.partial(energy, CompiledCircuit))))(theta)
    close(found, jax.grad(functools.partial(energy, tc.Circuit))(theta))


def prepared(make):
    c = make(4)
    c.H(range(4))
    c.RY(range(4), theta=THETA[:4])
    c.cnot([0, 1], [2, 3])
    c.rzz((0, 1), (1, -1), theta=0.4)
    return tc.templates.blocks.example_block(c, THETA[:8], nlayers=1)


def appended(c):
    twin = c.copy()
    twin.x(0)
    return c.append(twin, [3, 2, 1, 0]).state()


def changed_after_the_gate(c):
    angles = THETA[:15].copy()
    c.su4(0, 2, theta=angles)
    angles[:] = 0
    return c.state(), c.gate_count(), c.state()


def state_changed_later(c):
    state = c.state()
    before = state.copy()
    c.state().view()[:] = 0 if type(c) is CompiledCircuit else state
    return before, c.state()


def one_qubit():
    c = tc.Circuit(1)
    c.u(0, theta=0.1, phi=0.2, lbd=0.3)
    return c


STATUS = np.random.default_rng(2).uniform(size=(5, 4))
COVERED = {
    "probability": lambda c: c.probability(),
    "ket": lambda c: c.state(form="ket"),
    "amplitude": lambda c: c.amplitude("0110"),
    "paulis": lambda c: c.expectation((tc.gates.y(), [1]), (tc.gates.z(), 2)),
    "operator": lambda c: c.expectation((np.arange(16.0).reshape(2, 2, 2, 2), [3, 1])),
    "string": lambda c: c.expectation_ps(ps=[1, 2, 0, 3], reuse=False),
    "light cone": lambda c: c.expectation_ps(z=[1], enable_lightcone=True),
    "sample": lambda c: c.sample(5, status=STATUS, format="sample_bin"),
    "sample the state": lambda c: c.sample(5, allow_state=True, status=STATUS[:, 0], format="sample_int"),
    "append": appended,
    "append a plain circuit": lambda c: c.append(prepared(tc.Circuit).inverse(), [1, 0, 3, 2]).state(),
    "append one qubit": lambda c: c.append(one_qubit(), [2]).state(),
    "split that keeps all": lambda c: (c.rxx(0, 2, theta=0.3, split={"max_singular_values": 2}), c.state())[1],
    "state changed later": state_changed_later,
    "channel": lambda c: (c.unitary_kraus([np.eye(2), np.diag([1, -1])], 1, prob=[0.2, 0.8], status=0.5), c.state()),
    "post-selection": lambda c: (c.post_select(1), c.rx(0, theta=0.3), c.state()),
    "measurement": lambda c: (c.cond_measure(1, status=0.9), c.rx(0, theta=0.3), c.state()),
    "result between gates": lambda c: (c.state(), c.x(1), c.state()),
}
HANDED_OVER = {
    "matrix": lambda c: c.matrix(),
    "unknown gate": lambda c: (c.diagonal(0, 1, diag=np.arange(4.0)), c.state()),
    "split": lambda c: (c.rzz(0, 1, theta=0.3, split={"max_singular_values": 1}), c.state()),
    "split of a swap": lambda c: (c.iswap(0, 1, theta=0.3, split={"max_singular_values": 3}), c.state()),
    "split by error": lambda c: (c.rzz(0, 1, theta=0.3, split={"max_truncation_err": 0.5}), c.state()),
    "prepend": lambda c: c.prepend(prepared(type(c))).state(),
    "as an argument": lambda c: tc.Circuit(4).append(c).state(),
    "array changed later": changed_after_the_gate,
}


@pytest.mark.parametrize("name", [*COVERED, *HANDED_OVER])
def test_results(name, each_engine):
    read = (COVERED | HANDED_OVER)[name]
    with tc.runtime_backend("numpy"):
        compiled = prepared(CompiledCircuit)
        close(read(compiled), read(prepared(tc.Circuit)))
    assert type(compiled) is (CompiledCircuit if name in COVERED else tc.Circuit)


@pytest.mark.parametrize("options", [{"nqubits": 1}, {"nqubits": 2, "inputs": np.eye(4)}])
def test_circuits_that_it_declines_are_tensorcircuits(options):
    assert type(CompiledCircuit(**options)) is tc.Circuit


def test_mistakes_raise_tensorcircuits_errors():
    with pytest.raises(ValueError, match="duplicate qubits"):
        CompiledCircuit(3).cnot(1, 1)
    with pytest.raises(IndexError):
        CompiledCircuit(3).rx(3, theta=0.1)
    with pytest.raises(IndexError):
        CompiledCircuit(3).expectation_ps(z=[7])
    with pytest.raises(ValueError, match="inputs has 16 elements"):
        CompiledCircuit(3, inputs=np.ones(16))
    with pytest.raises((ValueError, IndexError)):
        CompiledCircuit(3).any(0, 1, unitary=np.eye(2))
    with pytest.raises(ValueError, match="two operators"):
        CompiledCircuit(3).expectation_ps(x=[1], z=[1])
