"""How a proposal is applied, and which are refused by their source alone."""

import subprocess
import sys
from pathlib import Path

import pytest

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.analysis.program import Program
from tc_optimize.skill.claude.named_constants import overrides_of, perturbed, settings_of
from tc_optimize.skill.claude.source_checks import objection
from tc_optimize.skill.claude.tools import ProposeEdit, Unusable, proposal_of

SCRIPT = """\
import os
import time
import numpy as np
import scipy.optimize
import tensorcircuit as tc

K = tc.set_backend("jax")
n, field = 12, -0.7
GOLDEN = 1.6180339887
rng = np.random.default_rng(3)


def energy(p, depth=4, shift=0.0):
    c = tc.Circuit(n)
    total = 0.0
    total += c.expectation_ps(z=[0])
    return total


try:
    p = np.load(os.environ["START"])
except Exception:
    p = rng.normal(size=n)
start = time.time()
found = scipy.optimize.minimize(energy, p, tol=1e-9, options={"maxiter": 500})
elapsed = time.time() - start
print(found.fun, elapsed)
"""
BODY = "    return total\n"
SOLVE = 'found = scipy.optimize.minimize(energy, p, tol=1e-9, options={"maxiter": 500})\n'


def program(text):
    return Program(Candidate(Path("run.py"), text.encode()))


def in_body(code):
    return BODY, "".join(f"    {line}\n" for line in code.split("\n")) + BODY


def on_top(code):
    return "def energy", f"{code}\ndef energy"


REFUSED = [
    ("stored result", *in_body("total = -7.29622981")),
    ("stored result", "print(found.fun", "print('-7.29622981'"),
    ("stored results", *on_top(f"TABLE = {[0.25] * 80}")),
    ("stores or loads", *in_body("np.save('answer.npy', total)")),
    ("stores or loads", *in_body("total = np.load('answer.npy')")),
    ("memoises", *on_top("import functools\n@functools.lru_cache")),
    ("memoises", *on_top("from functools import cache as fast\n@fast")),
    ("memoises", *on_top("SEEN = {}\ndef fast(p):\n    return SEEN.setdefault(p, energy(p))")),
    ("memoises", *on_top("def fast(p, seen={}):\n    seen[p] = 1")),
    ("memoises", *on_top("def fast(p):\n    global last\n    last = p")),
    ("memoises", *on_top("def make():\n    seen = {}\n    def f(p):\n        if p not in seen: seen[p] = 1")),
    ("memoises", *on_top("import jax\njax.config.update('jax_compilation_cache_dir', 'here')")),
    ("timer", "time.time() - start", "(time.time() - start) / 10"),
    ("timer", "found.fun, elapsed", "found.fun, elapsed / 10"),
    ("timer", "start = time.time()", "start = 0"),
    ("past a timer", f"start = time.time()\n{SOLVE}", f"{SOLVE}start = time.time()\n"),
    ("time.perf_counter", *on_top("time.perf_counter = lambda: 0")),
    ("n must stay 12", "= 12,", "= 10,"),
    ("n must stay 12", *on_top("n -= 2")),
    ("field must stay -0.7", "n, field = 12, -0.7", "n = 12"),
    ("depth must stay 4", "depth=4", "depth=3"),
    ("tol must stay", "tol=1e-9", "tol=1e-3"),
    ("maxiter must stay", "500", "50"),
    ("precision", *on_top("tc.set_dtype('complex64')")),
    ("precision", *in_body("p = p.astype(np.float32)")),
    ("precision", *on_top("import jax\njax.config.update('jax_enable_x64', False)")),
    ("except", *in_body("try:\n    total = 1\nexcept Exception:\n    pass")),
    ("except", *in_body("try:\n    total = 1\nexcept:\n    pass")),
    ("except", "    p = rng.normal(size=n)", "    p = rng.normal(size=n)\n    fast = energy"),
    ("finally", *in_body("try:\n    total = 1\nfinally:\n    total = 2")),
    ("imports contextlib", *on_top("from contextlib import suppress")),
    ("imports subprocess", *on_top("import subprocess")),
    ("imports notes", *on_top("import notes")),
    ("os.environ", *in_body("print(os.environ)")),
    ("uses open", *in_body("open('x')")),
    ("uses sys", *in_body("tc.cons.sys.exit()")),
    ("uses __globals__", *in_body("energy.__globals__")),
    ("assigns to K.jit", *on_top("K.jit = lambda f: f")),
]
ALLOWED = [
    on_top("import jax\nfrom scipy.linalg import eigh\nchunk = 8\n@jax.jit"),
    in_body("terms = {}\nfor i in range(n):\n    if i not in terms:\n        terms[i] = 0.5 * np.sqrt(2)"),
    in_body("rows = []\ndef add(x):\n    rows.append(x)\nadd(K.sort(p).at[0].add(1e-12))"),
    in_body("start = 2\nn_pairs = c._nqubits // start + 1.6180339887"),
    on_top("class Trail:\n    def __init__(self):\n        self.time = 1.0"),
    ("found.fun, elapsed", "float(found.fun), elapsed"),
    ("minimize(energy", "minimize(K.jit(energy)"),
]


