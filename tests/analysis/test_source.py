import ast
from pathlib import Path

import pytest

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.analysis.program import Program, walk
from tc_optimize.rewriters.declined import Declined
from tc_optimize.rewriters.editing.patch import Patch
from tc_optimize.rewriters.source_text import original_line

BEFORE = "import tensorcircuit as tc\n\ndef f():\n    return 'é', g(1)\n"
AFTER = "import tensorcircuit as tc\nimport jax\n\ndef f():\n    if x:\n        y()\n    return 'é', jax.h(1)\n"
SAVED = {
    "plain": str.encode,
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "latin-1": lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


def patch_for(content):
    program = Program(Candidate(Path("run.py"), content))
    (call,) = walk(program.tree, ast.Call)
    return Patch(program, call), call


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_an_edit_keeps_the_way_that_the_file_was_saved(saved):
    patch, call = patch_for(saved(BEFORE))
    patch.replace(call.func, f"{patch.module('jax')}.h")
    patch.insert_before(patch.program.statement_of(call), patch.function("if x:", "y()"))
    assert patch.source.edited(patch.edits) == saved(AFTER)


def test_new_names_avoid_the_users():
    patch, _ = patch_for(b"import numpy\njnp = state = 1\nf()\n")
    assert (patch.module("numpy"), patch.module("jax.numpy"), patch.fresh("state")) == ("numpy", "jnp_2", "state_2")


def test_statements_that_share_a_line_are_declined():
    patch, call = patch_for(b"x = 1; f()\n")
    with pytest.raises(Declined):
        patch.insert_before(patch.program.statement_of(call), "pass")


def test_lines_map_back_to_the_original():
    assert original_line(BEFORE.encode(), AFTER.encode(), 4) == 3
