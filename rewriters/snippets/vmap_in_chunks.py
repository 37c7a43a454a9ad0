from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np


def vmap_in_chunks(mapped: Any, batched: Sequence[int], size: int, argnums: Any = None) -> Callable[..., Any]:
    """Run a vmap, or with `argnums` a vvag, on at most `size` members of its batch at a time. It acts under jit."""

    def call(*args: Any, **kwargs: Any) -> Any:
        columns = {at: x for at, x in enumerate(args) if at in batched}
        lengths = {np.shape(x)[:1] for x in jax.tree.leaves(columns)}
        total = sum(min(lengths, default=()))
        is_compiling = isinstance(jax.device_put(np.float32(0)), jax.core.Tracer)
        if kwargs or len(lengths) != 1 or total < 2 * size or not is_compiling:
            return mapped(*args, **kwargs)

        def one_chunk(chunk: Any) -> Any:
            return mapped(*(chunk.get(at, x) for at, x in enumerate(args)))

        # A size that divides the batch leaves no rest, which would be compiled by itself.
        each = next((x for x in range(size, size // 2, -1) if total % x == 0), size)
        whole = total - total % each
        chunks = jax.tree.map(lambda x: x[:whole].reshape(whole // each, each, *x.shape[1:]), columns)
        parts = [jax.lax.map(jax.checkpoint(one_chunk, prevent_cse=False), chunks)]
        if whole < total:
            parts.append(jax.tree.map(lambda x: x[None], one_chunk(jax.tree.map(lambda x: x[whole:], columns))))

        def joined(trees: Any, at: Any = None) -> Any:
            if at is not None and at not in batched:  # the gradient for an argument that all members share
                return jax.tree.map(lambda *own: sum(x.sum(0) for x in own), *trees)
            return jax.tree.map(lambda *own: jax.numpy.concatenate([jax.lax.collapse(x, 0, 2) for x in own]), *trees)

        if argnums is None:
            return joined(parts)
        values, gradients = zip(*parts, strict=True)
        if isinstance(argnums, int):
            return joined(values), joined(gradients, argnums)
        return joined(values), tuple(map(joined, zip(*gradients, strict=True), argnums))

    return call
