"""Times value and gradient of a transverse-field Ising energy for one version of one circuit, and prints JSON."""

import argparse
import functools
import json
import resource
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from families import FAMILIES, Family

STEADY_SECONDS = 1.0


def _terms(n: int) -> list[dict[str, list[int]]]:
    return [{"z": [i, i + 1]} for i in range(n - 1)] + [{"x": [i]} for i in range(n)]


def _apply(circuit: Any, family: Family, n: int, parameter: Callable[..., Any]) -> None:
    for name, qubits, angle in family.layer(n, parameter):
        getattr(circuit, name)(*qubits, **({} if angle is None else {"theta": angle}))


def as_written(make: Any, family: Family, n: int, parameters: Any) -> Any:
    circuit = make(n)
    circuit.h(range(n))
    for layer in range(len(parameters)):
        _apply(circuit, family, n, lambda *index, layer=layer: parameters[layer, *index])
    return sum(circuit.expectation_ps(**term) for term in _terms(n)).real


def scan_and_mvp(family: Family, n: int, parameters: Any) -> Any:
    import jax
    import tensorcircuit as tc

    def layer(state: Any, own: Any) -> tuple[Any, None]:
        circuit = tc.Circuit(n, inputs=state)
        _apply(circuit, family, n, lambda *index: own[index])
        return circuit.state(), None

    state, _ = jax.lax.scan(layer, jax.numpy.full(2**n, 2 ** (-n / 2), tc.dtypestr), parameters)
    strings = [tc.quantum.xyz2ps(term, n) for term in _terms(n)]
    return jax.numpy.vdot(state, tc.quantum.PauliStringSum2MVP(strings, [1.0] * len(strings))(state)).real


def _steady(call: Callable[[], Any]) -> dict[str, float]:
    times: list[float] = []
    while len(times) < 2 or (sum(times) < STEADY_SECONDS and len(times) < 200):
        started = time.perf_counter()
        value, gradient = call()
        times.append(time.perf_counter() - started)
    figures = {"steady": statistics.median(times[1:])}
    return figures | {"value": float(value), "gradient_norm": float(np.linalg.norm(gradient))}


def with_jax(version: str, without: str, family: Family, n: int, parameters: Any) -> dict[str, float]:
    import jax
    import tensorcircuit as tc

    from tc_optimize.rewriters.kernels.circuit import CompiledCircuit
    from tc_optimize.rewriters.kernels.gather import gathered

    tc.set_backend("jax")
    energy = {
        "stock": functools.partial(as_written, tc.Circuit, family, n),
        "scan": functools.partial(scan_and_mvp, family, n),
        "compiled": gathered(
            functools.partial(as_written, functools.partial(CompiledCircuit, without=without), family, n)
        ),
    }[version]
    figures, stage = {}, jax.jit(jax.value_and_grad(energy))
    parameters = jax.device_put(parameters)
    for name, arguments in (("trace", [parameters]), ("lower", []), ("compile", [])):
        started = time.perf_counter()
        stage = getattr(stage, name)(*arguments)
        figures[name] = time.perf_counter() - started
    figures["buffer_states"] = stage.memory_analysis().temp_size_in_bytes / (8 * 2**n)
    return figures | _steady(lambda: jax.block_until_ready(stage(parameters)))


def with_lightning(family: Family, n: int, parameters: Any) -> dict[str, float]:
    """The device's own adjoint call on a finished tape, which leaves out the cost of PennyLane's QNode.

    It has no SU(4) gate to differentiate, so that is 15 rotations: other values, from as many parameters.
    """
    import pennylane as qml

    gates = {"ry": qml.RY, "rz": qml.RZ, "rx": qml.RX, "rxx": qml.IsingXX, "ryy": qml.IsingYY, "rzz": qml.IsingZZ}
    operations = [qml.Hadamard(i) for i in range(n)]
    for own in parameters:
        for name, qubits, angle in family.layer(n, lambda *index, own=own: own[index]):
            if name == "su4":
                euler = [(gate, [qubit]) for qubit in qubits for gate in (qml.RZ, qml.RY, qml.RZ)]
                core = [(gate, qubits) for gate in (qml.IsingXX, qml.IsingYY, qml.IsingZZ)]
                operations += [gate(x, wires) for x, (gate, wires) in zip(angle, euler + core + euler, strict=True)]
            else:
                operations.append(qml.CNOT(qubits) if angle is None else gates[name](angle, qubits))
    terms = [qml.Z(i) @ qml.Z(i + 1) for i in range(n - 1)] + [qml.X(i) for i in range(n)]
    trainable = range(sum(operation.num_params for operation in operations))
    tape = qml.tape.QuantumScript(operations, [qml.expval(qml.sum(*terms))], trainable_params=list(trainable))
    device = qml.device("lightning.qubit", wires=n, c_dtype=np.complex64)
    config = device.setup_execution_config(qml.devices.ExecutionConfig(gradient_method="adjoint"))
    return _steady(lambda: [results[0] for results in device.execute_and_compute_derivatives([tape], config)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", choices=["stock", "scan", "compiled", "lightning"])
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("qubits", type=int)
    parser.add_argument("layers", type=int)
    parser.add_argument("--without", default="", help="passes of the compiler to switch off")
    args = parser.parse_args()
    family, n = FAMILIES[args.family], args.qubits
    parameters = np.random.default_rng(0).normal(0, 0.5, (args.layers, *family.shape(n))).astype("float32")
    if args.version == "lightning":
        figures = with_lightning(family, n, parameters)
    else:
        figures = with_jax(args.version, args.without, family, n, parameters)
    figures["gates"] = n + args.layers * len(list(family.layer(n, lambda *index: parameters[0][index])))
    print(json.dumps(figures | {"peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}))


if __name__ == "__main__":
    main()
