"""The rule that switches a script to the compiled circuit."""

import pytest

from tc_optimize.rewriters.rules.simulation import compiler

from support.rule_harness import Study

SOURCE = """
import numpy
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


def entangled(theta):
    c = tc.MPSCircuit(2)
    c.rxx(0, 1, theta=theta[0])
    rho = tc.quantum.reduced_density_matrix(c.wavefunction(), [0])
    return tc.quantum.entropy(rho) + K.eigvalsh(rho)[0] + numpy.linalg.eigvalsh([[1.0]])[0]


theta = jnp.array([0.1, 0.2, 0.3])
print(jax.jit(entangled)(theta))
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
        "(theta):\n    # The gates are recorded, and run by a faster engine.\n    c = CompiledCircuit(3)",
        "@jax.jit\n@gathered\ndef energy",
        "    @gathered\n    def loss(self, theta):\n        c = CompiledCircuit(\n",
        "@gathered\ndef mixed(theta):\n    c = CompiledDMCircuit(2)",
        "return adjoint_expectation(c, ZZ)",
        "c = CompiledMPSCircuit(2)",
        "native_spectrum(tc.quantum.entropy)(rho) + native_spectrum(K.eigvalsh)(rho)[0] + numpy.linalg.eigvalsh(",
        'jax.grad(gathered(lambda t: K.real(ansatz(t).amplitude("110"))))',
    ],
)
def test_changes(study, after):
    assert after in study.after("ansatz")


@pytest.mark.parametrize("left", ["\n\ndef ansatz", "\n\ndef remembers"])
def test_leaves_alone(study, left):
    assert left in study.after("ansatz")


def test_same_numbers(study):
    study.assert_same_numbers(["ansatz"])


def test_the_compiled_script_is_profiled_and_offered_the_throughput_mode_on_xla(study, tmp_path):
    again = Study(tmp_path, compiler.RULE, candidate=study.proposals("ansatz")[0].candidate)
    assert again.record.circuits.gates == study.record.circuits.gates
    assert (again.record.circuits.engines, again.found) == (["native"], [])
    again.record.circuits.engines = ["XLA"]
    after = again.under(compiler.RULE).after("ansatz", "throughput")
    assert 'CompiledCircuit(3, without="reroll")' in after
    assert '3,  # qubits\n        without="reroll")' in after


def test_each_pass_has_an_ablation(study):
    versions = compiler.ablations(study.proposals("ansatz")[0].candidate)
    assert list(versions) == ["native", "sector", "mps", "gather", "reroll", "fuse", "observables", "memory"]
    assert b"fuse: bool = False" in versions["fuse"].files["tc_runtime/circuit/options.py"]


def test_forward_mode_gets_the_plain_variant(tmp_path):
    source = """
    def state(theta):
        c = tc.Circuit(2)
        c.rx(0, theta=theta)
        return c.probability()


    print(jax.jit(jax.jacfwd(state))(0.3))
    """
    study = Study(tmp_path, compiler.RULE, source)
    assert 'CompiledCircuit(2, without="memory")' in study.after("state")
    study.assert_same_numbers(["state"])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("c.swap(0, 1, split={'max_singular_values': 2})", "split= may truncate swap"),
        ("c.diagonal(0, diag=np.ones(2))", "no engine takes the gate diagonal"),
    ],
)
def test_no_trial_is_spent_on_circuits_that_would_be_handed_back(tmp_path, line, reason):
    source = f"""
    import numpy as np

    def run():
        c = tc.Circuit(3)
        c.h(range(3))
        {line}
        print(c.state())

    run()
    """
    study = Study(tmp_path, compiler.RULE, source, NUMPY)
    assert not study.proposals("run")
    assert f"100% of the gates would stay in TensorCircuit, since {reason}" in study.reasons("run")


def test_the_profile_of_an_optimized_script_says_why_a_circuit_was_handed_back(tmp_path):
    source = """
    from tc_runtime import CompiledCircuit

    def run():
        c = CompiledCircuit(3)
        c.h(0)
        print(c.matrix()[0, 0])

    run()
    """
    assert "handed back to TensorCircuit, since" in Study(tmp_path, compiler.RULE, source, NUMPY).reasons("run")


@pytest.mark.parametrize("layers", [2, 9])
def test_a_wide_circuit_is_declined_if_it_is_deep(tmp_path, layers):
    source = f"""
    def wide():
        c = tc.Circuit(40)
        for _ in range({layers}):
            for q in range(3):
                c.rxx(q, q + 1, theta=0.3)
                c.rzz(q, q + 1, theta=0.2)
        print(c.amplitude("0" * 40))


    wide()
    """
    study = Study(tmp_path, compiler.RULE, source, NUMPY)
    assert bool(study.proposals("wide")) == (layers == 2)
    assert ("too deep for an exact MPS" in study.reasons("wide")) == (layers == 9)


def test_a_circuit_of_a_few_gates_is_not_blamed_for_the_work_beside_it(tmp_path):
    source = """
    def flip(angle):
        c = tc.Circuit(2)
        c.rx(0, theta=angle)
        return K.real(c.expectation_ps(z=[0]))

    print(K.jit(flip)(0.3))
    """
    study = Study(tmp_path, compiler.RULE, source)
    assert study.proposals("flip")[0].saving.staging == 0
    study.record.circuits.gates = 40
    assert study.under(compiler.RULE).proposals("flip")[0].saving.staging > 0
    study.record.circuits.qubits = 1
    assert not study.under(compiler.RULE).found
