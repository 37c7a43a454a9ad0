import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import tensorcircuit as tc

from tc_optimize.rewriters.analysis.program import Program
from tc_optimize.rewriters.rules.loops import build_once, compute_once
from tc_optimize.rewriters.runtime.helpers.memoize import built_once, reusing

from support.rule_harness import PRELUDE, Study

SOURCE = """
from functools import reduce

X, Z = np.array([[0.0, 1.0], [1.0, 0.0]]), np.diag([1.0, -1.0])
field = 0.5


def ansatz(p):
    c = tc.Circuit(2)
    c.rx(0, theta=p)
    c.cnot(0, 1)
    return c


def hamiltonian(j):
    return j * np.kron(Z, Z) + field * np.kron(X, X)


def on_site(i):
    return reduce(np.kron, [Z if k == i else np.eye(2) for k in range(2)])


def energy(h, p):
    psi = ansatz(p).state()
    return np.vdot(psi, h @ psi).real


def call_in_a_sweep():
    global field
    for field in (0.5, 1.5):
        for p in (0.1, 0.2):
            h = hamiltonian(2.0)
            h += p
            print(energy(h, p))


def statements():
    for p in (0.1, 0.2):
        h = np.zeros((4, 4))
        for i in range(2):
            term = np.kron(X, Z) * i
            h += term
        print(energy(h, p))


def target_state(p, angle):
    t = tc.Circuit(2)
    t.ry(0, theta=angle)
    target = t.state()
    return abs(np.vdot(target, ansatz(p).state()))


def few_values(p):
    return sum(energy(on_site(i), p) for i in range(2))


def circuit_per_term(p):
    total = 0
    for i in range(2):
        c = ansatz(p)
        total += c.expectation_ps(z=[i]).real
    return total


def seeded_shots():
    for p in (0.1, 0.2):
        rng = np.random.default_rng(3)
        shots = rng.uniform(size=4)
        print(energy(np.diag(shots), p))


class Model:
    def __init__(self):
        self.j, self.p = 1.0, 0.1

    def matrix(self):
        return self.j * np.kron(Z, X)

    def loss(self):
        return energy(self.matrix(), self.p)

    def train(self):
        for self.j in (1.0, 2.0):
            for _ in range(2):
                self.p += 0.1
                print(self.loss())


def changes_each_trip():
    for j in (1.0, 2.0):
        print(energy(hamiltonian(j), 0.1))


def draws():
    rng = np.random.default_rng(0)
    for p in (0.1, 0.2):
        print(energy(np.kron(rng.normal(size=(2, 2)), Z), p))


def gets_more_gates():
    for p in (0.1, 0.2):
        c = ansatz(0.7)
        c.rx(1, theta=p)
        print(c.expectation_ps(z=[1]).real)


def accumulates():
    h = np.zeros((4, 4))
    for p in (0.1, 0.2):
        for i in range(2):
            h[i, i] += 1
        print(energy(h, p))


def maybe_unbound(wanted):
    if wanted:
        extra = 0.3
    for p in (0.1, 0.2):
        print(energy(np.kron(X * extra if wanted else X, Z), p))


def prepared(p):
    c = tc.Circuit(2)
    c.ry(1, theta=p * field)
    return c


def built_twice(p):
    a = prepared(p).expectation_ps(z=[1]).real
    b = prepared(p).expectation_ps(x=[1]).real
    grown = prepared(p)
    grown.x(1)
    print(a, b, grown.expectation_ps(z=[1]).real)


def contracted_twice():
    c = ansatz(0.3)
    print(abs(c.wavefunction()), abs(c.wavefunction()))
    c.h(0)
    print(abs(c.wavefunction()))


call_in_a_sweep(), statements(), seeded_shots(), Model().train(), contracted_twice()
changes_each_trip(), draws(), gets_more_gates(), accumulates(), maybe_unbound(True)
for p in (0.1, 0.2):
    print(target_state(p, 0.4), few_values(p), circuit_per_term(p))
    built_twice(p)
"""

