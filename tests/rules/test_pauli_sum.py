import pytest

from tc_optimize.rewriters.rules.simulation import pauli_sum

from support.rule_harness import Study

SOURCE = """
weights = np.array([0.5, -1.0, 2.0])


def prepare(p):
    c = tc.Circuit(3)
    c.rx(range(3), theta=p)
    c.cnot(0, 1)
    c.ry(1, theta=p[2])
    return c


def accumulates(p):
    c = prepare(p)
    e = 0.0
    for i in range(3):
        e += weights[i] * c.expectation_ps(x=[i], y=[(i + 1) % 3])
        e += c.expectation_ps(**{"xyz"[i]: [i]})
        e -= c.expectation_ps(z=[i - 1]) / 2
    return K.real(e)


def temporary(p):
    c = prepare(p)
    cut = 0
    for u, v in ((0, 1), (1, 2), (0, 2)):
        zz = c.expectation((tc.gates.z(), [u]), (tc.gates.y(), [v]))
        cut = cut + 0.5 * (1 - jnp.real(zz))
    return -cut


def lists_with_traced_weight(p):
    c = prepare(p)
    terms = []
    for ps in ([1, 0, 3], [2, 2, 0]):
        terms.append(c.expectation_ps(ps=ps).real)
    fields = [K.real(c.expectation_ps(z=[i])) for i in range(3)]
    return K.sum(K.stack(terms)) + p[0] * sum(fields)


def squares(p):
    c = prepare(p)
    return sum(K.real(c.expectation_ps(z=[i])) ** 2 for i in range(3))


def multiplies(p):
    c = prepare(p)
    e = 1.0
    for i in range(3):
        e *= c.expectation_ps(z=[i])
    return K.real(e)


def circuit_grows(p):
    c = prepare(p)
    e = 0.0
    for i in range(3):
        c.h(i)
        e += c.expectation_ps(z=[i])
    return K.real(e)


def circuit_is_rebuilt(p):
    e = 0.0
    for i in range(3):
        c = prepare(p * i)
        e += c.expectation_ps(z=[i])
    return K.real(e)


def keeps_each_term(p):
    c = prepare(p)
    values = [K.real(c.expectation_ps(z=[i])) for i in range(3)]
    return sum(values) + values[0]


def mixed_state(p):
    c = tc.DMCircuit(3)
    c.rx(0, theta=p[0])
    return K.real(sum(c.expectation_ps(z=[i]) for i in range(3)))


p = jnp.array([0.3, 0.8, 1.4])
for f in (accumulates, temporary, lists_with_traced_weight):
    print(*jax.jit(jax.value_and_grad(f))(p))
for f in (squares, multiplies, circuit_grows, circuit_is_rebuilt, keeps_each_term, mixed_state):
    jax.eval_shape(f, p)
"""

HITS = {
    "accumulates": "        e -= pauli(z=[i - 1]) / 2\n    return K.real(expectation_of(c, e))",
    "temporary": "zz = pauli(z=[u], y=[v])\n        cut = cut + 0.5 * (1 - zz.real)",
    "lists_with_traced_weight": "return expectation_of(c, sum(terms) + p[0] * sum(fields))",
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("pauli"), pauli_sum.RULE, SOURCE)


@pytest.mark.parametrize("case", HITS)
def test_rewrites(study, case):
    assert HITS[case] in study.after(case)


@pytest.mark.parametrize(
    "case", ["squares", "multiplies", "circuit_grows", "circuit_is_rebuilt", "keeps_each_term", "mixed_state"]
)
def test_leaves_alone(study, case):
    assert not study.proposals(case)


@pytest.mark.parametrize("variant", ["coo", "mvp"])
def test_numbers_stay(study, variant):
    study.assert_same_numbers(HITS, variant)


WIDE = """
def wide(n=30):
    c = tc.Circuit(n)
    c.rx(range(n), theta=np.linspace(0.3, 2, n))
    c.cnot([0, 4, 28], [1, 5, 29])
    e = 2 - np.array(0.7) * c.expectation_ps(y=[0], z=[1, -1], reuse=False)
    for i in (0, 4, 28):
        e += (1 + 0.5j * i) * c.expectation_ps(y=[i], x=[i + 1], reuse=False) + c.expectation_ps(z=[i], reuse=False)
    return e


e = wide()
print(e.real, e.imag)
"""


def test_a_wide_chain_becomes_an_mpo(tmp_path):
    prelude = "import numpy as np\nimport tensorcircuit as tc\ntc.set_dtype('complex128')\n"
    study = Study(tmp_path, pauli_sum.RULE, WIDE, prelude)
    assert [proposal.variant for proposal in study.proposals("wide")] == ["mpo"]
    study.assert_same_numbers(["wide"])
