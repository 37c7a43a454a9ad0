import opt_einsum
import pytest
import tensorcircuit as tc

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.analysis.program import Program
from tc_optimize.rewriters.rules.contraction import quick_paths
from tc_optimize.rewriters.snippets.greedy_when_small import greedy_when_small

from support.rule_harness import Study, script

SOURCE = """
import cotengra


def main():
    finder = cotengra.ReusableHyperOptimizer(methods=["greedy"], max_repeats=4, parallel=False)
    tc.set_contractor("custom", optimizer=finder, preprocessing=True)
    c = tc.Circuit(4)
    c.rx(range(4), theta=0.3)
    c.cnot(range(3), range(1, 4))
    print(K.real(c.expectation_ps(z=[3])))


main()
"""


def test_only_small_circuits_get_the_greedy_finder(tmp_path):
    study = Study(tmp_path, quick_paths.RULE, SOURCE)
    assert "greedy_when_small(2**24)" in study.after("main")
    assert study.proposals("main")[0].saving.staging > 0
    study.assert_same_numbers(["main"])
    study.record.circuits.qubits = 30
    assert not study.under(quick_paths.RULE).found


@pytest.mark.parametrize(
    "line",
    [
        "tc.set_contractor('greedy')",
        "tc.set_contractor('cotengra', memory_limit=2**20)",
        "tc.set_contractor('cotengra', contraction_info=True)",
        "contract = tc.set_contractor('cotengra')",
        "tc.set_contractor('cotengra'); tc.set_contractor('plain')",
        "mine.set_contractor('cotengra')",
    ],
)
def test_a_choice_that_does_more_is_left_alone(tmp_path, line):
    assert not quick_paths.find(Program(Candidate.read(script(tmp_path, f"import tensorcircuit as tc\n{line}\n"))))


@pytest.mark.parametrize(("most_elements", "is_searched"), [(2**10, False), (1, True)])
def test_a_wide_network_keeps_the_scripts_own_finder(most_elements, is_searched):
    searches = []

    def finder(*args, **options):
        searches.append(args)
        return opt_einsum.paths.greedy(*args, **options)

    with tc.runtime_contractor("custom", optimizer=finder):
        greedy_when_small(most_elements)
        c = tc.Circuit(4)
        c.cnot(range(3), range(1, 4))
        assert c.amplitude("0000") == 1
    assert bool(searches) == is_searched
