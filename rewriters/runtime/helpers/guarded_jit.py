"""A jit that runs the original function wherever the compiled one could give another result."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import tensorcircuit as tc

from .fingerprints import fingerprint, parts_of
from .integers import IntegerProgram, is_integer
from .tracing import NOT_TRACEABLE, backend_is_jax, signature_of

# Compiling takes about as long as this many calls without jit.
CALLS_PER_COMPILE = 20

Function = Callable[..., Any]


class _Guard:
    def __init__(self, function: Function, positions: Sequence[int], names: Sequence[str], reads: Function | None):
        self.function, self.positions, self.names, self.reads = function, tuple(positions), tuple(names), reads
        self.compile_anew()
        self.key: Any = None  # of what the function reads
        self.inputs: list[Any] = []  # the objects in the key, alive so that their ids stay theirs
        self.calls_with_key = CALLS_PER_COMPILE
        self.pause = 0  # calls that are left to the original
        self.setbacks = 0

    def compile_anew(self) -> None:
        # JAX keeps its traces by function, so a new trace needs a new function.
        fresh = functools.wraps(self.function)(functools.partial(self.function))
        self.jitted = jax.jit(fresh, static_argnums=self.positions or None, static_argnames=self.names or None)
        self.integers: dict[Any, IntegerProgram] = {}  # by signature

    def back_off(self) -> None:
        self.pause, self.setbacks = CALLS_PER_COMPILE << self.setbacks, self.setbacks + 1

    def is_current(self, reads: Any) -> bool:
        """Return whether there is a jit for these values. Values that keep changing get none."""
        if (key := fingerprint(reads)) is None:
            return False
        if key != self.key:
            has_paid = self.calls_with_key >= CALLS_PER_COMPILE
            if self.key is not None:
                self.compile_anew()
            self.key, self.inputs, self.calls_with_key = key, list(parts_of(reads, is_input=True)), 0
            self.pause = 0 if has_paid else CALLS_PER_COMPILE
        self.calls_with_key += 1
        return True

    def compiled(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call the jit, after checking its integers. Those that it returns are Python's, and so are checked again."""
        traced = (
            [x for at, x in enumerate(args) if at not in self.positions],
            {name: x for name, x in kwargs.items() if name not in self.names},
        )
        integers = {at: leaf for at, leaf in enumerate(jax.tree.leaves(traced)) if is_integer(leaf)}
        if not integers:
            return self.jitted(*args, **kwargs)
        static = [args[at] for at in self.positions if at < len(args)] + [kwargs.get(name) for name in self.names]
        if (signature := (signature_of(traced), *static)) not in self.integers:
            self.integers[signature] = IntegerProgram(self.jitted.trace(*args, **kwargs).jaxpr, list(integers))
        program = self.integers[signature]
        exact = program.run(list(integers.values()))
        leaves, structure = jax.tree.flatten(self.jitted(*args, **kwargs))
        for at in program.computed:
            leaves[at] = bool(exact[at]) if leaves[at].dtype == bool else exact[at]
        return structure.unflatten(leaves)

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any], original: Callable[[], Any]) -> Any:
        if not backend_is_jax() or (self.reads and not self.is_current(self.reads())):
            return original()
        if self.pause:
            self.pause -= 1
            return original()
        try:
            return self.compiled(args, kwargs)
        except NOT_TRACEABLE:
            self.back_off()
        return original()


def guarded_jit(
    function: Function,
    static_argnums: Sequence[int] = (),
    static_argnames: Sequence[str] = (),
    reads: Callable[[], Any] | None = None,
) -> Function:
    """Return `jax.jit(function)` for a function without side effects, with the function itself as the other branch.

    `reads` returns the mutable values that the function reads. When they change, it is compiled anew. The function
    itself runs if they keep changing or cannot be compared, if the back end is not JAX, if JAX cannot trace it,
    and if an integer argument would overflow or reach past an array.
    """
    guard = _Guard(function, static_argnums, static_argnames, reads)

    @functools.wraps(guard.jitted)
    def call(*args: Any, **kwargs: Any) -> Any:
        return guard.run(args, kwargs, lambda: function(*args, **kwargs))

    vars(call)["guard"] = guard
    return call


def with_values(compiled: Function, *values: Any) -> Function:
    """Bind the first arguments of a `guarded_jit`. The other branch is a jit that has these values built in."""
    guard: _Guard = vars(compiled)["guard"]
    static = [at - len(values) for at in guard.positions if at >= len(values)]

    @functools.cache
    def own_jit() -> Any:
        return tc.backend.jit(functools.partial(guard.function, *values), static_argnums=static or None)

    @functools.wraps(compiled)
    def call(*args: Any, **kwargs: Any) -> Any:
        return guard.run((*values, *args), kwargs, lambda: own_jit()(*args, **kwargs))

    return call
