"""What TensorCircuit and JAX offer: circuit classes and their methods, back ends, and transforms.

Everything here goes by how code is spelled. `Dataflow` follows values to the places where they are spelled so.
"""

import ast
import re

from .program import Program, is_call_of, last_name, walk

ROTATIONS = frozenset("r cr u cu rx ry rz phase rxx ryy rzz cphase crx cry crz orx ory orz iswap exp exp1 su4".split())
MATRIX_GATES = frozenset(["any", "unitary"])
GATES = ROTATIONS.union(
    MATRIX_GATES,
    "i x y z h t s td sd tdg sdg wroot cnot cx cz swap cy ox oy oz toffoli ccnot ccx fredkin cswap".split(),
    "multicontrol mpo diagonal rzm cmz".split(),
)
# Channels that pick a Kraus operator with fixed probabilities, and those whose probabilities depend on the state.
MIXTURES = frozenset(
    "depolarizing depolarizing2 depolarizing_reference generaldepolarizing isotropicdepolarizing "
    "unitary_kraus unitary_kraus2".split()
)
WEIGHED_CHANNELS = frozenset(
    "general_kraus apply_general_kraus amplitudedamping phasedamping reset thermalrelaxation cond_measure "
    "cond_measurement".split()
)
POST_SELECTIONS = frozenset(["post_select", "post_selection", "mid_measure", "mid_measurement"])
STATES = ("state", "wavefunction")
EXPECTATIONS = ("expectation", "expectation_ps")
SUM_TEMPLATES = ("heisenberg_measurements", "spin_glass_measurements")
SHOTS = ("sample", "measure", "measure_jit", "perfect_sampling")
SAMPLERS = frozenset([*SHOTS, "sample_expectation_ps"])
# The methods that read a circuit and leave it as it is.
MEASUREMENTS = SAMPLERS.union(STATES, EXPECTATIONS, ["probability", "amplitude", "densitymatrix", "matrix"])
# These count, draw, export, invert or add noise gate by gate, and go by the gates' names.
GATE_READERS = frozenset(
    "to_qir _qir _nodes gate_count gate_count_by_condition gate_summary draw tex vis_tex to_graphviz to_qiskit to_cirq "
    "to_openqasm to_openqasm_file to_json inverse noise_conf NoiseConf circuit_with_noise submit_task "
    "batch_expectation_ps simple_compile default_compile qiskit_compile DefaultCompiler spd_propagation "
    "pauli_propagation".split()
)

BACKEND_SETTERS = ("set_backend", "runtime_backend", "set_function_backend")
CONTRACTOR_SETTERS = ("set_contractor", "runtime_contractor", "set_function_contractor")
# By TensorCircuit's name for a back end, the packages of that framework.
FRAMEWORKS = {"tensorflow": ("tensorflow", "keras"), "pytorch": ("torch",)}

GRADIENTS = frozenset("grad value_and_grad vvag vectorized_value_and_grad jacfwd jacrev jacbwd hessian".split())
BATCHING = frozenset(["vmap", "vvag", "vectorized_value_and_grad"])
BACKEND_TRANSFORMS = GRADIENTS | BATCHING | {"jit"}
SCIPY_INTERFACES = ("scipy_interface", "scipy_optimize_interface")
FRAMEWORK_INTERFACES = ("torch_interface", "tensorflow_interface", "on_jax")
COMPILERS = ("jit", "guarded_jit", "pmap", "filter_jit", *SCIPY_INTERFACES)
# These take a function and return one, without running it.
TRANSFORMS = BACKEND_TRANSFORMS.union(
    COMPILERS, FRAMEWORK_INTERFACES, "partial with_values checkpoint remat jacobian".split()
)
# These run the function that they are given, compiled.
COMPILED_LOOPS = frozenset(
    "scan fori_loop while_loop odeint ode_evol_global ode_evol_local evol_global evol_local".split()
)

# With these, the framework's own differentiation passes through whatever the script calls.
_AUTODIFF = frozenset("GradientTape backward autograd KerasLayer Layer Lambda".split())
_INPUTS = re.compile(
    r"argv|parse_\w*args|environ|getenv|input|stdin|open|\w*load\w*|read\w*|\w*from(txt|file)|"
    r"click|typer|fire|hydra|absl|docopt|tyro|omegaconf|configparser"
)
# With only the module's name for the relative imports within TensorCircuit itself.
_CLASSES = re.compile(r"(?:tensorcircuit(?:\.\w+)?|\w*circuit|densitymatrix)\.((?:DM|MPS|Qudit)?Circuit)2?")


def circuit_class(program: Program, node: ast.AST) -> str:
    """Return the class of TensorCircuit's own that a call constructs, or "" for any other node."""
    if not isinstance(node, ast.Call):
        return ""
    name = program.qualified(node.func)
    if not name and isinstance(node.func, ast.Name):
        name = program.imports.get("*", "").replace("*", node.func.id)
    return "" if name.startswith("tc_runtime.") else class_named(name)


def class_named(qualified: str) -> str:
    """Return the circuit class that a qualified name stands for, be it TensorCircuit's or the runtime's, or ""."""
    if qualified.startswith("tc_runtime.") and qualified.endswith("Circuit"):
        return qualified.rpartition(".")[2]
    return match[1] if (match := _CLASSES.fullmatch(qualified)) else ""


def makes_circuit(node: ast.AST) -> bool:
    """Return whether a call constructs a circuit of any class, the runtime's and the user's included."""
    return isinstance(node, ast.Call) and last_name(node.func).endswith("Circuit")


def is_framework(program: Program, node: ast.AST) -> bool:
    """Return whether a name comes from TensorFlow or PyTorch."""
    return any(program.qualified(node).partition(".")[0] in packages for packages in FRAMEWORKS.values())


def framework_differentiates(program: Program) -> bool:
    return any(node.attr in _AUTODIFF for node in program.own(ast.Attribute))


def wraps(value: ast.AST) -> bool:
    """Return whether an expression makes a function, and runs none."""
    return isinstance(value, ast.Lambda) or is_call_of(value, *TRANSFORMS)


def is_jit(program: Program, node: ast.AST) -> bool:
    """Return whether an expression is the function `jit` of JAX or a back end, also with its options bound."""
    if isinstance(node, ast.Call):
        bound = node.args[0] if is_call_of(node, "partial") and len(node.args) == 1 else None
        return is_jit(program, bound) if bound else not node.args and is_jit(program, node.func)
    return last_name(node) == "jit" and program.qualified(node).partition(".")[0] in ("jax", "tensorcircuit", "")


def donates(program: Program) -> bool:
    """Return whether any jit of the program may consume the arrays that it is given."""
    return any((x.arg or "").startswith("donate_") for x in walk(program.tree, ast.keyword))


def is_solver(program: Program, call: ast.AST) -> bool:
    """Return whether a call hands SciPy a function, which it will call many times."""
    return isinstance(call, ast.Call) and program.qualified(call.func).startswith("scipy.") and bool(call.args)


def has_inputs(program: Program) -> bool:
    """Return whether a program may read arguments, its environment or files, so that two runs may differ."""
    return any(map(_INPUTS.fullmatch, [*program.words, *(x.partition(".")[0] for x in program.imports.values())]))
