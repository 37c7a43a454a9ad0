"""Draws the shots that TensorCircuit would, from the same random numbers, out of one table of probabilities.

TensorCircuit contracts the circuit with its conjugate for every qubit of every shot.
"""

import weakref
from typing import Any

import numpy as np
import tensorcircuit as tc

from ..library_versions import draws_batches_at_once

# TensorCircuit adds this to each random number, so that none equals its threshold.
NUDGE = 0.31415926e-12
# The state and its tables then take about a gigabyte. A wider circuit draws its own shots.
MOST_QUBITS = 24


class _Shots:
    """Offers the sampling methods of a circuit that has all its gates."""

    def __init__(self, state: Any, qubits: int) -> None:
        self.qubits, self.dense = qubits, tc.Circuit(qubits, inputs=state)
        self.probabilities = (np.abs(np.asarray(state)) ** 2).reshape([2] * qubits)
        self.index: tuple[int, ...] = ()
        self.marginals: list[Any] = []  # of the first, the first two, and so on of the qubits in `index`

    def _outcomes(self, index: tuple[int, ...], draws: Any) -> tuple[Any, Any]:
        """Return for each row of random numbers the bits and their probability."""
        if index != self.index:
            others = [qubit for qubit in range(self.qubits) if qubit not in index]
            tables = [self.probabilities.transpose(*index, *others).reshape(2 ** len(index), -1).sum(axis=1)]
            while len(tables[0]) > 2:
                tables.insert(0, tables[0][::2] + tables[0][1::2])
            self.index, self.marginals = index, tables
        draws = np.asarray(draws).real.astype(tc.rdtypestr)
        bits, chance = np.zeros((len(draws), len(index)), tc.rdtypestr), np.ones(len(draws), tc.rdtypestr)
        prefix = np.zeros(len(draws), int)
        for at, marginal in enumerate(self.marginals):
            of_zero = marginal[2 * prefix] / chance
            bits[:, at] = is_one = draws[:, at] - of_zero + NUDGE > 0
            prefix, chance = 2 * prefix + is_one, chance * np.where(is_one, 1 - of_zero, of_zero)
        return bits, chance

    def measure(self, *index: int, with_prob: bool = False, status: Any = None) -> Any:
        backend = tc.backend
        is_plain = all(isinstance(qubit, int | np.integer) and 0 <= qubit < self.qubits for qubit in index)
        if not (index and is_plain and len(set(index)) == len(index)):
            return self.dense.measure(*index, with_prob=with_prob, status=status)
        draws = [np.asarray(backend.implicit_randu())[0] for _ in index] if status is None else status
        bits, chance = self._outcomes(index, np.asarray(draws).reshape(1, -1))
        return backend.convert_to_tensor(bits[0]), backend.convert_to_tensor(chance[0]) if with_prob else -1.0

    measure_jit = measure

    def perfect_sampling(self, status: Any = None) -> Any:
        return self.measure(*range(self.qubits), with_prob=True, status=status)

    def sample(self, batch: int | None = None, allow_state: bool = False, *args: Any, **options: Any) -> Any:
        backend = tc.backend
        by_keys = batch is not None and options.get("status") is None and not draws_batches_at_once()
        if by_keys or allow_state or args or options.keys() - {"format", "random_generator", "status", "jittable"}:
            return self.dense.sample(batch, allow_state, *args, **options)
        generator, draws = options.get("random_generator"), options.get("status")
        generator = backend.get_random_state() if generator is None else generator
        if batch is None:
            draws = [backend.stateful_randu(generator, shape=[self.qubits])]
        elif draws is None:
            draws = backend.stateful_randu(generator, shape=[batch, self.qubits])
        assert batch in (None, len(draws))
        bits, chance = self._outcomes(tuple(range(self.qubits)), draws)
        if options.get("format") is None:
            shots = [tuple(map(backend.convert_to_tensor, shot)) for shot in zip(bits, chance, strict=True)]
            return shots[0] if batch is None else shots
        samples = backend.convert_to_tensor(bits.astype("int32"))
        return tc.quantum.sample2all(samples, self.qubits, options["format"], options.get("jittable", True))


# Only the latest circuit's table is kept, since each is as large as a state.
_latest: weakref.WeakKeyDictionary[Any, tuple[list[Any], _Shots]] = weakref.WeakKeyDictionary()


def _is_tracing() -> bool:
    if tc.backend.name != "jax":
        return bool(tc.backend.name != "numpy")
    from ..arrays import is_tracing  # a script on NumPy need not import JAX

    return is_tracing()


def shots_of(circuit: Any) -> Any:
    """Return an object with the circuit's `sample`, `measure` and `perfect_sampling`; perhaps the circuit itself."""
    if _is_tracing():
        return circuit
    # A compiled circuit has no network, but keeps a plain circuit at its state until its next gate.
    plain = circuit._at_final_state() if hasattr(circuit, "_at_final_state") else circuit
    if type(plain) is not tc.Circuit or plain._d != 2 or not len(plain._front) == plain._nqubits <= MOST_QUBITS:
        return circuit
    tensors = [node.tensor for node in plain._nodes]
    if plain not in _latest or list(map(id, _latest[plain][0])) != list(map(id, tensors)):
        _latest.clear()
        _latest[plain] = tensors, _Shots(plain.state(), plain._nqubits)
    return _latest[plain][1]
