"""Lists every check."""

from . import (
    dense_hamiltonians,
    jit_usage,
    long_traces,
    oversized_states,
    pauli_sums,
    repeated_work,
    silent_errors,
    stale_jit_state,
)

CHECKS = (
    *jit_usage.CHECKS,
    *long_traces.CHECKS,
    *pauli_sums.CHECKS,
    *repeated_work.CHECKS,
    *oversized_states.CHECKS,
    *dense_hamiltonians.CHECKS,
    *stale_jit_state.CHECKS,
    *silent_errors.CHECKS,
)
