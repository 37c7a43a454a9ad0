import numpy as np
import pytest
import tensorcircuit as tc

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.analysis.program import Program
from tc_optimize.rewriters.rules.gates import merge_gates
from tc_optimize.rewriters.snippets.merged_gates import merged_gates

from support.rule_harness import Study

PRELUDE = """\
import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")
p = np.linspace(0.1, 2.0, 32)
"""

SOURCE = """
def show(c):
    print(np.round(c.state().view(float), 9).tolist())


def euler(c, q, angles):
    c.RZ(q, theta=angles[0])
    c.RY(q, theta=angles[1])
    return c


def counter():
    c = tc.Circuit(4)
    c.h(0)
    k = 0
    for i in range(8):
        c.rx(i % 4, theta=p[k])
        k += 1
        if i % 2:
            c.cx(i % 4, 0)
    show(c)


def helper():
    c = tc.Circuit(4)
    for i in range(4):
        euler(c, i, p[2 * i :])
    show(c)


def ranges():
    c = tc.Circuit(4)
    c.ry(range(4), theta=p)
    c.rzz(range(3), range(1, 4), theta=0.3)
    c.rx([0, -1], theta=[0.1, 0.2])
    show(c)


def measures_between_layers():
    c = tc.Circuit(4)
    for layer in range(2):
        for i in range(4):
            c.rx(i, theta=p[i + layer])
        show(c)


def measures_between_gates():
    c = tc.Circuit(4)
    for i in range(8):
        c.rx(i % 4, theta=p[i])
        show(c)


def second_name():
    c = other = tc.Circuit(4)
    for i in range(8):
        c.rx(i % 4, theta=p[i])
        show(other)


def closure():
    c = tc.Circuit(4)

    def kick():
        c.h(0)

    for i in range(8):
        c.rx(i % 4, theta=p[i])
        kick()


def truncates():
    c = tc.MPSCircuit(4)
    for i in range(8):
        c.rx(i % 4, theta=p[i])


counter(), helper(), ranges(), measures_between_layers(), measures_between_gates(), second_name(), closure()
truncates()
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("merge_gates"), merge_gates.RULE, SOURCE, PRELUDE)


@pytest.mark.parametrize(
    "text",
    [
        "as collected:\n        collected.h(0)\n        k = 0\n",
        "            euler(collected, i, p[2 * i :])\n    show(c)",
        "        collected.rx([0, -1], theta=[0.1, 0.2])\n",
        "for layer in range(2):\n        with merged_gates(c) as collected:",
    ],
)
def test_rewrites(study, text):
    assert text in study.after("counter")


@pytest.mark.parametrize("case", ["measures_between_gates", "second_name", "closure", "truncates"])
def test_leaves_alone(study, case):
    start = SOURCE.index(f"def {case}")
    assert SOURCE[start : SOURCE.index("\n\n\n", start)] in study.after("counter")


def test_numbers_stay(study):
    study.assert_same_numbers(["counter"])


def test_does_not_find_its_own_output(study):
    only = (
        PRELUDE + SOURCE[: SOURCE.index("def second_name")] + "counter(), ranges(), helper(), measures_between_layers()"
    )
    merged = Study(study.folder, merge_gates.RULE, only, "").found[0].candidate
    assert not merge_gates.find(Program(Candidate(merged.script, merged.source, {})))


def test_declines_where_gates_are_counted(tmp_path):
    source = SOURCE[: SOURCE.index("def helper")].replace("    show(c)", "    print(c.gate_count())") + "counter()"
    assert "gate_count" in Study(tmp_path, merge_gates.RULE, source, PRELUDE).reasons("counter")


def random_gates(c, rng):
    buffer = np.zeros(15)
    for _ in range(60):
        a, b, third = map(int, rng.permutation(3) - 3 * rng.integers(2))
        buffer[:] = rng.normal(size=15)
        gates = [
            ("ry", [a], {"theta": buffer[0]}),
            ("u", [a], {"phi": buffer[0], "theta": 1}),
            ("tdg", [a], {}),
            ("cx", [a, b], {}),
            ("crx", [a, b], {"theta": buffer[0] + 0.1j}),
            ("su4", [a, b], {"theta": buffer}),
            ("exp1", [a, b], {"theta": 0.3, "unitary": tc.gates._xy_matrix}),
            ("any", [a], {"unitary": tc.gates.h()}),
            ("toffoli", [a, b, third], {}),
        ]
        name, qubits, options = gates[rng.integers(len(gates))]
        getattr(c, name)(*qubits, **options)


@pytest.mark.parametrize("seed", range(4))
def test_random_circuits_keep_their_matrix(seed):
    with tc.runtime_backend("numpy"):
        plain, merged = tc.Circuit(3), tc.Circuit(3)
        random_gates(plain, np.random.default_rng(seed))
        with merged_gates(merged) as collected:
            random_gates(collected, np.random.default_rng(seed))
        assert merged.gate_count() < plain.gate_count()
        np.testing.assert_allclose(merged.matrix(), plain.matrix(), atol=1e-5)


def test_gradient_stays():
    def rotate(gates, angles):
        for i in range(3):
            gates.rx(i, theta=angles[i])
            gates.rz(i, theta=0.4)

    def plain(angles):
        c = tc.Circuit(3)
        rotate(c, angles)
        return c.state().real.sum()

    def merged(angles):
        c = tc.Circuit(3)
        with merged_gates(c) as collected:
            rotate(collected, angles)
        return c.state().real.sum()

    with tc.runtime_backend("jax") as backend:
        angles = np.array([0.3, 0.5, 0.9], "float32")
        np.testing.assert_allclose(*(backend.jit(backend.grad(f))(angles) for f in (merged, plain)), atol=1e-5)
