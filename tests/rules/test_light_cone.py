"""The rule that measures local observables on their light cones."""

import pytest

from tc_optimize.rewriters.rules.simulation import compiler, light_cone

from support.rule_harness import Study

NUMPY = "import tensorcircuit as tc\ntc.set_dtype('complex128')\n"
SOURCE = """
def local(n, angle):
    c = tc.Circuit(n)
    c.h(range(n))
    {entangle}
    c.rx(range(n), theta=angle)
    print(c.expectation_ps(x=[4], z=[3, 5]).real, c.expectation((tc.gates.y(), [0]),).real)


local({n}, {angle})
"""
PAIRS = "c.rzz(range(0, n, 2), range(1, n, 2), theta=0.4)"


def studied(folder, entangle=PAIRS, n=14, angle="0.3"):
    return Study(folder, light_cone.RULE, SOURCE.format(entangle=entangle, n=n, angle=angle), NUMPY)


def variants(study):
    return [proposal.variant for proposal in study.proposals("local")]


def test_both_variants(tmp_path):
    study = studied(tmp_path)
    assert "c = ConeCircuit(n)" in study.after("local", "pruned")
    assert "z=[3, 5], enable_lightcone=has_only_unitary_gates(c)).real" in study.after("local", "flag")
    for variant in ("pruned", "flag"):
        study.assert_same_numbers(["local"], variant)
    assert not Study(tmp_path, light_cone.RULE, candidate=study.proposals("local")[0].candidate).found


def test_a_compiled_circuit_is_pruned_too(tmp_path):
    compiled = studied(tmp_path).under(compiler.RULE).proposals("local")[0].candidate
    study = Study(tmp_path, light_cone.RULE, candidate=compiled)
    assert variants(study) == ["pruned"]
    assert "CompiledCircuit" not in study.after("local")
    study.assert_same_numbers(["local"])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"entangle": "c.cz(range(n - 1), range(1, n))"}, ["pruned"]),
        ({"entangle": "n < 0 and c.post_select(9)"}, ["pruned"]),
        ({"angle": "0.3j"}, ["pruned"]),
        ({"entangle": "c.cnot(range(n - 1), range(1, n))"}, []),
        ({"entangle": "c.exp1(range(n - 1), range(1, n), unitary=[tc.gates._zz_matrix] * n, theta=1)"}, ["pruned"]),
        ({"entangle": "for i in range(n - 1): c.exp(i, i + 1, unitary=tc.gates._swap_matrix, theta=1)"}, []),
        ({"n": 6}, []),
    ],
)
def test_near_misses(tmp_path, changes, expected):
    assert variants(studied(tmp_path, **changes)) == expected


def test_complex_angles_are_declined(tmp_path):
    assert "may not be unitary" in studied(tmp_path, angle="tc.num_to_tensor(0.3)").reasons("local")


def test_a_last_look_at_circuits_that_are_read_whole_leaves_them_to_the_compiler(tmp_path):
    source = """
    def built(angle):
        c = tc.Circuit(14)
        c.rx(range(14), theta=angle)
        return c

    def whole(angle):
        return abs(built(angle).state()[0])

    print(sum(whole(0.1 * k) for k in range(100)))
    print(built(0.3).expectation_ps(z=[0]))
    """
    study = Study(tmp_path, light_cone.RULE, source, NUMPY)
    (compiled,) = study.under(compiler.RULE).found
    assert study.found
    assert all(x.saving.steady < compiled.saving.steady for x in study.found)
