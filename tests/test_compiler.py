"""The rule that switches a script to the compiled circuit."""

import pytest
from study import Study

from tc_optimize.rewriters import compiler

SOURCE = """
from tensorcircuit import Circuit as Register

ZZ = tc.quantum.PauliStringSum2COO([[3, 3, 0]], [1.0])
calls = []


def ansatz(theta):
    c = tc.Circuit(3)
    c.ry(range(3), theta=theta)
    c.cnot(0, 1)
    return c


@jax.jit
def energy(theta):
    return K.real(ansatz(theta).expectation_ps(z=[1]))


class Model:
    def loss(self, theta):
        c = Register(
            3,  # qubits
        )
        c.rx(0, theta=theta[0])
        return tc.templates.measurements.sparse_expectation(c, ZZ)


def remembers(theta):
    state = ansatz(theta).state()
    calls.append(state)
    return K.real(state[0])


def mixed(theta):
    c = tc.DMCircuit(2)
    c.rx(0, theta=theta[0])
    return K.real(c.expectation_ps(z=[0]))


theta = jnp.array([0.1, 0.2, 0.3])
print(jax.grad(energy)(theta), jax.jit(jax.grad(Model().loss))(theta), jax.jit(remembers)(theta), jax.jit(mixed)(theta))
print(jax.jit(jax.grad(lambda t: K.real(ansatz(t).amplitude("110"))))(theta))
"""
NUMPY = "import tensorcircuit as tc\n"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("compiler"), compiler.RULE, SOURCE)


@pytest.mark.parametrize(
    "after",
    [
        "(theta):\n    # The gates are recorded, and compiled into one short loop.\n    c = CompiledCircuit(3)",
        "@jax.jit\n@gathered\ndef energy",
        "    @gathered\n    def loss(self, theta):\n        c = CompiledCircuit(\n",
        "return adjoint_expectation(c, ZZ)",
        'jax.grad(gathered(lambda t: K.real(ansatz(t).amplitude("110"))))',
    ],
)
def test_changes(study, after):
    assert after in study.after("ansatz")


@pytest.mark.parametrize("left", ["\n\ndef ansatz", "\n\ndef remembers", "\n\ndef mixed", "tc.DMCircuit(2)"])
def test_leaves_alone(study, left):
    assert left in study.after("ansatz")


def test_same_numbers(study):
    study.assert_same_numbers(["ansatz"])


def test_the_compiled_script_is_profiled_and_offered_the_throughput_mode(study, tmp_path):
    again = Study(tmp_path, compiler.RULE, candidate=study.proposals("ansatz")[0].candidate)
    assert again.record.circuits.gates == study.record.circuits.gates
    after = again.after("ansatz", "throughput")
    assert 'CompiledCircuit(3, without="reroll")' in after
    assert '3,  # qubits\n        without="reroll")' in after


def test_each_pass_has_an_ablation(study):
    versions = compiler.ablations(study.proposals("ansatz")[0].candidate)
    assert list(versions) == ["gather", "reroll", "fuse", "observables", "memory"]
    assert b"fuse: bool = False" in versions["fuse"].files["run_kernels/passes.py"]


def test_forward_mode_gets_the_plain_variant_and_only_its_kernels(tmp_path):
    source = """
    def state(theta):
        c = tc.Circuit(2)
        c.rx(0, theta=theta)
        return c.probability()


    print(jax.jit(jax.jacfwd(state))(0.3))
    """
    study = Study(tmp_path, compiler.RULE, source)
    assert 'CompiledCircuit(2, without="memory")' in study.after("state")
    assert not any("operators" in name or "pauli" in name for name in study.proposals("state")[0].files)
    study.assert_same_numbers(["state"])


def test_a_wide_circuit_is_declined(tmp_path):
    source = """
    def wide():
        c = tc.Circuit(40)
        c.h(0)
        print(c.amplitude("0" * 40))


    wide()
    """
    study = Study(tmp_path, compiler.RULE, source, NUMPY)
    assert not study.proposals("wide")
    assert "at most 26 qubits" in study.reasons("wide")


def test_a_circuit_of_a_few_gates_is_not_blamed_for_the_work_beside_it(tmp_path):
    source = """
    def flip(angle):
        c = tc.Circuit(2)
        c.rx(0, theta=angle)
        return K.real(c.expectation_ps(z=[0]))

    print(K.jit(flip)(0.3))
    """
    study = Study(tmp_path, compiler.RULE, source)
    assert study.proposals("flip")[0].stake.staging == 0
    study.record.circuits.gates = 40
    assert study.under(compiler.RULE).proposals("flip")[0].stake.staging > 0
    study.record.circuits.qubits = 1
    assert not study.under(compiler.RULE).found
