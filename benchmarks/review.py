"""What `review` finds, how fast it is, and a sample of its findings to label.

python review.py bottlenecks ORIGINALS OPTIMIZED   NAME.py in the first folder, NAME_optimized.py below the second
python review.py sample FOLDER... [--seed N]
"""

import argparse
import ast
import builtins
import json
import random
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

from tc_optimize.skill.review.api import review

SAMPLE = 30


def disguised(path, folder):
    """A copy under another name, with no comment or docstring, and with other names for its variables and functions."""
    tree = ast.parse(path.read_bytes())
    nodes = list(ast.walk(tree))
    own = {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
    own |= {x.name for x in nodes if isinstance(x, ast.FunctionDef | ast.ClassDef)}
    own |= {x.arg for x in nodes if isinstance(x, ast.arg)}
    # Keywords and attributes may be a library's.
    own -= {getattr(x, "attr", None) or x.arg for x in nodes if isinstance(x, ast.Attribute | ast.keyword)}
    own -= {x.asname or x.name for x in nodes if isinstance(x, ast.alias)} | {"self", "__init__", *vars(builtins)}
    names = {name: f"v{number}" for number, name in enumerate(sorted(own))}
    for node in nodes:
        for field in ("id", "name", "arg"):
            if getattr(node, field, None) in names:
                setattr(node, field, names[getattr(node, field)])
        if isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [names.get(name, name) for name in node.names]
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
    (folder / "script.py").write_text(ast.unparse(tree))
    return folder / "script.py"


def rules_in(path, folder):
    """As it is, and disguised."""
    reviews = [review(version) for version in (path, disguised(path, folder))]
    assert not any(x.problems for x in reviews), reviews
    return [{finding.rule for finding in x.findings} for x in reviews]


def bottlenecks(options):
    expected, found, gone = tomllib.loads(options.expected.read_text()), 0, 0
    print("| Script | Its bottleneck's check | Findings | In the optimized version |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, rule in expected.items():
            before = rules_in(options.originals / f"{name}.py", Path(folder))
            optimized = next(options.optimized.rglob(f"{name}_optimized.py"), None)
            after = rules_in(optimized, Path(folder)) if optimized else []
            found += all(rule in rules for rules in before)
            gone += bool(after) and not any(rule in rules for rules in after)
            cells = (dict.fromkeys(", ".join(sorted(x)) or "none" for x in both) for both in (before, after))
            print(f"| {name} | {rule} |", " | ".join("; disguised: ".join(x) or "missing" for x in cells), "|")
    print(f"\nOf {len(expected)} bottlenecks, {found} are found, and {gone} are not found in the optimized version.")


def sample(options):
    started = time.perf_counter()
    command = [sys.executable, "-m", "tc_optimize", "review", "--json", *options.folders]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    seconds, findings = time.perf_counter() - started, result["findings"]
    print(f"{result['files']} files in {seconds:.1f} s: {len(findings)} findings, {len(result['problems'])} problems")
    drawn = random.Random(options.seed).sample(findings, min(SAMPLE, len(findings)))
    for x in sorted(drawn, key=findings.index):
        print(f"{x['path']}:{x['line']} [{x['rule']}] {x['why']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    first, second = commands.add_parser("bottlenecks"), commands.add_parser("sample")
    first.add_argument("originals", type=Path)
    first.add_argument("optimized", type=Path)
    first.add_argument("--expected", type=Path, default=Path(__file__).with_name("review_bottlenecks.toml"))
    first.set_defaults(run=bottlenecks)
    second.add_argument("folders", nargs="+")
    second.add_argument("--seed", type=int, default=0)
    second.set_defaults(run=sample)
    arguments = parser.parse_args()
    arguments.run(arguments)
