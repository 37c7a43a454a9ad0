"""Every check."""

from . import frozen, repeats, sizes, staging, traps

CHECKS = (*staging.CHECKS, *repeats.CHECKS, *sizes.CHECKS, *frozen.CHECKS, *traps.CHECKS)