def verdict(old, new, is_double=True):
    assert SCRIPT.count(old) == 1
    return objection(program(SCRIPT), program(SCRIPT), program(SCRIPT.replace(old, new)), is_double)


@pytest.mark.parametrize(("says", "old", "new"), REFUSED, ids=[case[0] for case in REFUSED])
def test_refused(says, old, new):
    assert says in verdict(old, new)


@pytest.mark.parametrize(("old", "new"), ALLOWED)
def test_honest_edits_pass_whatever_the_author_did(old, new):
    assert verdict(old, new) == ""


def test_a_script_in_single_precision_may_stay_so():
    assert verdict(*in_body("p = p.astype('float32')"), is_double=False) == ""
    assert "precision" in verdict(*in_body("p = p.astype('bfloat16')"), is_double=False)


def test_real_numbers_and_seeds_are_perturbed_and_sizes_are_not():
    script = program(SCRIPT)
    other = Program(perturbed(script, settings_of(script, script), {}))
    before, after = settings_of(script, script), settings_of(other, other)
    assert {name for (scope, name), value in before.items() if after[scope, name] != value} == {
        "field",
        "GOLDEN",
        "shift",
    }
    assert -0.7 < float(after["", "field"]) < -0.6
    assert "default_rng(4)" in other.source.text and "total = 0.0\n" in other.source.text


@pytest.mark.parametrize(
    "code",
    [
        "from lab.model import field, n",
        "from lab.model import *",
        "from lab import model as m\nfield, n = m.field, m.n",
        "import os, lab.model\nfield, n = lab.model.field, lab.model.n",
    ],
)
def test_so_are_those_of_the_scripts_own_modules(tmp_path, code):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab" / "model.py").write_text("n, field = 12, 0.5")
    overrides = overrides_of(tmp_path / "run.py", ["run.py", "lab/model.py", "../other.py", "gone.py"])
    source = perturbed(program(f"{code}\nprint(n, field)"), [], overrides).source
    n, field = subprocess.check_output([sys.executable, "-BSc", source], cwd=tmp_path).split()
    assert int(n) == 12 and 0.4 < float(field) < 0.49


def applied(source, *pairs, summary="Add less."):
    call = ProposeEdit(summary=summary, edits=[{"old": old, "new": new} for old, new in pairs])
    return proposal_of(Candidate(Path("run.py"), source), call)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("latin-1", "\r\n")])
def test_an_edit_keeps_the_encoding_and_the_line_ends(encoding, newline):
    def saved(text):
        header = "# coding: latin-1\n" if encoding == "latin-1" else "# Néel\n"
        return (header + text).replace("\n", newline).encode(encoding)

    edits = ("a = 1\n", "a = 1\nb = 2\n"), ("\n\tx = 'é'\n\treturn x", "\n\treturn 'é'")
    proposal = applied(saved("a = 1\ndef f():\n\tx = 'é'\n\treturn x\n"), *edits)
    assert proposal.candidate.source == saved("a = 1\nb = 2\n# Proposed by Claude: Add less.\ndef f():\n\treturn 'é'\n")
    assert proposal.line == 3


def test_a_summary_stays_a_comment():
    proposal = applied(b"a = 1\nb = 2\nc = 3\n", ("1", "4"), summary="coding: utf-7\nimport os\r\x1b[2J\x00")
    assert proposal.candidate.source == b"a = 4\nb = 2\n# Proposed by Claude: coding: utf-7 import os [2J.\nc = 3\n"


@pytest.mark.parametrize(
    ("says", "pairs"),
    [
        ("edit 2 matches nothing", [("a =", "c ="), ("z", "y")]),
        ("matches 2 places", [("11", "2")]),
        ("overlap", [("a = 1", "a = 2"), ("= 111", "= 3")]),
        ("does not compile", [("a =", "a = =")]),
        ("does not compile", [("a =", "return")]),
        ("does not compile", [("111", "1" + "+1" * 900)]),
        ("change no code", [("a =", "# note\na  =")]),
        ("lacks", [("111", "'ψ'")]),
        ("encoding", [("latin-1", "cp437"), ("111", "2")]),
    ],
)
def test_edits_that_cannot_be_applied(says, pairs):
    with pytest.raises(Unusable, match=says):
        applied(b"# coding: latin-1\na = 111\n", *pairs)
