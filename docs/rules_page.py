"""Writes the part of rules.md that comes from the rules: their docstrings, and a diff of each one's example.

python docs/rules_page.py             renews the texts, and makes the diffs that are missing
python docs/rules_page.py RULE ...    also makes the diffs of these rules anew, which runs their examples
"""

import ast
import difflib
import re
import sys
import tempfile
from pathlib import Path

from tc_optimize.rewriters.analysis.program import HELPER_MARK
from tc_optimize.rewriters.registry import RULES, chosen_rules

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "rules.md"
MARK = "<!-- docs/rules_page.py writes the rest of this page from the rules' docstrings and examples. -->\n"
FAMILIES = {
    "simulation": "How a circuit is simulated",
    "contraction": "Contraction paths",
    "gates": "Other gates for the same circuit",
    "jit": "Compiling",
    "loops": "Loops",
    "backends": "Other back ends",
    "approximate": "Changes that need `--allow`",
}
MOST_DIFF_LINES = 30


def family_of(rule):
    return rule.rewrite.__module__.split(".")[-2]


def example_of(rule):
    return min((ROOT / "examples" / "rules" / family_of(rule)).glob(f"{rule.name}*.py"), key=lambda x: len(x.name))


def shown_lines(source):
    """Return a script's lines without blank ones and imports, and with only the first line of each pasted helper."""
    lines = source.decode().splitlines()
    for node in reversed(ast.parse(source).body):
        if isinstance(node, ast.FunctionDef) and HELPER_MARK in (ast.get_docstring(node) or ""):
            lines[node.lineno - 1 : node.end_lineno] = [f"def {node.name}(...): ...  # a pasted helper"]
    return [line for line in lines if line.strip() and not line.startswith(("import ", "from "))]


def new_diff(rule):
    """Return what a rule changes in its example, or "" if that needs a library which is not installed."""
    sys.path.insert(0, str(ROOT / "tests"))
    from support import rule_examples

    if rule_examples.missing_library(example_of(rule)):
        return ""
    with tempfile.TemporaryDirectory() as folder:
        proposal = rule_examples.first_proposal(example_of(rule), Path(folder))
    before, after = (shown_lines(version.source) for version in (proposal.parent, proposal.candidate))
    lines = ["  ..." if x.startswith("@@") else x for x in list(difflib.unified_diff(before, after, n=1))[3:]]
    return "\n".join(lines if len(lines) <= MOST_DIFF_LINES else [*lines[:MOST_DIFF_LINES], "  ..."])


def diffs_in(page):
    sections = re.findall(r"(?ms)^### `(\w+)`$(.*?)(?=^##|\Z)", page)
    return {name: found[1] for name, text in sections if (found := re.search(r"(?s)```diff\n(.*?)\n```", text))}


def section(rule, diff):
    first, _, rest = rule.manual.partition("\n\n")
    example = example_of(rule).relative_to(ROOT).as_posix()
    shown = f"In [its example](../{example}):\n\n```diff\n{diff}\n```" if diff else f"See [its example](../{example})."
    return f"### `{rule.name}`\n\n{first}\n\n{shown}\n\n{rest}\n\nTrade-off: {rule.tradeoff}\n"


def page_with(introduction, diffs):
    ordered = sorted(RULES, key=lambda rule: list(FAMILIES).index(family_of(rule)))
    rows = "".join(f"| [`{rule.name}`](#{rule.name}) | {rule.summary} |\n" for rule in ordered)
    parts = [introduction + MARK, f"## All rules\n\n| Rule | Change |\n|---|---|\n{rows}"]
    for family, title in FAMILIES.items():
        parts += [f"## {title}\n", *(section(x, diffs.get(x.name)) for x in ordered if family_of(x) == family)]
    return "\n".join(parts)


if __name__ == "__main__":
    page, renewed = PAGE.read_text("utf-8"), chosen_rules(sys.argv[1:], ()) if sys.argv[1:] else []
    diffs = diffs_in(page)
    diffs |= {x.name: new_diff(x) or diffs.get(x.name) for x in RULES if x in renewed or x.name not in diffs}
    PAGE.write_text(page_with(page.partition(MARK)[0], diffs), "utf-8")
