"""Gives TensorCircuit's samplers another stream of random numbers, and leaves all other draws as they are."""

from typing import Any


def shift_samplers(tc: Any, stream: int) -> None:
    import numpy as np

    random = np.random.default_rng(stream)
    backends, circuits = tc.backends.abstract_backend.ExtendedBackend, tc.basecircuit.BaseCircuit
    from_state, bit_by_bit = backends.probability_sample, circuits.perfect_sampling

    def shifted(status: Any, generator: Any, count: int) -> Any:
        """Shift the uniform numbers by a random amount modulo 1, which leaves them uniform."""
        backend = tc.backend
        if status is None and generator is None:
            status = backend.implicit_randu(shape=[count])
        elif status is None:
            status = backend.stateful_randu(generator, shape=[count])
        status = backend.cast(backend.convert_to_tensor(status), tc.rdtypestr)
        return (status + backend.convert_to_tensor(random.random(tuple(status.shape)).astype(tc.rdtypestr))) % 1

    def probability_sample(backend: Any, shots: int, p: Any, status: Any = None, g: Any = None) -> Any:
        return from_state(backend, shots, p, shifted(status, g, shots))

    def perfect_sampling(circuit: Any, status: Any = None) -> Any:
        return bit_by_bit(circuit, shifted(status, None, circuit._nqubits))

    backends.probability_sample, circuits.perfect_sampling = probability_sample, perfect_sampling
