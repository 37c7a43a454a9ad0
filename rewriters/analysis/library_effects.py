"""The allow-list: what the functions and methods of libraries do beside computing their result.

Whatever is not listed is unknown, and so may draw random numbers, write output, and change its arguments.
"""

import builtins
import enum
import random
import re

import numpy as np

from .library_model import GATES, MEASUREMENTS, MIXTURES, POST_SELECTIONS, SAMPLERS, WEIGHED_CHANNELS


class Effect(enum.Enum):
    """What a call does. The value completes the sentence "line 5 ..."."""

    PURE = ""
    RANDOM = "draws random numbers"
    CLOCK = "reads the clock with {name}"
    OUTPUT = "calls {name}"  # or reads a file, or changes a setting; but it leaves its arguments alone
    UNKNOWN = "uses {name}, which is not known to be free of side effects"


# By qualified name; the first pattern that matches the start of a name decides.
_FUNCTIONS = {
    Effect.RANDOM: r"(numpy\.)?random\b|secrets\b|uuid\b|os\.urandom|scipy\.(stats\..*rvs|sparse\.rand)"
    r"|scipy\.optimize\.(differential_evolution|basinhopping|dual_annealing)"
    r"|tensorcircuit\..*(random_(?!split)|implicit_rand|measurement_(counts|results)|estimate_spectral_bounds)"
    r"|(tensorflow|keras|torch)\..*(rand|[dD]ropout|normal\b|bernoulli|multinomial|seed)",
    Effect.CLOCK: r"(time|datetime|timeit\.default_timer)\b",
    Effect.OUTPUT: r"(matplotlib|seaborn|logging|warnings|pprint|tqdm|pathlib|csv|os|sys|shutil|gc)\b"
    r"|(json|pickle|yaml|joblib)\.\w*(dump|load)|pandas\.(DataFrame|Series|read_\w+)$|scipy\.io\b"
    r"|(jax\.)?numpy\.(save|load|genfromtxt|fromfile|memmap|set|testing|lib\b)|scipy\.sparse\.(save|load)"
    r"|jax\.(debug|config|profiler|clear_|experimental\.io_callback)"
    r"|tensorcircuit\.(cons\.)?(set_|runtime_|about)|(tensorflow|torch)\.(print|save|load|summary|io)\b",
    Effect.PURE: r"(numpy|jax|optax|flax|equinox|diffrax|chex|opt_einsum|tensornetwork|tensorflow|keras|torch)\b"
    r"|(math|cmath|functools|itertools|operator|collections|copy|dataclasses|typing|types|enum|abc|fractions|re)\b"
    r"|scipy\.(linalg|sparse|special|fft|integrate|interpolate|optimize|constants|signal|spatial)\b"
    r"|tensorcircuit\.(gates|quditgates|quantum|channels|backend|get_backend|timeevol|experimental|interfaces|"
    r"circuit|densitymatrix|mpscircuit|matrixfunc|tnalg|pauliprop|simplify|\w*Circuit2?|Gate|Qu(Operator|Vector)|"
    r"\w+_to_tensor|expectation|aslinearoperator|(cons\.)?([ri]?dtypestr|npdtype|contractor|backend|split_rules)|"
    r"templates\.(ansatz|blocks|conversions|diagonal|graphs|hamiltonians|lattice|measurements))\b"
    r"|tc_runtime\b|(tensorcircuit|scipy)$",
}
_PATTERNS = {effect: re.compile(pattern) for effect, pattern in _FUNCTIONS.items()}
_PURE_BUILTINS = frozenset(
    "abs all any bin bool bytes callable chr classmethod complex dict divmod enumerate filter float format frozenset "
    "getattr hasattr hash hex int isinstance issubclass iter len list map max min next object ord pow property range "
    "repr reversed round set slice sorted staticmethod str sum super tuple type zip Ellipsis NotImplemented".split()
)
# Library functions that change their first argument. So may any function of NumPy's whose result is not used.
IN_PLACE = frozenset(
    "fill_diagonal copyto put put_along_axis putmask place at shuffle next setitem delitem iadd isub imul".split()
)
# With these, any variable may change.
REFLECTION = ("exec", "eval", "globals", "locals")

# Methods of containers and arrays that change the object itself, and do nothing else.
MUTATORS = frozenset(
    "append appendleft extend insert pop popleft popitem remove clear sort reverse add discard setdefault update fill "
    "put resize rotate setdiag eliminate_zeros".split()
)
# Methods of a circuit that draw from the back end's generator, unless they are handed their random numbers.
CHANNELS = MIXTURES | WEIGHED_CHANNELS
DRAWING_METHODS = CHANNELS | SAMPLERS | {"probability_sample", "measure_reference", "sample_detector"}
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_RANDOM_METHODS = {name for kind in _GENERATORS for name in dir(kind) if not name.startswith("_")}
_RANDOM_METHODS |= {"rvs", "implicit_randn", "implicit_randu", "implicit_randc", "set_random_state", "get_random_state"}
_OUTPUT_METHODS = frozenset(
    "write writelines writerow writerows writeheader write_text write_bytes read read_text readline readlines flush "
    "close open mkdir exists tofile dump to_csv to_json to_openqasm_file debug info warning error exception "
    "set_description set_postfix add_scalar savefig show draw plot scatter errorbar hist imshow semilogy semilogx "
    "loglog legend set_xlabel set_ylabel set_title".split()
)
_VALUE_TYPES = (str, bytes, int, float, complex, tuple, dict, frozenset, range, np.ndarray)
_PURE_METHODS = MUTATORS.union(
    GATES,
    MEASUREMENTS,
    POST_SELECTIONS,
    (name for kind in _VALUE_TYPES for name in dir(kind) if not name.startswith("_")),
    # JAX's arrays, sparse matrices and named tuples
    "block_until_ready divide getH multiply numpy set toarray tocoo tocsc tocsr todense _asdict _replace".split(),
    # circuits, operators, graphs, and the models and optimizers of JAX's libraries
    "adjoint eval eval_matrix expectation_before get_quoperator get_quvector inverse prepend projector quoperator "
    "quvector replace_inputs select_gate conditional_gate tensor_product partial_trace norm matvec adjacency degree "
    "edges get_edge_data has_edge neighbors nodes number_of_edges number_of_nodes init apply __init__".split(),
)


def effect_of_function(qualified: str) -> Effect:
    """Return the effect of using a name of a library, such as `numpy.linalg.norm`."""
    return next((effect for effect, pattern in _PATTERNS.items() if pattern.match(qualified)), Effect.UNKNOWN)


def effect_of_builtin(name: str) -> Effect:
    builtin = getattr(builtins, name, None)
    if name in _PURE_BUILTINS or (isinstance(builtin, type) and issubclass(builtin, BaseException)):
        return Effect.PURE
    return Effect.OUTPUT if name in ("print", "open", "input", "exit", "quit") else Effect.UNKNOWN


def effect_of_method(name: str, is_tensorcircuits: bool) -> Effect:
    """Return the effect of a method. All those of a circuit or a back end are known."""
    if name in DRAWING_METHODS or (name in _RANDOM_METHODS and (not is_tensorcircuits or "rand" in name)):
        return Effect.RANDOM
    if name in _OUTPUT_METHODS:
        return Effect.OUTPUT
    return Effect.PURE if is_tensorcircuits or name in _PURE_METHODS or name.lower() in GATES else Effect.UNKNOWN
