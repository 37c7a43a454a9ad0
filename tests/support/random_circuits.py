"""Seeded circuits over every gate that the compiler covers, to be built with either class."""

import numpy as np
import scipy.stats
import tensorcircuit as tc

WIDTHS = {
    1: "i x y z h t s td sd wroot sdg tdg r u rx ry rz phase",
    2: "cnot cx cz swap cy ox oy oz cr cu rxx ryy rzz cphase crx cry crz orx ory orz iswap su4",
    3: "toffoli fredkin ccx cswap",
}
ANGLES = dict.fromkeys("rx ry rz phase rxx ryy rzz cphase crx cry crz orx ory orz iswap rzm".split(), ("theta",))
ANGLES |= dict.fromkeys(["r", "cr"], ("theta", "alpha", "phi")) | dict.fromkeys(["u", "cu"], ("theta", "phi", "lbd"))
OTHERS = ["any", "exp1", "exp", "multicontrol", "cmz", "rzm"]
NAMES = " ".join(WIDTHS.values()).split() + OTHERS
PARAMETERS = 40
PAULIS = [np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])]


def _unitary(random, count):
    return scipy.stats.unitary_group.rvs(2**count, random_state=random)


def _gate(random, name, qubits, theta, unitary):
    """The number of qubits, and the arguments."""

    def angle():
        at = int(random.integers(PARAMETERS))
        return [theta[at], -2 * theta[at], theta[at] * theta[at - 1] + 0.3, float(random.normal())][random.integers(4)]

    most = min(qubits, 4) if qubits != 3 else 2
    count = int(random.integers(1, most + 1))
    arguments = {key: angle() for key in ANGLES.get(name, ())}
    if name == "su4":
        start = int(random.integers(PARAMETERS - 15))
        arguments = {"theta": theta[start : start + 15]}
    elif name == "any":
        matrix = _unitary(random, count)
        arguments = {"unitary": matrix if unitary else matrix + 0.3 * angle() * _unitary(random, count)}
    elif name in ("exp1", "exp"):
        count = min(count, 2) if unitary else count
        matrix = np.eye(1)
        for _ in range(count):
            matrix = np.kron(matrix, PAULIS[random.integers(3)])
        matrix = matrix + (name == "exp") * np.diag(random.normal(size=2**count))
        arguments = {"unitary": matrix, "theta": angle() * (1 if unitary else 0.2 + 0.1j)}
    elif name == "multicontrol":
        targets = min(count, qubits - 1)
        controls = random.integers(2, size=random.integers(1, qubits - targets + 1)).tolist()
        return targets + len(controls), {"unitary": _unitary(random, targets), "ctrl": controls}
    elif name in ("cmz", "rzm"):
        count = int(random.integers(2, qubits + 1))
    return next((width for width, names in WIDTHS.items() if name in names.split()), count), arguments


def random_circuit(make, theta, seed, qubits, gates, names=NAMES, unitary=True, inputs=False):
    random = np.random.default_rng(seed)
    start = None
    if inputs:
        start = (random.normal(size=2**qubits) + 1j * random.normal(size=2**qubits)) / 2 ** (qubits / 2)
        start = start * tc.backend.cos(theta[0])
    # TensorCircuit's td is rounded, and so not quite unitary.
    names = [name for name in names if not (unitary and name.startswith("td"))]
    names = [name for name in names if hasattr(tc.Circuit, name)]  # an older one lacks a few
    circuit = make(qubits, inputs=start)
    for name in np.resize(random.permutation(names), gates) if gates >= len(names) else random.choice(names, gates):
        count, arguments = _gate(random, str(name), qubits, theta, unitary)
        if count <= qubits:
            getattr(circuit, name)(*random.choice(qubits, count, replace=False).tolist(), **arguments)
    return circuit
