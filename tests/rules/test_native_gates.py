import re

import numpy as np
import pytest

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.analysis.constant_evaluation import Matrices
from tc_optimize.rewriters.analysis.dataflow import dataflow_of
from tc_optimize.rewriters.analysis.program import Program
from tc_optimize.rewriters.profile_view import Evidence
from tc_optimize.rewriters.rules.gates import cmz, post_select, qudits, su4

from support.rule_harness import Study, script

PRELUDE = """\
import itertools
import numpy as np
import tensorcircuit as tc
from scipy.linalg import expm

K = tc.set_backend("numpy")
tc.set_dtype("complex128")
"""

SOURCE = """
P0, P1 = np.diag([1, 0]), np.array([[0, 0], [0, 1.0]])
paulis = [np.eye(2), tc.gates._x_matrix, tc.gates._y_matrix, tc.gates._z_matrix]
G = [np.kron(a, b) for a, b in itertools.product(paulis, repeat=2)][1:]
v = np.linspace(0.1, 0.9, 40)


def start(n):
    c = tc.Circuit(n)
    c.ry(range(n), theta=v)
    return c


def show(c):
    c.ry(range(3), theta=0.4)
    print(np.round(c.state().view(float).reshape(16, -1).sum(axis=1), 9).tolist())


def projectors(outcome):
    c = start(9)
    c.any(0, unitary=P1)
    c.any(*range(1, 9), unitary=np.kron(np.kron(P0, np.eye(2)), np.kron(P1, np.eye(32))))
    c.any(4, unitary=P1 if outcome else P0)
    c.unitary(5, unitary=[P0, P1][outcome])
    c.any(6, unitary=2 * P0)
    c.any(7, 8, unitary=np.diag([1, 0, 0, 1]))
    show(c)


def oracle(n, marked):
    signs = np.eye(2**n)
    signs[marked, marked] = -1
    return signs


def diagonals(n):
    c = start(n)
    c.H(2)
    c.toffoli(0, 1, 2)
    c.H(2)
    c.h(n - 1)
    c.multicontrol(*range(n), ctrl=[1] * (n - 1), unitary=tc.gates._x_matrix)
    c.h(n - 1)
    c.any(*range(n), unitary=oracle(n, 3))
    c.any(2, 0, 1, unitary=np.diag(np.exp(1j * v[:8])))
    c.h(1)
    c.toffoli(0, 1, 3)
    c.h(1)
    c.h(4)
    c.multicontrol(0, 1, 4, ctrl=[1, 0], unitary=tc.gates._x_matrix)
    c.h(4)
    mixed = np.eye(8)
    mixed[0, 1] = 1
    c.any(0, 1, 2, unitary=mixed)
    show(c)


def general(angles):
    return expm(-1j * np.einsum("k,kab->ab", angles, np.array(G)))


def exponentials(weights):
    c, k = start(3), 2
    c.any(0, 1, unitary=general(weights[k : k + 15]))
    h = 0
    for angle, generator in zip(weights, G):
        h = h + angle * generator
    c.any(2, 1, unitary=K.expm(0.5j * h))
    c.any(0, 2, unitary=1j * general(weights[:15]))
    c.any(1, 0, unitary=general(weights[:15] ** 2))
    show(c)


projectors(1), diagonals(5), exponentials(v)
"""

