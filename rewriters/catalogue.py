"""Every rule: each file beside this one that defines a `RULE`."""

import importlib
import pkgutil
from collections.abc import Sequence
from pathlib import Path

from ..probes.errors import UsageError
from .rule import Rule

_FILES = [found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)]) if found.name != "catalogue"]
_MODULES = [importlib.import_module(f".{name}", __package__) for name in _FILES]
RULES: tuple[Rule, ...] = tuple(module.RULE for module in _MODULES if hasattr(module, "RULE"))


def chosen_rules(only: Sequence[str], skip: Sequence[str]) -> list[Rule]:
    names = [rule.name for rule in RULES]
    for name in (*only, *skip):
        if name not in names:
            raise UsageError(f"There is no rule {name!r}. Choose from {', '.join(names)}.")
    return [rule for rule in RULES if rule.name in (only or names) and rule.name not in skip]
