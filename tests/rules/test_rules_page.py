import runpy
from pathlib import Path

from tc_optimize.rewriters.registry import RULES


def test_the_page_has_each_rules_docstring_and_a_diff():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "rules_page.py"))
    page = script["PAGE"].read_text("utf-8")
    diffs = script["diffs_in"](page)
    assert page == script["page_with"](page.partition(script["MARK"])[0], diffs), "run python docs/rules_page.py"
    # The example of this one needs PyTorch.
    assert {rule.name for rule in RULES} - diffs.keys() <= {"backend_interface"}
