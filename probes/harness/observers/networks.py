"""Watches the tensor networks that a script contracts, or records them without contracting them."""

import functools
import importlib
import math
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from .. import host_memory, user_frames
from ..protocol import CallFacts, ContractionFacts, LoopFacts, NetworkFacts, Site
from .calls import Calls
from .gates import is_batched, is_staged
from .loops import Loops

# A capture ends here; nobody saves a tree for each of more networks.
MOST_NETWORKS = 200
# Fewer tensors are a state and its operators.
FEWEST_TENSORS = 12
# An input or a result of more elements is a state, which no order makes smaller.
LEAST_STATE_ELEMENTS = 2**10
LEAST_ELEMENT_BYTES = 8  # of complex64


def _width(inputs: Sequence[Any], output: Any, sizes: dict[str, int], path: Sequence[Sequence[int]]) -> float:
    terms = [set(term) for term in inputs]
    holders, width = Counter(index for term in [*terms, output] for index in term), 0.0
    for step in path:
        held = Counter(index for at in sorted(step, reverse=True) for index in terms.pop(at))
        terms.append({index for index in held if holders[index] > held[index]})
        holders.subtract([*held.elements()])
        holders.update(terms[-1])
        width = max(width, sum(math.log2(sizes[index]) for index in terms[-1]))
    return width


_memory_bytes = functools.cache(host_memory.total_bytes)


def _require_room(width: float) -> None:
    """Fail at once if the path needs a tensor that cannot fit, before the contraction fills the memory."""
    tc, memory = sys.modules["tensorcircuit"], _memory_bytes()
    if width + math.log2(LEAST_ELEMENT_BYTES) <= math.log2(memory) or is_staged():
        return
    if tc.backend.name == "numpy" or (tc.backend.name == "jax" and sys.modules["jax"].default_backend() == "cpu"):
        raise MemoryError(f"the contraction path needs a tensor of 2**{width:.0f} elements")


class Networks:
    def __init__(self, calls: Calls, loops: Loops) -> None:
        self.calls, self.loops = calls, loops
        self.facts = ContractionFacts()
        self.widths: dict[int, float] = {}
        self.captured: dict[Any, NetworkFacts] = {}
        self.uses: list[tuple[NetworkFacts, CallFacts | None, list[LoopFacts]]] = []

    def watch(self, cons: Any) -> None:
        contract = cons._base

        def watched(nodes: Any, algorithm: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            is_pseudo = any(args[3:4]) or kwargs.get("debug_level")  # the debug level, at which nothing is contracted

            def noting(inputs: Any, output: Any, sizes: dict[str, int]) -> Any:
                is_greedy = self.loops.plan.shortcut == "with greedy paths"
                path = (importlib.import_module("opt_einsum.paths").greedy if is_greedy else algorithm)(
                    inputs, output, sizes
                )
                if len(inputs) >= FEWEST_TENSORS:
                    width = self._note_path(inputs, output, sizes, path)
                    if not is_pseudo:
                        _require_room(width)
                return path

            return contract(nodes, noting, *args, **kwargs)

        cons._base = watched

    def _note_path(self, inputs: Any, output: Any, sizes: dict[str, int], path: Any) -> float:
        facts = self.facts
        facts.count += 1
        if (key := hash((*map(tuple, inputs), *sizes.values()))) not in self.widths:
            self.widths[key] = _width(inputs, output, sizes, path)
            facts.distinct += 1
            result, *given = (math.prod(sizes[index] for index in term) for term in [output, *inputs])
            if max(result, *given) <= LEAST_STATE_ELEMENTS:
                facts.width = max(facts.width, self.widths[key])
        return self.widths[key]

    def capture(self, module: str, folder: str) -> None:
        sys.path.insert(0, folder)  # TensorCircuit may have been imported before the script's path is set
        importlib.import_module(module).capture(self._note)

    def _note(self, shape: Any, raw: Any, tc: Any, traced: bool) -> NetworkFacts:
        if shape not in self.captured:
            if len(self.captured) == MOST_NETWORKS:
                sys.exit()
            frame = user_frames.innermost(sys._getframe())
            site = user_frames.line_of(frame) if frame else Site("", 0)
            self.captured[shape] = NetworkFacts(tuple(shape), tuple(raw), site, tc.dtypestr, tc.backend.name)
        facts = self.captured[shape]
        facts.traced |= traced
        facts.batch = max(facts.batch, self.calls.circuits.facts.batch * is_batched())
        jitted = next((watch.facts for watch in self.calls.stack if watch.facts.jitted), None)
        self.uses.append((facts, jitted, [entry.facts for entry in self.loops.active]))
        return facts

    def report(self) -> list[NetworkFacts]:
        """Return the networks, counting the unseen contractions of compiled functions and of capped loops too."""
        for facts, jitted, loops in self.uses:
            left_out = math.prod(x.cap.total / x.cap.iterations for x in loops if x.cap and x.cap.total)
            facts.calls += left_out * (jitted.calls / max(1, jitted.stagings) if jitted else 1)
        self.uses = []
        return list(self.captured.values())
