"""Runs a circuit function compiled on JAX, while the script around it keeps its own back end."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tensorcircuit as tc

from ..library_versions import on_backend
from .tracing import NOT_TRACEABLE, has_tracers

_BACKENDS = {"tensorflow": "tensorflow", "torch": "pytorch"}


def _owner(value: Any) -> Any:
    """Return the back end of a tensor of TensorFlow or PyTorch."""
    packages = (base.__module__.partition(".")[0] for base in type(value).__mro__)
    name = next((_BACKENDS[package] for package in packages if package in _BACKENDS), None)
    return tc.get_backend(name) if name and hasattr(value, "shape") else None


def _readable(value: Any) -> Any:
    value = owner.numpy(value) if (owner := _owner(value)) else value
    return tc.get_backend("jax").coo_sparse_matrix_from_numpy(value.tocoo()) if hasattr(value, "tocoo") else value


def _is_static(leaf: Any) -> bool:
    is_data = isinstance(leaf, float | complex) or hasattr(leaf, "shape")
    return not is_data or isinstance(leaf, np.integer | np.bool_ | str)


def _for_script(array: Any, items: bool) -> Any:
    value = np.array(array)
    if items and not value.ndim:
        return value.item()
    return value[()] if tc.backend.name == "numpy" else tc.backend.convert_to_tensor(value)


def on_jax(function: Any = None, items: bool = False, transformed: bool = False) -> Any:
    """Compile a function with JAX. It takes and returns the script's tensors; with `items`, scalars are Python's.

    Arrays and floats are traced. Each new value of any other argument is compiled anew. If JAX cannot trace a call,
    the function runs without jit: on the script's back end or, if it is `transformed` by JAX, on JAX.
    """
    if function is None:
        return functools.partial(on_jax, items=items)

    @functools.partial(jax.jit, static_argnums=(0, 1))
    @on_backend("jax")
    def compiled(structure: Any, static: tuple[Any, ...], traced: list[Any]) -> Any:
        args, kwargs = structure.unflatten(x if y is None else y for x, y in zip(static, traced, strict=True))
        return function(*args, **kwargs)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = jax.tree.flatten((args, kwargs))
        static = tuple(leaf if _is_static(leaf) else None for leaf in leaves)
        traced = [None if _is_static(leaf) else _readable(leaf) for leaf in leaves]
        try:
            result = compiled(structure, static, traced)
        except NOT_TRACEABLE:
            if not transformed:
                return function(*args, **kwargs)
            result = compiled.__wrapped__(structure, static, traced)
        if tc.backend.name == "jax" or has_tracers(result):
            return result
        return jax.tree.map(lambda array: _for_script(array, items), result)

    return call


def constant(tensors: Any) -> Any:
    """Return tensors that the script made on its own back end, in a form that JAX reads."""
    return jax.tree.map(_readable, tensors) if tc.backend.name == "jax" else tensors


def as_float(value: Any) -> Any:
    return jnp.real(value).astype(float).reshape(()) if has_tracers(value) else float(value)


def traceable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that calls NumPy's, or JAX's of the same name where an argument is traced."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if not has_tracers((args, kwargs)):
            return function(*args, **kwargs)
        if function not in (np.stack, np.concatenate):  # the others take no lists in JAX
            args = tuple(jnp.asarray(x) if isinstance(x, list) else x for x in args)
        library = jnp.linalg if function is np.linalg.norm else jnp
        return getattr(library, function.__name__)(*args, **kwargs)

    return call