TRACED = """
def ansatz(p):
    c = tc.Circuit(1)
    c.rx(0, theta=p)
    return c


def constant_target(p):
    target = ansatz(0.4).state()
    return jnp.abs(jnp.vdot(target, ansatz(p).state()))


def circuit_per_term(p):
    return sum(K.real(ansatz(p).expectation_ps(ps=[letter])) for letter in (2, 3))


overlap, terms = jax.jit(constant_target), K.jit(K.grad(circuit_per_term))
for p in (0.1, 0.2, np.float32(0.5)):
    print(overlap(p), terms(p))
"""

HITS = {
    "call_in_a_sweep": "h = built_once(lambda: hamiltonian(2.0), Z, field, X)",
    "statements": "                h += term\n            return h\n\n        h = built_once(build_h, X, Z)",
    "target_state": "target = built_once(build_target, angle)",
    "few_values": "built_once(lambda: on_site(i), i, Z, keep_all=True)",
    "circuit_per_term": "c = built_once(lambda: ansatz(p), p, share_circuits=True)",
    "seeded_shots": "shots = built_once(build_shots)",
    "Model": "built_once(lambda: self.matrix(), Z, X, self.j)",
}


@pytest.fixture(scope="module", autouse=True)
def any_time_counts():
    """Lines are timed by sampling, which misses those of so small a script."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build_once, "_time_in", lambda *_: build_once.EstimatedSaving(0, 1))
        yield


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("build"), build_once.RULE, SOURCE, PRELUDE.replace('"jax")', '"numpy")'))


@pytest.mark.parametrize("case", HITS)
def test_rewrites(study, case):
    assert HITS[case] in study.after(case)


@pytest.mark.parametrize("case", ["changes_each_trip", "draws", "gets_more_gates", "accumulates", "maybe_unbound"])
def test_leaves_alone(study, case):
    assert not study.proposals(case)


def test_numbers_stay(study):
    study.assert_same_numbers(HITS)


def test_its_own_output_is_no_finding(study):
    joined = functools.reduce(lambda a, b: a.joined(b, ""), (study.proposals(case)[0] for case in HITS))
    assert len(build_once.find(Program(joined.candidate))) <= len(build_once.find(study.program)) - len(HITS)


def test_no_tracer_outlives_its_trace(tmp_path):
    study = Study(tmp_path, build_once.RULE, TRACED)
    study.assert_same_numbers(["constant_target", "circuit_per_term"])


def test_what_is_computed_twice_is_shared_unless_it_changes(study):
    twice = study.under(compute_once.RULE)
    after = twice.after("built_twice")
    assert after.count("reusing(prepared, field, share_circuits=True)(p)") == 2
    assert "grown = prepared(p)" in after
    assert twice.after("contracted_twice").count("reusing(c.wavefunction)()") == 3
    twice.assert_same_numbers(["built_twice", "contracted_twice"], "")


def builds(make, *reads, calls=3):
    """How often it really ran."""
    runs = []
    counted = reusing(lambda: runs.append(1) or make(), *reads)
    for _ in range(calls):
        counted()
    return len(runs)


def test_only_what_is_safe_is_kept():
    table = np.zeros(3)
    assert builds(lambda: [table + 1, scipy.sparse.eye(2, format="csr"), tc.gates.x()], table) == 1
    assert builds(lambda: table[:2], table) == 3
    assert builds(lambda: np.add(table, 1, out=table).sum(), table) == 3
    assert builds(lambda: np.random.rand()) == 3
    assert builds(lambda: 1.0, object()) == 3
    assert builds(lambda: tc.Circuit(1)) == 3


def test_an_input_that_changes_in_place_is_noticed():
    table, seen = np.zeros(2), []
    for value in (1.0, 1.0, 2.0):
        table[0] = value
        seen.append(built_once(lambda: table * 2, table))
    seen[0][1] = 5
    np.testing.assert_array_equal(seen, [[2, 5], [2, 0], [4, 0]])


def test_under_jit_it_is_a_constant():
    jaxpr = jax.make_jaxpr(lambda x: x * built_once(lambda: jnp.sin(np.ones(2))))(1.0)
    assert "sin" not in str(jaxpr)
