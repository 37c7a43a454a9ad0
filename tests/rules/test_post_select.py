"""TensorCircuit drops a post-selection from a copy, so no script that may make one is changed."""

import pytest

from tc_optimize.rewriters.rules.gates import post_select

from support.rule_harness import Study

SOURCE = """
import sys

def projected():
    c = tc.Circuit(8)
    c.any(*range(8), unitary=np.kron(np.diag([1, 0]), np.eye(128)))
    return c

kept = {"a": projected()}
if sys.argv[9:]:
    USE
"""
PRELUDE = "import numpy as np\nimport tensorcircuit as tc\n"


@pytest.mark.parametrize(
    "use",
    ['kept["a"].copy()', "[x.inverse() for x in kept.values()]", 'tc.Circuit(8).append(kept["a"])', "kept.copy()"],
)
def test_a_copy_in_a_branch_that_did_not_run_is_noticed(tmp_path, use):
    study = Study(tmp_path, post_select.RULE, SOURCE.replace("USE", use), PRELUDE)
    assert bool(study.proposals("projected")) == (use == "kept.copy()"), study.reasons("projected")
