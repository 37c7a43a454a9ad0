"""The code that scripts optimized by tc-optimize share. See README.md in this folder."""

import importlib
from typing import Any

from .library_versions import is_in_range

# Raise this in each release that changes this folder. A public name keeps its meaning in all later versions.
VERSION = 1

# The public names, by the module that defines them.
PUBLIC = {
    "circuit.gather_pass": ["gathered"],
    "circuit.pure_state": ["CompiledCircuit"],
    "circuit.density_matrix": ["CompiledDMCircuit"],
    "circuit.matrix_product_state": ["CompiledMPSCircuit"],
    "circuit.spectra": ["native_spectrum"],
    "circuit.sparse_expectation": ["adjoint_expectation"],
    "circuit.wrappers.light_cone": ["ConeCircuit"],
    "circuit.wrappers.prefix_cache": ["CarriedCircuit"],
    "elementwise.loops": ["for_all", "values_of"],
    "helpers.batches": ["host_copy", "host_view", "in_batches"],
    "helpers.control_flow": ["compiled_once"],
    "helpers.guarded_jit": ["guarded_jit", "with_values"],
    "helpers.memoize": ["built_once", "reusing"],
    "helpers.memoize_noise_branches": ["jit_by_branch"],
    "helpers.on_jax": ["as_float", "constant", "on_jax", "traceable"],
    "helpers.pair_functions": ["each_state_once"],
    "helpers.scans": ["in_chunks", "scan_iterations", "scan_layers", "scan_pairs", "scan_table"],
    "helpers.shared_programs": ["shared_programs"],
    "helpers.shots": ["shots_of"],
    "module_copies": ["use_copies"],
    "pauli_sums.coo": ["coo_expectation"],
    "pauli_sums.mpo": ["mpo_expectation"],
    "pauli_sums.mvp": ["mvp_expectation"],
    "pauli_sums.pauli_sum": ["pauli"],
    "sparse_matrices.expm": ["exponential"],
    "sparse_matrices.jaxpr_rewrite": ["matrix_free"],
    "sparse_matrices.matrix_sum": ["dense", "product", "sparse"],
    "sparse_matrices.ode": ["evol_global", "ode_evol_global", "odeint"],
    "trees.amplitudes": ["announce"],
    "trees.use_saved": ["use_saved_trees"],
}
_MODULES = {name: module for module, names in PUBLIC.items() for name in names}


def __getattr__(name: str) -> Any:
    # Loaded on first use, since a script may set up its environment before it imports JAX.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not is_in_range():
        from .stand_ins import STAND_INS

        if name in STAND_INS:
            return STAND_INS[name]
    return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)
