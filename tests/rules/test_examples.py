"""Every example runs, and its rule makes a proposal for it."""

import pytest

from support.rule_examples import EXAMPLES, first_proposal, missing_library


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_rule_proposes_a_change(example, tmp_path):
    if library := missing_library(example):
        pytest.skip(f"{library} is not installed")
    compile(first_proposal(example, tmp_path).candidate.source, example.name, "exec")
