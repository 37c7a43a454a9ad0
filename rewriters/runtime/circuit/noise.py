"""Noise channels along one trajectory: each random number picks the Kraus operator that it does in TensorCircuit.

A mixture of unitaries has fixed probabilities, so all of them are picked at once, and are then gates
like any other. Any other channel is a jump: a step that weighs its operators on the state first.
"""

from collections import defaultdict

import jax
import jax.numpy as jnp
import numpy as np
import tensorcircuit as tc

from ..arrays import Array, library, take
from . import pauli_frames
from .gather_pass import pack
from .tape import Channel, Jumps, Op, Tape


def _packed(items: list[Array], gather: bool) -> Array:
    dtype = np.result_type(*(item.dtype for item in items))
    return pack(items, (jax.dtypes.canonicalize_dtype(dtype) if tc.backend.name == "jax" else dtype).name, gather)


def pick_operator(draws: Array, weights: Array, counts: Array) -> Array:
    """Choose a Kraus operator for each random number. It uses signs, which is how TensorCircuit settles a tie."""
    xp = jnp if jnp in (library(draws), library(weights)) else np
    bounds = xp.cumsum(weights, axis=-1)[..., :-1].astype(draws.dtype)
    bounds = xp.where(xp.arange(bounds.shape[-1]) < counts - 1, bounds, np.inf)
    return (xp.sign(draws[..., None] - bounds) + 1).sum(axis=-1).astype("int32") // 2


def safe_root(weights: Array) -> Array:
    xp = library(weights)
    return xp.sqrt(xp.where(weights > 0, weights, 1))


def _picked(group: list[Channel], entries: Array, gather: bool) -> tuple[Array, Array]:
    """Pick an operator for each of several mixtures of one shape. Return their numbers and their entries."""
    count, side = group[0].operators, 1 << len(group[0].qubits)
    index = np.array([x.slot for x in group])[:, None, None] + np.arange(count * side**2).reshape(count, -1)
    kraus = take(entries, index)
    if group[0].weights is None:
        weights = (kraus.real**2 + kraus.imag**2).sum(axis=-1) / side
        kraus = kraus / safe_root(weights)[..., None]
    else:
        weights = _packed([item for x in group for item in x.weights or ()], gather).reshape(-1, count)
    picks = pick_operator(_packed([x.draw for x in group], gather), weights, count)
    return picks, (kraus * (picks[:, None] == np.arange(count))[..., None]).sum(axis=1)


def last_pick(tape: Tape, dtype: str) -> Array:
    """Return which operator the mixture that was just recorded picks."""
    channel = tape.channels[len(tape.ops) - 1]
    entries = pack(tape.entries.items[-channel.operators :], dtype, False)
    return _picked([channel._replace(slot=0)], entries, False)[0].reshape(())


def with_mixtures(tape: Tape, entries: Array, gather: bool) -> tuple[tuple[Op, ...], Array]:
    """Return the tape's operations and entries, with a matrix in the place of each mixture."""
    ops, groups = list(tape.ops), defaultdict(list)
    for at, channel in tape.channels.items():
        if not ops[at].jump:
            groups[len(channel.qubits), channel.operators, channel.weights is None, channel.is_pauli].append(at)
    parts, errors, letters, factor = [entries], [], [], 1
    for (width, _, _, is_pauli), places in groups.items():
        picks, matrices = _picked([tape.channels[at] for at in places], entries, gather)
        if is_pauli:
            errors += [(at, qubit) for at in places for qubit in ops[at].qubits]
            letters.append((picks[:, None] >> np.arange(2 * width - 2, -1, -2, dtype="int32") & 3).ravel())
            factor *= matrices[:, :: 1 << width].sum(axis=1).prod()
            continue
        for row, at in enumerate(places):
            ops[at] = Op(ops[at].qubits, None, sum(part.size for part in parts) + row * matrices.shape[1])
        parts.append(matrices)
    if errors:
        moved = pauli_frames.postponed(ops, errors, sum(part.size for part in parts))
        ops, parts = moved.ops, [*parts, pauli_frames.matrices(moved, pack(letters, "int32", False), factor)]
    return tuple(ops), pack(parts, entries.dtype.name, False) if groups else entries


def jumps_of(tape: Tape, gather: bool) -> Jumps | None:
    jumps = [channel for at, channel in tape.channels.items() if tape.ops[at].jump]
    if not jumps:
        return None
    table = np.zeros((len(jumps), max(x.operators for x in jumps), 4, 4), "int32")
    for rows, jump in zip(table, jumps, strict=True):
        side = 1 << len(jump.qubits)
        index = jump.slot + np.arange(jump.operators * side**2).reshape(-1, side, side)
        rows[: jump.operators] = np.kron(index, np.eye(4 // side, dtype=int))
    return Jumps(table, np.array([x.operators for x in jumps], "int32"), _packed([x.draw for x in jumps], gather))


def branches(state: Array, kraus: Array, qubits: tuple[int, ...]) -> Array:
    """Return, as rows, the state after each of these Kraus operators."""
    xp, count = library(state if library(state) is not np else kraus), len(qubits)
    tensor = state.reshape([2] * (state.size.bit_length() - 1))
    front = xp.moveaxis(tensor, qubits, range(count)).reshape(1 << count, -1)
    applied = (kraus.reshape(-1, 1 << count, 1 << count) @ front).reshape(-1, *tensor.shape)
    return xp.moveaxis(applied, range(1, count + 1), [qubit + 1 for qubit in qubits]).reshape(len(applied), -1)


def squared_norms(states: Array) -> Array:
    return (states.real**2 + states.imag**2).sum(axis=-1)
