"""Every rule."""

from collections.abc import Sequence

from ..probes.errors import UsageError
from . import compile_once, compiler, jit, pauli_sum, scan_layers, step_jit, vmap
from .rule import Rule

RULES = (compiler.RULE, pauli_sum.RULE, jit.RULE, step_jit.RULE, compile_once.RULE, scan_layers.RULE, vmap.RULE)


def chosen_rules(only: Sequence[str], skip: Sequence[str]) -> list[Rule]:
    names = [rule.name for rule in RULES]
    for name in (*only, *skip):
        if name not in names:
            raise UsageError(f"There is no rule {name!r}. Choose from {', '.join(names)}.")
    return [rule for rule in RULES if rule.name in (only or names) and rule.name not in skip]
