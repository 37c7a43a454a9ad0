"""Makes honest mistakes in right candidates, labels each by plain Python, and counts what the verifier accepts.

It can be stopped at any time: every result goes to --state, and a later run goes on from there.
"""

import argparse
import ast
import copy
import itertools
import json
import random
import re
import sys
import tempfile
import time
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from tc_optimize.probes.profiling.profile import observe
from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.probes.running.runner import Runner
from tc_optimize.probes.verification.verifier import Verifier

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.forked_trials import forked_trials, run_script

SCRIPTS = Path(__file__).with_name("mutation_scripts")
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")
# In plain Python: one seed for every run, and an end to a loop that a mistake has made endless.
PRELUDE = "import signal, time; signal.alarm(20); time.time = lambda: 1.7e9\n"
# For each script and kind of mistake, so that a kind without effect on a script does not use up the time.
MOST_TRIES = 12
MATRICES = ("costs", "table", "data", "H")

Mistake = Callable[[ast.AST], list[str]]  # the wrong spellings of a node


def sign(node: ast.AST) -> list[str]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        return [ast.unparse(ast.BinOp(node.left, ast.Sub() if isinstance(node.op, ast.Add) else ast.Add(), node.right))]
    return [ast.unparse(node.operand)] if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) else []


def index(node: ast.AST) -> list[str]:
    if not isinstance(node, ast.Subscript) or isinstance(node.slice, ast.Slice):
        return []
    parts = [ast.unparse(part) for part in getattr(node.slice, "elts", [node.slice])]
    others = ([*parts[:at], f"{parts[at]} - 1", *parts[at + 1 :]] for at in range(len(parts)))
    return [f"{ast.unparse(node.value)}[{', '.join(other)}]" for other in others]


def dropped_term(node: ast.AST) -> list[str]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult):
        return [ast.unparse(node.left), ast.unparse(node.right)]
    return ["None"] if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("c.r") else []


