"""Lists every check."""

from . import (
    dense_hamiltonians,
    engines,
    jit_usage,
    long_traces,
    oversized_states,
    pauli_sums,
    repeated_work,
    silent_errors,
    small_steps,
    stale_jit_state,
)

CHECKS = (
    *jit_usage.CHECKS,
    *long_traces.CHECKS,
    *engines.CHECKS,
    *small_steps.CHECKS,
    *pauli_sums.CHECKS,
    *repeated_work.CHECKS,
    *oversized_states.CHECKS,
    *dense_hamiltonians.CHECKS,
    *stale_jit_state.CHECKS,
    *silent_errors.CHECKS,
)
