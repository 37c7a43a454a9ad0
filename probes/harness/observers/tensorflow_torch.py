"""Lets a trial observe TensorFlow and PyTorch: their traces, tensors, seeds and precision."""

import functools
import importlib
import io
import linecache
import sys
import tokenize
from collections.abc import Callable
from types import MethodType
from typing import Any

from .. import user_frames
from ..import_hooks import ImportWatcher
from ..protocol import WIDER_DTYPES, CircuitFacts, TrialPlan
from .phases import Phases

# Enough for a double-precision number to be read back exactly.
_ALL_DIGITS = 17


def framework_of(value: Any) -> str:
    """Return "tensorflow" or "pytorch" for a tensor of that framework, and an empty string otherwise."""
    kind: Any = type(value)
    return _framework_behind(kind)


@functools.lru_cache(maxsize=1024)
def _framework_behind(kind: type) -> str:
    packages = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
    return "tensorflow" if packages & {"tensorflow", "keras"} else "pytorch" if "torch" in packages else ""


def is_graph_function(value: object) -> bool:
    return hasattr(type(value), "get_concrete_function")


def is_interface(callee: object) -> bool:
    """Tell whether `torch_interface` or `tensorflow_interface` made this function."""
    owner = callee.__self__ if isinstance(callee, MethodType) else callee
    is_wrapper = owner is not callee or type(callee).__name__ == "Bind"  # of tf.custom_gradient
    return is_wrapper and str(getattr(owner, "__module__", "")).startswith("tensorcircuit.interfaces")


def builds_graph() -> bool:
    context = sys.modules.get("tensorflow.python.eager.context")
    return context is not None and not context.executing_eagerly()


def is_transforming() -> bool:
    """Whether `tf.function` or a transform of `torch.func` is running the script's code."""
    torch = sys.modules.get("torch._C._functorch")
    return builds_graph() or (torch is not None and torch.peek_interpreter_stack() is not None)


def is_symbolic(value: object) -> bool:
    """Tell whether a tensor is a placeholder in a trace, and so has no values."""
    if framework_of(value) == "pytorch" and hasattr(value, "detach"):
        return bool(sys.modules["torch._C._functorch"].is_functorch_wrapped_tensor(value))
    return type(value).__name__ == "SymbolicTensor"


def by_value(tensor: Any) -> Any:
    """Copy a tensor to NumPy, also if it is sparse, needs a gradient, or lies on a GPU."""
    import numpy as np

    if framework_of(tensor) == "pytorch":
        tensor = tensor.detach().to_dense().numpy(force=True)
    elif type(tensor).__name__ == "SparseTensor":
        sparse = sys.modules["tensorflow"].sparse
        tensor = sparse.to_dense(sparse.reorder(tensor))
    return np.array(tensor)


def own_errors() -> tuple[type[Exception], ...]:
    """Return the exceptions with which TensorFlow rejects an input."""
    return (sys.modules["tensorflow"].errors.OpError,) if "tensorflow" in sys.modules else ()


def _exact(value: Any) -> Any:
    """Convert Python's floats to an array, which TensorFlow does not round to single precision."""
    import numpy as np

    kinds = set(map(type, sys.modules["tensorflow"].nest.flatten(value)))
    return np.asarray(value) if float in kinds and kinds <= {int, float} else value


class Frameworks:
    def __init__(self, plan: TrialPlan, phases: Phases, facts: CircuitFacts) -> None:
        self.plan = plan
        self.phases = phases
        self.facts = facts

    def attach(self, imports: ImportWatcher) -> None:
        imports.after("tensorflow", self._watch_traces)
        imports.after("tensorflow", self._show_sources)
        if self.plan.observe:
            imports.after("tensorflow", self._observe_tensorflow)
            imports.after("torch", self._observe_torch)
        if self.plan.double:
            imports.after("tensorflow", self._widen_tensorflow)
            imports.after("keras", lambda keras: keras.backend.set_floatx("float64"))
            imports.after("torch", lambda torch: torch.set_default_dtype(torch.float64))

    def _watch_traces(self, _: Any) -> None:
        graphs: Any = importlib.import_module("tensorflow.python.framework.func_graph")
        trace = graphs.func_graph_from_py_func

        @functools.wraps(trace)
        def timed_trace(*args: Any, **kwargs: Any) -> Any:
            self.phases.enter("trace")
            try:
                return trace(*args, **kwargs)
            finally:
                self.phases.leave("trace")

        graphs.func_graph_from_py_func = timed_trace
        autograph: Any = importlib.import_module("tensorflow.python.autograph.core.config")
        autograph.CONVERSION_RULES = (autograph.DoNotConvert(user_frames.HARNESS), *autograph.CONVERSION_RULES)

    def _show_sources(self, _: Any) -> None:
        """Autograph compiles a function anew from its file, which holds the original and not this version."""
        read = linecache.updatecache

        def read_this_version(filename: str, module_globals: Any = None) -> list[str]:
            if filename not in user_frames.loaded:
                return read(filename, module_globals)
            with tokenize.open(self.plan.sources.get(filename, filename)) as file:
                text = file.read()
            for narrow, wide in WIDER_DTYPES.items() if self.plan.double else ():
                text = text.replace(narrow, wide)
            lines = io.StringIO(text.rstrip("\n") + "\n").readlines()
            linecache.cache[filename] = (len(text), None, lines, filename)
            return lines

        linecache.clearcache()
        linecache.updatecache = read_this_version

    def _observe_tensorflow(self, _: Any) -> None:
        self.facts.single_precision = True  # a Python float becomes float32, whatever dtype is set

    def _observe_torch(self, torch: Any) -> None:
        self.facts.single_precision = True
        torch.set_printoptions(precision=_ALL_DIGITS, threshold=100_000, linewidth=100_000, sci_mode=True)
        torch.set_printoptions = lambda *_, **__: None

    def _widen_tensorflow(self, tf: Any) -> None:
        """TensorFlow has no setting for its default dtype, so each function that assumes float32 is told otherwise."""

        def names_dtype(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
            return kwargs.get("dtype") is not None or any(isinstance(x, tf.DType | str | type) for x in args)

        def converting(function: Callable[..., Any], always: bool = False) -> Callable[..., Any]:
            @functools.wraps(function)
            def convert(*args: Any, **kwargs: Any) -> Any:
                if args and (always or not names_dtype(args, kwargs)):
                    args = (_exact(args[0]), *args[1:])
                return function(*args, **kwargs)

            return convert

        def creating(function: Callable[..., Any]) -> Callable[..., Any]:
            @functools.wraps(function)
            def create(*args: Any, **kwargs: Any) -> Any:
                return function(*args, **kwargs if names_dtype(args, kwargs) else kwargs | {"dtype": tf.float64})

            return create

        tf.constant, tf.convert_to_tensor = converting(tf.constant), converting(tf.convert_to_tensor)
        tf.cast = converting(tf.cast, always=True)
        for owner, names in ((tf, "zeros ones eye"), (tf.random, "normal uniform truncated_normal")):
            for name in names.split():
                setattr(owner, name, creating(getattr(owner, name)))
        make: Any = type(tf.Variable).__call__

        def make_variable(kind: Any, *args: Any, **kwargs: Any) -> Any:
            if kind is tf.Variable and "initial_value" in kwargs:
                args = (kwargs.pop("initial_value"),)
            return converting(functools.partial(make, kind))(*args, **kwargs)

        type(tf.Variable).__call__ = make_variable
