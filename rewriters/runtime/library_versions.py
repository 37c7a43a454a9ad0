"""All that differs between the versions of JAX, NumPy and TensorCircuit on which the runtime has been tested.

They are imported on first use, since a script may set up its environment first, or do without JAX.
"""

import contextlib
import functools
import importlib.metadata
import inspect
import math
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

# The oldest version, and the first that is too new.
TESTED = {"jax": ("0.6.2", "0.13"), "tensorcircuit": ("1.4", "1.12")}
ON_ANY_VERSION = "TC_RUNTIME_ON_ANY_VERSION"


def release(version: str) -> tuple[int, ...]:
    """Return the numbers by which versions are ordered. A nightly build counts as its release."""
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def _version_of(name: str) -> str | None:
    """Look without importing, since a script may set up its environment first. A checkout has no metadata."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__version__", None)
    try:
        return importlib.metadata.version("tensorcircuit-ng" if name == "tensorcircuit" else name)
    except importlib.metadata.PackageNotFoundError:
        return None


@functools.cache
def is_in_range() -> bool:
    """Return whether the libraries are of tested versions. If not, say so once."""
    for name, (oldest, too_new) in TESTED.items():
        version = _version_of(name) or oldest
        if not (release(oldest) <= release(version) < release(too_new) or os.environ.get(ON_ANY_VERSION)):
            print(
                f"tc_runtime: TensorCircuit itself runs the circuits, which is slower, since {name} {version} is "
                f"untested. Install {name}>={oldest},<{too_new}, or set {ON_ANY_VERSION}=1 to try it all the same.",
                file=sys.stderr,
            )
            return False
    return True


@functools.cache
def _of_core(name: str) -> Any:
    """JAX 0.10 moved these from `jax.core` to `jax.extend.core`."""
    import jax.extend.core

    return getattr(jax.extend.core, name, None) or getattr(jax.core, name)


def trace_state() -> Any:
    """Return an object that compares equal only within one trace of JAX's."""
    return _of_core("get_opaque_trace_state")()


def jaxprs_in(params: dict[str, Any]) -> Iterator[Any]:
    return _of_core("jaxprs_in_params")(params)


def subjaxprs(jaxpr: Any) -> Iterator[Any]:
    return _of_core("subjaxprs")(jaxpr)


def bind(primitive: Any, operands: Sequence[Any], params: dict[str, Any]) -> Any:
    """Run one equation of a jaxpr. An older JAX passes its inner functions apart from the other parameters."""
    given = primitive.get_bind_params(params)
    functions, params = given if isinstance(given, tuple) else ((), given)
    return primitive.bind(*functions, *operands, **params)


def take_in_bounds(array: Any, index: Any) -> Any:
    """Index a JAX array without checks. Before 0.7, JAX always looks for negative indices."""
    place = array.at[index]
    options = {"wrap_negative_indices": False} if _takes(type(place).get, "wrap_negative_indices") else {}
    return place.get(mode="promise_in_bounds", **options)


def namespace_of(array: Any) -> Any:
    """Return `numpy` or `jax.numpy`. The arrays of NumPy 1 do not tell."""
    return array.__array_namespace__() if hasattr(array, "__array_namespace__") else sys.modules["numpy"]


def parity(integers: Any) -> Any:
    """Return 1 where an odd number of bits is set, and else 0. NumPy 1 cannot count bits."""
    xp = namespace_of(integers)
    if hasattr(xp, "bitwise_count"):
        return xp.bitwise_count(integers) & 1
    for shift in (32, 16, 8, 4, 2, 1):
        integers = integers ^ (integers >> shift)
    return (integers & 1).astype("uint8")


@functools.cache
def _takes(function: Callable[..., Any], parameter: str) -> bool:
    return parameter in inspect.signature(function).parameters


def solve_ode(field: Callable[..., Any], start: Any, times: Any, *args: Any, **options: Any) -> Any:
    """Integrate `field(y, t, *args)` with TensorCircuit's solver, which at first took only Hamiltonians."""
    from tensorcircuit import timeevol

    if _takes(timeevol.ode_evol_global, "mode"):
        return timeevol.ode_evol_global(field, start, times, None, *args, mode="raw", **options)
    return timeevol._solve_ode(field, start, times, args, options)


@contextlib.contextmanager
def on_backend(name: str) -> Iterator[None]:
    """An older `tc.runtime_backend` does not switch back after an exception."""
    import tensorcircuit as tc

    before = tc.backend.name
    tc.set_backend(name)
    try:
        yield
    finally:
        tc.set_backend(before)


def draws_batches_at_once() -> bool:
    """Before 1.9, `sample` splits its generator for each shot, and so draws other numbers."""
    return release(_version_of("tensorcircuit") or "0") >= (1, 9)


@functools.cache
def mps_normalizing_power() -> float:
    """Return the power of <psi|psi> by which `normalize=True` divides. TensorCircuit 1.4 takes its root."""
    import numpy as np
    import tensorcircuit as tc

    with on_backend("numpy"):
        tensors = [np.array([scale, 0], tc.dtypestr).reshape(1, 2, 1) for scale in (2, 1)]
        value = tc.MPSCircuit(2, tensors=tensors, center_position=0).expectation_ps(z=[0], normalize=True)
    return 1.0 if abs(value) < 1.5 else 0.5


def has_pauli_products() -> bool:
    from tensorcircuit import quantum

    return hasattr(quantum, "PauliStringSum2MVP")


def creation_order(node: Any) -> float:
    """An older TensorCircuit does not number its CopyNodes."""
    return getattr(node, "_stable_id_", math.inf)


def wrap_contractors(wrap: Callable[[Any], Any]) -> None:
    """Pass the contractor that is set through `wrap`, and each that the script sets later."""
    import tensorcircuit as tc

    def set_everywhere(contractor: Any) -> None:
        wrapped = wrap(contractor)
        for name, module in list(sys.modules.items()):
            if name.startswith("tensorcircuit"):
                vars(module)["contractor"] = wrapped

    set_everywhere(tc.cons.contractor)
    if hasattr(tc.cons, "_set_global_contractor"):
        tc.cons._set_global_contractor = set_everywhere
        return
    # Before 1.7, `set_contractor` assigns to the modules itself.
    set_contractor = tc.cons.set_contractor

    @functools.wraps(set_contractor)
    def set_and_wrap(*args: Any, **options: Any) -> Any:
        contractor = set_contractor(*args, **options)
        set_everywhere(tc.cons.contractor)
        return contractor

    tc.set_contractor = tc.cons.set_contractor = set_and_wrap
