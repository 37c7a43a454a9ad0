"""Times one simulator on the circuits of engines.py, and prints a line of JSON for each."""

import argparse
import functools
import itertools
import json
import os
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from families import FAMILIES, Family, Gate

QUBITS = (12, 16, 20)
DTYPES = ("complex64", "complex128")
LAYERS = 12
BATCH_QUBITS, BATCH = 12, 64
STEADY_SECONDS = 0.5

Figures = dict[str, float]


def _terms(n: int) -> list[dict[str, list[int]]]:
    """Return the terms of a transverse-field Ising energy."""
    return [{"z": [i, i + 1]} for i in range(n - 1)] + [{"x": [i]} for i in range(n)]


def _gates(family: Family, n: int, parameters: Any) -> Iterator[Gate]:
    for layer in range(len(parameters)):
        yield from family.layer(n, lambda *index, layer=layer: parameters[layer, *index])


def _seconds(call: Callable[[], Any]) -> tuple[float, Any]:
    """Return the median time of a call, and its result. A call of seconds needs no warm-up."""
    times: list[float] = []
    while sum(times) < STEADY_SECONDS or (len(times) < 5 and times[-1] < STEADY_SECONDS):
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:] or times), result


def with_runtime(without: str, family: Family, n: int, parameters: Any, dtype: str) -> Figures:
    import jax
    import tensorcircuit as tc

    from tc_runtime import CompiledCircuit, gathered

    tc.set_backend("jax")
    tc.set_dtype(dtype)

    def evolved(parameters: Any) -> Any:
        circuit = CompiledCircuit(n, without=without)
        circuit.h(range(n))
        for name, qubits, angle in _gates(family, n, parameters):
            getattr(circuit, name)(*qubits, **({} if angle is None else {"theta": angle}))
        return circuit

    @gathered
    def energy(parameters: Any) -> Any:
        circuit = evolved(parameters)
        return sum(circuit.expectation_ps(**term) for term in _terms(n)).real

    def timed(function: Any, argument: Any) -> tuple[float, Any]:
        return _seconds(lambda: jax.block_until_ready(function(argument)))

    CompiledCircuit(2, without=without).state()  # loads the engine
    parameters, started = jax.device_put(parameters), time.perf_counter()
    both = jax.jit(jax.value_and_grad(energy)).lower(parameters).compile()
    figures = {"staging": time.perf_counter() - started}
    figures["gradient"], (value, _) = timed(both, parameters)
    if not without:
        figures["forward"], state = timed(
            jax.jit(gathered(lambda x: evolved(x).state())).lower(parameters).compile(), parameters
        )
        figures["probability"] = float(abs(state[0]) ** 2 * 2**n)
    if not without and n == BATCH_QUBITS:
        batch = jax.numpy.stack([parameters] * BATCH)
        figures["batch"], _ = timed(jax.jit(jax.vmap(jax.value_and_grad(energy))).lower(batch).compile(), batch)
    return figures | {"value": float(value)}


def with_lightning(family: Family, n: int, parameters: Any, dtype: str) -> Figures:
    """Time the device's own adjoint call on a finished tape, which leaves out the cost of PennyLane's QNode.

    It has no SU(4) gate to differentiate, so that is 15 rotations: other values, from as many parameters.
    """
    import pennylane as qml

    gates = {"ry": qml.RY, "rz": qml.RZ, "rx": qml.RX, "rxx": qml.IsingXX, "ryy": qml.IsingYY, "rzz": qml.IsingZZ}
    operations = [qml.Hadamard(i) for i in range(n)]
    for name, qubits, angle in _gates(family, n, parameters):
        if name == "su4":
            euler = [(gate, [qubit]) for qubit in qubits for gate in (qml.RZ, qml.RY, qml.RZ)]
            core = [(gate, qubits) for gate in (qml.IsingXX, qml.IsingYY, qml.IsingZZ)]
            operations += [gate(x, wires) for x, (gate, wires) in zip(angle, euler + core + euler, strict=True)]
        else:
            operations.append(qml.CNOT(qubits) if angle is None else gates[name](angle, qubits))
    terms = [qml.Z(i) @ qml.Z(i + 1) for i in range(n - 1)] + [qml.X(i) for i in range(n)]
    trainable = range(sum(operation.num_params for operation in operations))
    tape = qml.tape.QuantumScript(operations, [qml.expval(qml.sum(*terms))], trainable_params=list(trainable))
    device = qml.device("lightning.qubit", wires=n, c_dtype=np.dtype(dtype).type)
    config = device.setup_execution_config(qml.devices.ExecutionConfig(gradient_method="adjoint"))
    seconds, (values, _) = _seconds(lambda: device.execute_and_compute_derivatives([tape], config))
    return {"gradient": seconds, "value": float(values[0])}


def with_qsim(family: Family, n: int, parameters: Any, dtype: str) -> Figures:
    """Time qsim's C++ call on a translated circuit, with the best of its fusion sizes. It has only single precision."""
    import cirq
    import qsimcirq
    import scipy.linalg

    if dtype != "complex64":
        return {}
    paulis = dict(zip("ixyz", map(cirq.unitary, (cirq.I, cirq.X, cirq.Y, cirq.Z)), strict=True))
    su4 = np.array([np.kron(left, right) for left in paulis.values() for right in paulis.values()][1:])
    wires = cirq.LineQubit.range(n)
    operations = [cirq.H(wire) for wire in wires]
    for name, qubits, angle in _gates(family, n, parameters):
        if name == "cnot":
            gate = cirq.CNOT
        else:
            turn = (
                np.tensordot(angle, su4, 1)
                if name == "su4"
                else angle / 2 * functools.reduce(np.kron, map(paulis.get, name[1:]))
            )
            gate = cirq.MatrixGate(scipy.linalg.expm(-1j * turn), unitary_check=False)
        operations.append(gate.on(*(wires[qubit] for qubit in qubits)))
    translated = qsimcirq.QSimCircuit(cirq.Circuit(operations)).translate_cirq_to_qsim()[0]
    runs = []
    for fused in (2, 3, 4):
        options = qsimcirq.QSimOptions(max_fused_gate_size=fused, cpu_threads=1).as_dict() | {"c": translated, "s": 0}
        runs.append(_seconds(functools.partial(qsimcirq.qsim.qsim_simulate_fullstate, options, 0)))
    return {"forward": min(seconds for seconds, _ in runs), "probability": float((runs[0][1][:2] ** 2).sum() * 2**n)}


SIMULATORS = {
    "native": functools.partial(with_runtime, ""),
    "XLA": functools.partial(with_runtime, "native"),
    "Lightning": with_lightning,
    "qsim": with_qsim,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("simulator", choices=SIMULATORS)
    parser.add_argument("--cores", type=int, default=1)
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
    for dtype, name, qubits in itertools.product(DTYPES, FAMILIES, QUBITS):
        angles = np.random.default_rng(0).normal(0, 0.5, (LAYERS, *FAMILIES[name].shape(qubits)))
        figures = SIMULATORS[args.simulator](FAMILIES[name], qubits, angles.astype(np.finfo(dtype).dtype), dtype)
        print(json.dumps([name, qubits, dtype, figures]), flush=True)
