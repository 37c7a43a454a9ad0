"""A contractor for TensorCircuit that looks each network up among saved trees."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import opt_einsum
import tensorcircuit as tc
import tensornetwork as tn

from ..library_versions import creation_order, wrap_contractors
from .execute import Contraction, is_traced
from .file_format import Order, Shape
from .gate_structure import form_of, noting_forms
from .simplify import Form, merged, simplified
from .unsaved import order_within

# Fewer tensors are a state and its operators, for which there is no order to find.
FEWEST_NODES = 12

saved: dict[Shape, Order] = {}
memory_limits: list[int] = []  # in bytes, of the files that have been loaded


class Described(NamedTuple):
    raw: Shape
    forms: tuple[Form | None, ...]
    nodes: list[Any]  # of `raw.inputs`
    edges: list[Any]  # of `raw.output`


def described(nodes: Any, output_edge_order: Any = None, ignore_edge_order: bool = False) -> Described | None:
    """Describe a network; None for a part of a larger one or a wrong order of edges, which TensorCircuit reports."""
    nodes = sorted(dict.fromkeys(nodes), key=creation_order)
    numbers: dict[Any, int] = {}
    terms = {node: [numbers.setdefault(edge, len(numbers)) for edge in node.edges] for node in nodes}
    dangling = [edge for edge in numbers if edge.node2 is None]
    edges = dangling if ignore_edge_order or output_edge_order is None else list(output_edge_order)
    is_ordered = ignore_edge_order or output_edge_order is not None or len(edges) < 2
    is_whole = sum(map(len, terms.values())) == 2 * len(numbers) - len(dangling)
    dense = [node for node in nodes if not isinstance(node, tn.CopyNode)]
    if not (dense and is_ordered and is_whole and len(edges) == len(dangling) and set(edges) == set(dangling)):
        return None
    copies = (terms[node] for node in nodes if isinstance(node, tn.CopyNode))
    roots = merged(len(numbers), ((term[0], index) for term in copies for index in term))
    sizes = {root: edge.dimension for root, edge in zip(roots, numbers, strict=True)}
    place = {root: at for at, root in enumerate(sizes)}
    inputs = tuple(tuple(place[roots[index]] for index in terms[node]) for node in dense)
    raw = Shape(inputs, tuple(place[roots[numbers[edge]]] for edge in edges), tuple(sizes.values()))
    return Described(raw, tuple(map(form_of, dense)), dense, edges)


def wants_compiling(contraction: Contraction) -> bool:
    """Return whether to use XLA. On one CPU, NumPy is as fast at this, and compiles nothing."""
    if tc.backend.name != "jax":
        return False
    import jax

    return bool(jax.default_backend() != "cpu" or (contraction.sliced and jax.local_device_count() > 1))


_unsaved_order = functools.lru_cache(64)(order_within)


def _path_finder() -> Any:
    """Return the path finder that the script has set, or else the greedy one."""
    usual = getattr(tc.cons.contractor, "usual", None)
    is_custom = getattr(usual, "func", None) is tc.cons.custom
    finder = getattr(usual, "keywords", {}).get("optimizer") if is_custom else None
    return finder if callable(finder) else opt_einsum.paths.greedy


def contracted(network: Described) -> Any:
    """Return the result of a network, or None if it has no saved tree and there is no limit on memory."""
    if len(network.nodes) < FEWEST_NODES or tc.backend.name not in ("numpy", "jax"):
        return None
    simple = simplified(network.raw, network.forms)
    if simple.shape not in saved and not memory_limits:
        return None
    tensors = simple.tensors([node.tensor for node in network.nodes])
    if (order := saved.get(simple.shape)) is None:
        itemsize, may_differentiate = np.dtype(tc.dtypestr).itemsize, any(map(is_traced, tensors))
        order = _unsaved_order(simple.shape, min(memory_limits), itemsize, may_differentiate, _path_finder())
    contraction = simple.contraction(order)
    if any(map(is_traced, tensors)) or wants_compiling(contraction):
        return contraction.on_jax(tensors)
    return tc.backend.convert_to_tensor(contraction.on_numpy(tensors))


class Contractor:
    def __init__(self, usual: Callable[..., Any]) -> None:
        self.usual = usual

    def __call__(self, nodes: Sequence[Any], *args: Any, **options: Any) -> Any:
        is_plain = not args and options.keys() <= {"output_edge_order", "ignore_edge_order"}
        network = described(nodes, **options) if is_plain else None
        if network is None or (tensor := contracted(network)) is None:
            return self.usual(nodes, *args, **options)
        result = tn.Node(tensor)
        for axis, edge in enumerate(network.edges):
            edge.update_axis(edge.axis1, edge.node1, axis, result)
            result.add_edge(edge, axis, override=True)
        return result


def _only_contracts(contractor: Any) -> bool:
    """Return whether a contractor gives the plain result, rather than the nodes, zeros or an exponent."""
    options = getattr(contractor, "keywords", {})
    is_special = options.get("debug_level") or options.get("strip_exponent")
    return not (is_special or isinstance(contractor, Contractor) or contractor is tc.cons._get_sorted_nodes)


@functools.cache
def install() -> None:
    """Put the saved trees in front of any contractor that the script sets, now or later."""
    wrap_contractors(lambda usual: Contractor(usual) if _only_contracts(usual) else usual)
    base = tc.basecircuit.BaseCircuit
    base.apply = base.apply_general_gate = noting_forms(base.apply_general_gate)
