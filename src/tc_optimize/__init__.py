"""Makes TensorCircuit-NG scripts faster, and verifies that their results stay the same."""

import importlib
from typing import TYPE_CHECKING, Any

from .probes.errors import ScriptError, UsageError

if TYPE_CHECKING:
    from .skill.api import compare, optimize, profile
    from .skill.review.api import review

__all__ = ["ScriptError", "UsageError", "compare", "optimize", "profile", "review"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `tc-optimize --help` does not wait for NumPy and SciPy.
    if name in __all__:
        module = ".skill.review.api" if name == "review" else ".skill.api"
        return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
