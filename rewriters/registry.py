"""Lists the rules: every module under `rules/` that defines a `RULE`."""

import importlib
import pkgutil
from collections.abc import Sequence

from ..probes.errors import UsageError
from . import rules
from .rule import Rule

_NAMES = [found.name for found in pkgutil.walk_packages(rules.__path__, f"{rules.__name__}.")]
_MODULES = [importlib.import_module(name) for name in sorted(_NAMES, key=lambda name: name.rpartition(".")[2])]
RULES: tuple[Rule, ...] = tuple(module.RULE for module in _MODULES if hasattr(module, "RULE"))


def chosen_rules(only: Sequence[str], skip: Sequence[str]) -> list[Rule]:
    names = [rule.name for rule in RULES]
    for name in (*only, *skip):
        if name not in names:
            raise UsageError(f"There is no rule {name!r}. Choose from {', '.join(names)}.")
    return [rule for rule in RULES if rule.name in (only or names) and rule.name not in skip]