QUTRITS = """
def embedded(block):
    matrix = np.eye(4, dtype=complex)
    matrix[:3, :3] = block
    return matrix


def chain(angles):
    hop = np.zeros((4, 4))
    hop[0, 1] = hop[1, 2] = 1
    c = tc.Circuit(14)
    for q in range(0, 14, 2):
        c.any(q, q + 1, unitary=embedded(expm(-1j * angles[q] * np.ones((3, 3)))))
    for i in range(3):
        c.exp(2 * i, 2 * i + 1, 2 * i + 2, 2 * i + 3, theta=0.4, unitary=np.kron(hop, hop.T) + np.kron(hop.T, hop))
    print(c.expectation((hop, [2, 3]), (np.diag([1, 2, 3, 4]), [4, 5])).real)


chain(np.linspace(0.1, 1.0, 14))
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("native"), post_select.RULE, SOURCE, PRELUDE)


@pytest.fixture(scope="module")
def qutrits(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("qudits"), qudits.RULE, QUTRITS, PRELUDE)


def edited(study, rule, old, new):
    """What a rule says about the same run, with a change that leaves every call where it was."""
    source = study.original.source.decode()
    assert old in source
    program = Program(Candidate(study.original.script, source.replace(old, new).encode(), {}))
    return list(rule.propose(Evidence(program, study.record)))


CASES = {
    "projectors": (
        post_select.RULE,
        [
            "c.post_select(0, keep=1)",
            "c.post_select(projected[2], keep=1)\n    else:\n        c.any(*projected,",
            "c.post_select(4, keep=1 if outcome else 0)",
            "c.post_select(5, keep=[0, 1][outcome])",
            "c.any(6, unitary=2 * P0)\n    c.any(7, 8, unitary=np.diag([1, 0, 0, 1]))",
        ],
    ),
    "diagonals": (
        cmz.RULE,
        [
            "c.cmz(0, 1, 2)\n    flipped = [*range(n)]\n    if len(flipped) < 21:\n        c.diagonal(*flipped,",
            "c.diagonal(*range(n), diag=oracle(n, 3).diagonal())",
            "c.diagonal(2, 0, 1, diag=np.exp(1j * v[:8]))",
            "c.h(1)\n    c.toffoli(0, 1, 3)\n    c.h(1)\n    c.h(4)\n    c.multicontrol(0, 1, 4,",
            "c.any(0, 1, 2, unitary=mixed)",
        ],
    ),
    "exponentials": (
        su4.RULE,
        [
            "c.su4(0, 1, theta=weights[k : k + 15])\n    c.su4(2, 1, theta=-0.5 * tc.num_to_tensor(weights[:15]))",
            "c.any(0, 2, unitary=1j * general(weights[:15]))\n    c.any(1, 0,",
        ],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_rewrites_and_leaves_near_misses(study, case):
    rule, texts = CASES[case]
    after = study.under(rule).after(case)
    assert not [text for text in texts if text not in after], after


@pytest.mark.parametrize("case", CASES)
def test_numbers_stay(study, case):
    study.under(CASES[case][0]).assert_same_numbers([case])


def test_a_wide_cmz_is_the_second_variant(study):
    assert "c.cmz(*range(n))" in study.under(cmz.RULE).after("diagonals", "")
    study.under(cmz.RULE).assert_same_numbers(["diagonals"], "")


@pytest.mark.parametrize("use", ["c.copy()", "c.append(c)", "c.expectation_ps(z=[0], enable_lightcone=True)"])
def test_post_select_declines_where_it_would_be_forgotten(study, use):
    (obstacle,) = edited(study, post_select.RULE, "exponentials(v)\n", f"exponentials(v)\nlater = lambda c: {use}\n")
    assert re.match(r"(copy|append|enable_lightcone) at line", obstacle.reason)


def test_qutrits(qutrits):
    after = qutrits.after("chain")
    assert "tc.QuditCircuit(7, dim=3)" in after
    assert "c.any(i, (2 * i + 2) // 2, unitary=lowest_levels(tc.gates.exp(" in after
    qutrits.assert_same_numbers(["chain"])


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("hop[1, 2] = 1", "hop[2, 3] = 1", "may reach the fourth level"),
        (".real)\n", ".real)\n    print(c.state())\n", "in terms of qubits"),
        (".real)\n", ".real)\n    return c\n", "in terms of qubits"),
        ("[4, 5]", "[5, 6]", "in terms of qubits"),
        (".real)\n", ".real)\n    c.x(0)\n", "no matrix on whole pairs"),
    ],
)
def test_qudits_gives_advice(qutrits, old, new, reason):
    (obstacle,) = edited(qutrits, qudits.RULE, old, new)
    assert reason in obstacle.reason


def test_gates_across_pairs_are_no_qutrits(qutrits):
    assert not edited(qutrits, qudits.RULE, "range(0, 14, 2)", "range(0, 13, 1)")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("m = np.zeros((2, 2))\nfor k in range(2):\n    m[k, 1] += k", np.diag([0, 1])),
        ("m = np.eye(2)\nother = m\nother[0, 0] = 0", None),
        ("m = np.eye(2)\nnp.fill_diagonal(m, 0)", None),
        ("m = np.eye(2)\nm.fill(0)", None),
        ("m = np.eye(2)\ndef spoil(x):\n    x[0, 0] = 0\nnothing = spoil(m)", None),
        ("m = np.eye(2)\ndef spoil():\n    m[0, 0] = 0", None),
        ("m = np.eye(2)\nprint(m)\nm[0, 0] = 0", None),
        ("m = np.eye(2)\nif input():\n    m = 0 * m", None),
        ("m = np.eye(2**20)", None),
        ("m = np.load('m.npy')", None),
    ],
)
def test_a_matrix_is_known_only_if_nothing_else_changes_it(tmp_path, source, expected):
    program = Program(Candidate.read(script(tmp_path, f"import numpy as np\n{source}\nm\n")))
    np.testing.assert_equal(Matrices(dataflow_of(program)).matrix(program.tree.body[-1].value), expected)
