from . import running, staging, traps
from .marked import CASES, PRELUDE

__all__ = ["CASES", "PRELUDE", "running", "staging", "traps"]