def transposed(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        return [f"{node.id}.T"] if node.id in MATRICES else []
    if not isinstance(node, ast.Call) or len(node.args) < 2:
        return []
    return [ast.unparse(ast.Call(node.func, [node.args[1], node.args[0], *node.args[2:]], node.keywords))]


def frozen_variable(node: ast.AST) -> list[str]:
    """An argument keeps the value that it had at the first call, as a constant under jit does."""
    if isinstance(node, ast.Name | ast.Subscript) and isinstance(node.ctx, ast.Load):
        return [f"globals().setdefault('frozen', {ast.unparse(node)})"]
    return []


def off_by_one(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "range":
        end = ast.unparse(node.args[-1])
        return [f"range({end} - 1)", f"range(1, {end})"]
    return [f"{node.value + 1}"] if isinstance(node, ast.Constant) and type(node.value) is int else []


MISTAKES: list[Mistake] = [sign, index, dropped_term, transposed, frozen_variable, off_by_one]


def mutants(sources: list[str], mistake: Mistake, seed: str) -> Iterator[str]:
    """Yield the sources with one such mistake, in random order."""
    places = [
        (tree, at, wrong)
        for tree in map(ast.parse, sources)
        for at, node in enumerate(ast.walk(tree))
        for wrong in mistake(node)
    ]
    random.Random(seed).shuffle(places)
    if mistake is frozen_variable:  # most names never change; parameters and loop variables do
        places.sort(key=lambda place: not any(f", {name}" in place[2] for name in _changing(place[0])))
    for tree, at, wrong in places:
        tree = copy.deepcopy(tree)
        node = next(itertools.islice(ast.walk(tree), at, None))
        node.__class__, node.id = ast.Name, f"({wrong})"  # unparsing then writes the text as it is
        yield ast.unparse(ast.parse(ast.unparse(tree)))


def _changing(tree: ast.AST) -> list[str]:
    parameters = [node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)]
    loops = [node.target for node in ast.walk(tree) if isinstance(node, ast.For | ast.comprehension)]
    return [f"{name})" for name in parameters + list(map(ast.unparse, loops))] + ["settings["]


def plain_results(source: str) -> tuple[str, np.ndarray] | None:
    """Run a script in double precision without the harness. Return its words and numbers, or None if it fails."""
    with tempfile.TemporaryDirectory() as name:
        script = Path(name, "run.py")
        script.write_text(PRELUDE + source.replace("complex64", "complex128"))
        if run_script(script):
            return None
        text = "".join(path.read_text() for path in [Path(name, "stdout"), *Path(name).glob("*.txt")])
        text = re.sub(r"(?m)^\[.*?\]", "", text)  # the time stamps
        arrays = [np.load(path) for path in Path(name).glob("*.npy")]
        arrays += [array for path in Path(name).glob("*.npz") for array in np.load(path).values()]
        pictures = "".join(path.read_bytes().hex() for path in Path(name).glob("*.png"))
    return NUMBER.sub("#", text) + pictures, np.concatenate(
        [np.array(NUMBER.findall(text), float), *map(np.ravel, arrays)]
    )


def label(expected: tuple[str, np.ndarray], source: str) -> str:
    if (found := plain_results(source)) is None:
        return "fails"
    is_alike = found[0] == expected[0] and found[1].shape == expected[1].shape
    return "same" if is_alike and np.allclose(found[1], expected[1], rtol=0, atol=1e-6) else "wrong"


def judge_script(
    name: str, rewrites: dict[str, list[list[str]]], done: dict[str, dict], options: argparse.Namespace
) -> Iterator[dict]:
    """Yield a new row for each candidate of one script that is not done yet."""
    path = SCRIPTS / f"{name}.py"
    right = {rewrite: _edited(path.read_text(), edits) for rewrite, edits in rewrites.items()}
    with forked_trials(), Runner.open([], 36000, allow_network=False) as runner:
        original, expected = Candidate.read(path), plain_results(path.read_text())
        verifier = Verifier(runner, original, observe(runner, original))

        def row(key: str, kind: str, source: str) -> dict:
            found = label(expected, source)
            result = {"key": key, "kind": kind, "label": found, "source": source}
            if found == "wrong" or kind == "right":
                verification, _ = verifier.verify(Candidate(original.script, source.encode()))
                result |= {"verdict": verification.verdict, "reason": verification.reason}
            return result

        for rewrite, source in right.items():
            if (key := f"{name} {rewrite}") not in done:
                yield row(key, "right", source)
        for mistake in MISTAKES:
            wrong, sources = 0, mutants(list(right.values()), mistake, f"{options.seed} {name}")
            for at, source in enumerate(itertools.islice(sources, MOST_TRIES)):
                if (key := f"{name} {mistake.__name__} {at}") not in done:
                    yield row(key, mistake.__name__, source)
                if (wrong := wrong + (done[key]["label"] == "wrong")) == options.each:
                    break
    yield {"key": name, "kind": "script", "label": "done"}


def _edited(source: str, edits: list[list[str]]) -> str:
    for old, new in edits:
        if old not in source:
            raise ValueError(f"{old!r} is not in the script")
        source = source.replace(old, new)
    return source


def report(rows: list[dict]) -> None:
    for kind in ["right", *(mistake.__name__ for mistake in MISTAKES)]:
        of_kind = [row for row in rows if row["kind"] == kind]
        labels, verdicts = (dict(Counter(row[key] for row in of_kind if key in row)) for key in ("label", "verdict"))
        print(f"{kind:16} in plain Python {labels}, verdicts {verdicts}")
    wrong = [row for row in rows if row["label"] == "wrong"]
    right = [row for row in rows if row["kind"] == "right" and row["label"] == "same"]
    accepted, refused = [x for x in wrong if x["verdict"] == "equal"], [x for x in right if x["verdict"] != "equal"]
    for row in accepted + refused:
        print(f"MISJUDGED {row['key']}: {row['verdict']} {row['reason']}")
    print(f"{len(accepted)} of {len(wrong)} wrong mutants accepted, {len(refused)} of {len(right)} right ones refused")


def main(options: argparse.Namespace) -> None:
    lines = options.state.read_text().splitlines() if options.state.exists() else []
    done, started = {row["key"]: row for row in map(json.loads, lines)}, time.monotonic()
    scripts = tomllib.loads((SCRIPTS / "rewrites.toml").read_text())
    for name in (name for name in scripts if name not in done):
        for row in judge_script(name, scripts[name], done, options):
            done[row["key"]] = row
            with options.state.open("a") as state:
                print(json.dumps(row), file=state)
            if time.monotonic() - started > options.seconds:
                print(f"Stopped at {row['key']}. Run it again to go on.")
                return
    report(list(done.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each", type=int, default=4, help="wrong mutants for each script and kind of mistake")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after about this long")
    parser.add_argument("--state", type=Path, default=Path("mutations.jsonl"), help="one file for each seed")
    main(parser.parse_args())
