"""Times one tree in a child process of the script's Python, by contracting random tensors of the network's shape."""

import contextlib
import math
import statistics
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...contraction.network import Network, Tree

# Calls are repeated until there are this many, or until they have taken this long.
MOST_CALLS = 25
ENOUGH_SECONDS = 1.0


@dataclass(frozen=True)
class TreeBenchmark:
    network: Network
    tree: Tree | None  # None for TensorCircuit's own contractor
    dtype: str
    backend: str
    traced: bool
    gradient: bool


@dataclass(frozen=True)
class Speed:
    compile_seconds: float  # with tracing; for eager JAX, what the first call takes longer
    steady_seconds: float
    memory_bytes: int | None  # of the tensors alive at one time; eager JAX does not tell


def _random_tensors(network: Network, dtype: str) -> list[Any]:
    """Draw tensors so scaled that no intermediate overflows or becomes subnormal, which would change the time."""
    generator, holders = np.random.default_rng(0), Counter(index for term in network.inputs for index in term)
    return [
        np.asarray(
            np.exp(2j * np.pi * generator.random([network.sizes[index] for index in term]))
            * math.prod(network.sizes[index] ** (-0.5 / holders[index]) for index in term),
            np.result_type(dtype, np.complex64),
        )
        for term in network.inputs
    ]


def _nodes(network: Network, tensors: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Build TensorCircuit's nodes, and return them with the edges of the output."""
    import tensornetwork as tn

    nodes = [tn.Node(tensor) for tensor in tensors]
    ends: dict[int, list[Any]] = {}
    for node, term in zip(nodes, network.inputs, strict=True):
        for edge, index in zip(node.edges, term, strict=True):
            ends.setdefault(index, []).append(edge)
    for index in dict.fromkeys([*ends, *network.output]):
        edges = ends.get(index, [])
        rank = len(edges) + network.output.count(index)
        if rank != 2 or not edges:
            nodes.append(tn.CopyNode(rank, network.sizes[index], dtype=tensors[0].dtype))
            for axis, edge in enumerate(edges):
                tn.connect(nodes[-1][axis], edge)
            ends[index] = nodes[-1].edges[len(edges) :]
        elif len(edges) == 2:
            tn.connect(edges[1], edges[0])
    return nodes, [ends[index].pop() for index in network.output]


class _Seen(Exception):
    pass


def as_merged(network: Network) -> Network:
    """Return the network on which the default contractor seeks its path, once it has merged the one-qubit gates."""
    import tensorcircuit as tc

    tc.set_backend("numpy")
    seen = [network]

    def stop(inputs: Any, output: Any, sizes: dict[str, int], *_: Any, **__: Any) -> None:
        number = {name: place for place, name in enumerate(sizes)}.__getitem__
        terms = tuple(tuple(map(number, term)) for term in inputs)
        seen.append(Network(terms, tuple(map(number, output)), tuple(sizes.values())))
        raise _Seen

    nodes, output = _nodes(network, _random_tensors(network, "complex64"))
    with contextlib.suppress(_Seen):
        tc.cons.custom(nodes, stop, output_edge_order=output, preprocessing=True)
    return seen[-1]


def _contraction(job: TreeBenchmark) -> Callable[[list[Any]], Any]:
    network = job.network
    if job.tree:
        from ...rewriters.runtime.trees.execute import Contraction

        frozen = Contraction(network.inputs, network.output, network.sizes, job.tree.steps, job.tree.sliced)
        return frozen.on_jax if job.traced else frozen.on_numpy
    import tensorcircuit as tc

    tc.set_backend("jax" if job.traced or job.backend == "jax" else "numpy")
    tc.set_dtype(np.result_type(job.dtype, np.complex64).name)

    def by_default(tensors: list[Any]) -> Any:
        nodes, output = _nodes(network, tensors)
        return tc.contractor(nodes, output_edge_order=output).tensor

    return by_default


def _seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def _steady_seconds(call: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < MOST_CALLS and sum(times) < ENOUGH_SECONDS:
        times.append(_seconds(call))
    return statistics.median(times)


def _on_numpy(call: Callable[[], object]) -> Speed:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Speed(0.0, _steady_seconds(call), peak)


def speed_of(job: TreeBenchmark) -> Speed:
    contract, tensors = _contraction(job), _random_tensors(job.network, job.dtype)
    if not job.traced and (job.tree or job.backend != "jax"):
        return _on_numpy(lambda: contract(tensors))
    import jax

    jax.config.update("jax_enable_compilation_cache", False)
    jax.config.update("jax_enable_x64", tensors[0].dtype == np.complex128)
    tensors = jax.device_put(tensors)
    if not job.traced:
        first = _seconds(lambda: jax.block_until_ready(contract(tensors)))
        steady = _steady_seconds(lambda: jax.block_until_ready(contract(tensors)))
        return Speed(max(0.0, first - steady), steady, None)
    function = jax.value_and_grad(lambda xs: contract(xs).real.sum()) if job.gradient else contract
    started = time.perf_counter()
    program = jax.jit(function).lower(tensors).compile()
    compiled, buffers = time.perf_counter() - started, program.memory_analysis()
    memory = buffers and buffers.temp_size_in_bytes + buffers.output_size_in_bytes
    return Speed(compiled, _steady_seconds(lambda: jax.block_until_ready(program(tensors))), memory)


def numbered_speed(numbered: tuple[int, TreeBenchmark]) -> tuple[int, Speed]:
    return numbered[0], speed_of(numbered[1])
