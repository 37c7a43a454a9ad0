"""Replaces a jit by a helper that wraps one."""

import ast

from ..analysis.jit_sites import uses_of
from ..declined import Declined
from ..profile_view import Evidence
from .patch import Patch


def replace_jit(patch: Patch, evidence: Evidence, jit: ast.expr, snippet: str, option: str) -> None:
    """Replace a jit by a snippet that takes `static_argnums`, and whose result can only be called."""
    program, keywords = evidence.program, getattr(jit, "keywords", [])
    if getattr(jit, "args", [])[1:] or any(x.arg != "static_argnums" for x in keywords):
        raise Declined("the jit has options other than static_argnums")
    for use in uses_of(jit, evidence.dataflow):
        parent = program.parents[use]
        is_special = isinstance(parent, ast.Attribute) or (
            keywords and getattr(parent, "keywords", None) and getattr(parent, "func", None) is use
        )
        if is_special:
            raise Declined(f"line {use.lineno} does more than call the jitted function by position")
    helper, options = patch.inline(snippet), ", ".join([option, *map(patch.source.code, keywords)])
    if isinstance(program.parents[jit], ast.FunctionDef):
        patch.replace(jit, f"{patch.module('functools')}.partial({helper}, {options})")
    else:
        patch.replace(jit, f"{helper}({patch.source.code(getattr(jit, 'args', [])[0])}, {options})")
