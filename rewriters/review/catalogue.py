"""Every check."""

from . import frozen, matrices, repeats, sizes, staging, terms, traces, traps

CHECKS = (
    *staging.CHECKS,
    *traces.CHECKS,
    *terms.CHECKS,
    *repeats.CHECKS,
    *sizes.CHECKS,
    *matrices.CHECKS,
    *frozen.CHECKS,
    *traps.CHECKS,
)
