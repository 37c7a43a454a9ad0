"""The rules that choose between a dense state and a tensor network, on one run."""

import numpy as np
import pytest
import tensorcircuit as tc

from tc_optimize.rewriters.rules.approximate import allow_state
from tc_optimize.rewriters.rules.simulation import amplitude, direct_overlap, full_state
from tc_optimize.rewriters.snippets.basis_entries import entries_of

from support.rule_harness import Study

PRELUDE = """\
import numpy as np
import tensorcircuit as tc

K = tc.set_backend("numpy")
tc.set_dtype("complex128")
"""

SOURCE = """
def chain(angle, n=17, make=tc.Circuit):
    c = make(n)
    for q in range(0, n, 4):
        c.rx(q, theta=angle * (q + 1) / n)
    c.cnot(0, 1)
    c.ry(1, theta=angle)
    return c


def one_term():
    print(chain(0.3).expectation_ps(z=[1]).real)


def few_terms():
    c = chain(0.4)
    print([c.expectation((tc.gates.z(), [q]),).real for q in range(3)])


def many_terms():
    c = chain(0.4)
    print([c.expectation_ps(z=[q]).real for q in range(6)])


def narrow():
    c = chain(0.5, 4)
    print([c.expectation_ps(z=[q], reuse=False).real for q in range(4)])


def light_cone():
    print(chain(0.5, 4).expectation_ps(z=[1], reuse=False, enable_lightcone=True).real)


def indexed():
    print(chain(0.3).state()[2**15].imag)


def gate_after_the_temporary():
    c = chain(0.6)
    probs = c.probability()
    c.x(0)
    print(probs[0] + probs[-(2**15)])


def squared():
    probs = np.abs(chain(0.6).wavefunction()) ** 2
    some = np.array([0, 1])
    print([probs[k] for k in (0, 2**15)], probs[some])


def returned():
    def state(angle):
        return chain(angle).state()

    for angle in np.linspace(0, 1, 5):
        print(abs(state(angle)[0]))


def every_entry():
    psi = chain(0.3).state()
    print(sum(abs(psi[k]) for k in range(100)))


def sliced():
    psi = chain(0.3).state()
    print(abs(psi[0]), abs(psi[:2]))


def with_vdot():
    value = np.vdot(chain(0.3).state(), chain(0.9).wavefunction())
    print(value.real, value.imag)


def with_temporaries():
    c = chain(0.3)
    before = c.state()
    c.rz(1, theta=0.7)
    after = c.state()
    values = [K.sum(K.conj(before) * after), before @ after.conj(), (after * np.conj(before)).sum()]
    values += [K.tensordot(K.conj(after), before, 1), before.conj().T.dot(after), K.einsum("i,i", before.conj(), after)]
    print(np.real(values), np.imag(values))


def with_an_mps():
    def trial(angle):
        c = chain(angle)
        c.s(1)
        return c.state()

    target, angles = chain(0.2, make=tc.MPSCircuit).wavefunction(), (0.1, 0.8)
    print(np.imag([target.conj() @ trial(angle) for angle in angles]))


def state_is_needed():
    a, b = chain(0.3).state(), chain(0.4).state()
    print(abs(np.vdot(a, b)), np.linalg.norm(a))


def not_conjugated():
    print(abs(chain(0.3).state() @ chain(0.4).state()))


def plain(n):
    c = tc.Circuit(n)
    c.rx(0, theta=0.3)
    return c


def many_shots():
    plain(3).sample(batch=4, format="count_vector")


def one_shot():
    plain(20).sample(1, True, format="sample_bin")


def given_numbers():
    chain(0.3, 3).sample(batch=1, format="sample_int", status=np.ones((1, 3)) / 2)


def readout():
    chain(0.3, 3).sample(batch=1, format="sample_int", readout_error=[[0.9, 0.9]] * 3)


one_term(), few_terms(), many_terms(), narrow(), light_cone()
indexed(), gate_after_the_temporary(), squared(), returned(), every_entry(), sliced()
with_vdot(), with_temporaries(), with_an_mps(), state_is_needed(), not_conjugated()
many_shots(), one_shot(), given_numbers(), readout()
"""

HITS = {
    full_state: {
        "one_term": "chain(0.3).expectation_ps(z=[1], reuse=False)",
        "few_terms": "[q]),reuse=False)",
        "narrow": "c.expectation_ps(z=[q], reuse=c._nqubits <= 16)",
    },
    amplitude: {
        "indexed": "entries_of(chain(0.3), lambda circuit: circuit.state())[2**15]",
        "gate_after_the_temporary": "probs = entries_of(c, lambda c: ",
        "squared": "** 2, squared=True)",
        "returned": "return entries_of(chain(angle), ",
    },
    direct_overlap: {
        "with_vdot": "overlap(chain(0.3).get_quvector(), chain(0.9).get_quvector())",
        "with_temporaries": "[overlap(before, after), overlap(ket=before, bra=after), overlap(ket=after, bra=before)]",
        "with_an_mps": "overlap(target, trial(angle))",
    },
    allow_state: {
        "many_shots": 'format="count_vector", allow_state=circuit._nqubits <= 16)',
        "one_shot": "sample(1, False, ",
    },
}
MISSES = [
    (full_state, "many_terms", ""),
    (full_state, "light_cone", ""),
    (amplitude, "every_entry", ""),
    (amplitude, "sliced", ""),
    (direct_overlap, "state_is_needed", "needs the dense state"),
    (direct_overlap, "not_conjugated", ""),
    (allow_state, "given_numbers", "another shape"),
    (allow_state, "readout", "readout_error"),
]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("dense"), full_state.RULE, SOURCE, PRELUDE)


@pytest.mark.parametrize(("module", "case"), [(module, case) for module in HITS for case in HITS[module]])
def test_rewrites(study, module, case):
    assert HITS[module][case] in study.under(module.RULE).after(case)


@pytest.mark.parametrize(("module", "case", "reason"), MISSES)
def test_leaves_alone(study, module, case, reason):
    seen = study.under(module.RULE)
    assert not seen.proposals(case)
    assert reason in seen.reasons(case)


@pytest.mark.parametrize("module", [full_state, amplitude, direct_overlap])
def test_numbers_stay(study, module):
    study.under(module.RULE).assert_same_numbers(HITS[module])


def test_another_class_of_circuit_is_indexed_densely():
    circuit = tc.DMCircuit(1)
    np.testing.assert_array_equal(entries_of(circuit, lambda c: c.state())[0], [1, 0])
