"""The examples of the rules at a small size, and what their rules propose for them."""

import importlib.util
import re
from pathlib import Path

from tc_optimize.probes.project.candidate import Candidate
from tc_optimize.rewriters.analysis.program import Program
from tc_optimize.rewriters.profile_view import Evidence
from tc_optimize.rewriters.registry import RULES
from tc_optimize.rewriters.rule import Proposal

from support import forked_trials
from support.rule_harness import script

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").rglob("*.py"))
EXAMPLES = [path for path in EXAMPLES if not path.stem.endswith("_optimized") and "tc_runtime" not in path.parts]
# The rule of an example that is not named after one.
RULE_OF = {
    "backend_interface_torch": "backend_interface",
    "compilation_cache": "compiler",
    "deep_gradient": "compiler",
    "heisenberg_vqe": "compiler",
    "ising_vqe": "compiler",
    "too_wide": "saved_tree",
}
NEEDS = {"backend_interface_torch": "torch", "backend_tensorflow": "tensorflow"}
# The examples are large enough to show a gain. A proposal needs far less.
SMALLER = {
    "allow_state": "6, 120 -> 3, 2",
    "amplitude": "n = 23 -> n = 17; 0.4, 16 -> 0.4, 1",
    "backend": "n = 6 -> n = 3; / 2, 20 -> / 2, 5",
    "batch_shots": "8, 60 -> 3, 2",
    "build_once": "9, 0.8 -> 7, 0.8; / 2, 50 -> / 2, 10",
    "carry_state": "10, 0.1, 24 -> 3, 0.1, 6",
    "chunk_vmap": "11, 1024, 60 -> 6, 8192, 1",
    "cmz": "n = 10 -> n = 6; 3, 13, 3 -> 1, 2",
    "compilation_cache": "n = 10 -> n = 3; range(8) -> range(1)",
    "compile_once": "sites = 5 -> sites = 2; 2.0, 10 -> 2.0, 3",
    "compiler": "8, 4 -> 3, 1; range(50) -> range(2)",
    "compute_once": "12, 14 -> 3, 1; 1.2, 12 -> 1.2, 2",
    "constant_arguments": "N = 8 -> N = 3; range(400) -> range(8)",
    "contractor": "124, 6 -> 124, 1",
    "control_flow": "4, 400 -> 4, 3",
    "deep_gradient": "20, 40, 2 -> 3, 1, 2",
    "defer_transfers": "15, 700, 240 -> 3, 30, 20",
    "direct_overlap": "23, 0.02 -> 16, 0.02; 1.4, 12 -> 1.4, 1",
    "elementwise": "15, 60 -> 8, 1",
    "expm_once": "n = 8 -> n = 4; 121 -> 5",
    "fetch_once": "8, 2500 -> 3, 5",
    "full_state": "n = 22 -> n = 18; 1.2, 16 -> 1.2, 1",
    "gram_matrix": "14, 130 -> 2, 4",
    "heisenberg_vqe": "16, 8, 3000 -> 3, 2, 2",
    "ising_vqe": "6, 4, 1.2 -> 3, 1, 1.2; range(201) -> range(2)",
    "jit": "qubits = 4 -> qubits = 2; 400 -> 4",
    "jit_loses": "8, 14 -> 3, 1",
    "join_in_blocks": "2500 -> 1500",
    "light_cone": "20, 2 -> 16, 2; 1.2, 21 -> 1.2, 1",
    "matrix_free": "n = 11 -> n = 6; 5.0, 15.0 -> 0.5, 1.0",
    "matrix_free_scipy": "9, 4 -> 8, 2",
    "merge_gates": "5, 3 -> 3, 1; range(201) -> range(2)",
    "no_compile": "8, 6 -> 4, 2",
    "no_compile_calls": "10, 4 -> 4, 1; range(100) -> range(2)",
    "no_compile_script": "10, 5 -> 4, 1",
    "parameter_blocks": '5, 3 -> 3, 3; "maxiter": 15 -> "maxiter": 1',
    "pauli_sum": "sites = 12 -> sites = 3; 1500 -> 2",
    "pauli_sum_mpo": "44, 1.0 -> 4, 1.0",
    "post_select": "n = 10 -> n = 8; 3, 49, 3 -> 1, 2",
    "precision": "18, 150 -> 14, 1",
    "quick_paths": "max_repeats=256 -> max_repeats=2; range(2, 7) -> range(2, 3)",
    "qudits": "spins = 11 -> spins = 7; (0.1, 0.2, 0.3) -> (0.1,)",
    "saved_tree": "5, 6, 10 -> 4, 5, 6",
    "scan_layers": "5, 12 -> 2, 3",
    "scan_pairs": "16, 100 -> 5, 1",
    "scan_states": "8, 40 -> 4, 8; range(20) -> range(1)",
    "scan_steps": "120_000 -> 200",
    "share_programs": "6, 8, 150 -> 4, 2, 6",
    "shared_branches": "13, (3, 6, 9), 0.03, 5000 -> 4, (1, 2), 0.03, 40",
    "stable_arguments": "10, 0.05, 6 -> 2, 0.05, 1; range(40) -> range(4)",
    "step_jit": "range(2500) -> range(4)",
    "su4": "4, [(1, 2), (0, 1), (2, 3)] -> 4, [(1, 2)]; range(61) -> range(1)",
    "too_wide": "7, 7, 10 -> 4, 4, 4",
    "vmap": "4, 60_000 -> 2, 8",
    "xla_flags": "parts = 12 -> parts = 4",
}
QUICK_COMPILE = '__import__("jax").config.update("jax_disable_most_optimizations", True)\n'


def rule_of(name):
    name = RULE_OF.get(name, name)
    return max((rule for rule in RULES if name.startswith(rule.name)), key=lambda rule: len(rule.name))


def missing_library(example):
    needed = NEEDS.get(example.stem)
    return needed if needed and not importlib.util.find_spec(needed) else None


def first_proposal(example, folder):
    source = example.read_text()
    for old, new in re.findall(r"(.+?) -> (.+?)(?:; |$)", SMALLER.get(example.stem, "")):
        assert old in source
        source = source.replace(old, new)
    candidate = Candidate.read(script(folder, source if example.stem == "xla_flags" else QUICK_COMPILE + source))
    record, _ = forked_trials.observe(candidate)
    assert record.ending == "finished", record.message
    for facts in record.calls if example.stem == "captured_arrays" else []:
        facts.embeds_constants = True  # as JAX did before 0.12
    found = list(rule_of(example.stem).propose(Evidence(Program(candidate), record)))
    proposals = [x for x in found if isinstance(x, Proposal)]
    assert proposals, found
    return proposals[0]
