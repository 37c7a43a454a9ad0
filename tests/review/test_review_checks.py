import re

import pytest

from tc_optimize.rewriters.checks.registry import CHECKS
from tc_optimize.rewriters.registry import RULES
from tc_optimize.skill.review.api import review

from review.cases import CASES, PRELUDE


def lines_found(folder, check, source):
    (folder / "run.py").write_text(source)
    result = review(folder / "run.py", only=[check])
    assert not result.problems
    return [finding.line for finding in result.findings]


@pytest.mark.parametrize("name", CASES)
def test_finds_the_marked_lines_and_no_near_miss(tmp_path, name):
    check, source, near_misses = CASES[name]
    marked = [number for number, line in enumerate(source.split("\n"), 1) if "# <-" in line]
    assert lines_found(tmp_path, check, source) == marked != []
    for old, new in near_misses:
        assert old in source
        assert lines_found(tmp_path, check, source.replace(old, new)) == [], new


def test_every_check_has_a_case_and_slow_code_a_rule():
    assert {check for check, _, _ in CASES.values()} == {check.name for check in CHECKS}
    measuring = {name for x in CHECKS if x.kind == "slow" for name in (x.name, *x.alternatives)}
    assert measuring <= {rule.name for rule in RULES}


def test_no_finding_claims_a_gain(tmp_path):
    for number, (_, source, _) in enumerate(CASES.values()):
        (tmp_path / f"{number}.py").write_text(source)
    words = " ".join(f"{x.why} {x.change}" for x in review(tmp_path).findings)
    assert words and not re.search(r"\dx\b|%|faster|speed", words)


@pytest.mark.parametrize(
    "source",
    [
        "def f(p):\n    return f(f)(p) + energy(p)\nfor _ in range(10**10**10 // 0): f(f)",
        "a = b = c = a\nwhile a:\n    a, b = b.x, a\n    a = a.next(a)\n    a.rx(0, theta=1)\n    a.state()",
        "n = 1e999 - 1e999\nfor i in range(*n):\n    tc.Circuit().h(i)\n    K.jit()()\n    partial()(energy)",
        "async def f():\n    async for x in y:\n        K.jit(energy)(await x)\nclass A(B):\n    f = K.jit(energy)",
        "f = K.jit(f)\nfor f in f(f):\n    *a, f = f(*f, **f)\n    del f\n    with f as (a, b): energy(a)",
    ],
)
def test_odd_code_is_reviewed(tmp_path, source):
    (tmp_path / "run.py").write_text(PRELUDE + source)
    result = review(tmp_path)
    assert (result.files, result.problems) == (1, [])
