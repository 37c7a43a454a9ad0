"""Perturbed inputs stay in the domain of the recorded ones, to double precision, and do differ from them."""

import numpy as np
import pytest

from tc_optimize.probes.harness.capture.perturbed_inputs import input_rounds

RANDOM = np.random.default_rng(0)
A = RANDOM.normal(size=(4, 4)) + 1j * RANDOM.normal(size=(4, 4))
U = np.linalg.qr(A)[0]
RHO = A @ A.conj().T / np.trace(A @ A.conj().T)


def close(a, b):
    return np.allclose(a, b, rtol=0, atol=1e-12)


def hermitian(x):
    return close(x, x.conj().swapaxes(-1, -2))


def isometry(x):
    return close(x.conj().swapaxes(-1, -2) @ x, np.eye(x.shape[-1]))


def positive(x):
    return hermitian(x) and np.linalg.eigvalsh(x).min() > -1e-7


DOMAINS = {
    "Hermitian": (A + A.conj().T, hermitian),
    "anti-Hermitian": (A - A.conj().T, lambda x: hermitian(1j * x)),
    "real and symmetric": ((A + A.T).real.astype(complex), lambda x: hermitian(x) and not x.imag.any()),
    "a stack of Hermitian matrices": (np.stack([A + A.conj().T, RHO]), hermitian),
    "a graph": (np.roll(np.eye(5), 1, 0) + np.roll(np.eye(5), -1, 0), lambda x: hermitian(x) and not x[0, 2]),
    "positive": (A @ A.conj().T, positive),
    "a density matrix": (RHO, lambda x: positive(x) and close(np.trace(x), 1)),
    "a pure density matrix": (np.diag([1, 0j]), lambda x: close(x @ x, x) and close(np.trace(x), 1)),
    "a Pauli matrix": (np.array([[0, -1j], [1j, 0]]), lambda x: hermitian(x) and isometry(x)),
    "unitary": (U, isometry),
    "a stack of unitaries": (np.stack([U, U @ U]), isometry),
    "a gate with four legs": (U.reshape(2, 2, 2, 2), lambda x: isometry(x.reshape(4, 4))),
    "Kraus operators": (U[:, :2].reshape(2, 2, 2), lambda x: isometry(x.reshape(4, 2))),
    "a state": (U[0], lambda x: close(np.linalg.norm(x), 1)),
    "a basis state": (np.eye(8, dtype=complex)[0], lambda x: close(np.linalg.norm(x), 1)),
    "a uniform state": (np.full(4, 0.5), lambda x: close(np.linalg.norm(x), 1)),
    "a batch of states": (
        A[:3] / np.linalg.norm(A[:3], axis=1)[:, None],
        lambda x: close(np.linalg.norm(x, axis=1), 1),
    ),
    "a distribution": (np.array([0.5, 0.0, 0.3, 0.2]), lambda x: close(x.sum(), 1) and x.min() >= 0),
    "phases": (np.exp(1j * np.arange(3)), lambda x: close(abs(x), 1)),
    "spins": (np.array([1.0, -1.0, -1.0]), lambda x: close(abs(x), 1)),
    "an error rate": (np.array(0.01), lambda x: 0 < x < 0.25),
    "probabilities": (np.array([0.9, 0.3, 0.7]), lambda x: x.min() > 0 and x.max() < 1),
    "a grid of times": (np.linspace(0, 2, 50), lambda x: np.diff(x).min() > 0 and x.min() >= 0),
}


@pytest.mark.parametrize(("value", "holds"), DOMAINS.values(), ids=DOMAINS)
def test_a_constraint_that_held_in_single_precision_holds_in_double(value, holds):
    single = value.astype("complex64" if value.dtype.kind == "c" else "float32")
    (recorded,), *others = input_rounds([single])
    assert np.allclose(recorded, value, atol=1e-5)
    assert len(others) == 2
    for (other,) in others:
        assert holds(recorded)
        assert holds(other)
        assert other.shape == value.shape
        assert np.abs(other - recorded).max() > 1e-3


def test_kraus_operators_in_a_list_remain_a_channel():
    for first, rate, second in input_rounds([U[:2, :2], np.array(0.1), U[2:, :2]]):
        assert isometry(np.concatenate([first, second]))
        assert rate > 0


@pytest.mark.parametrize("start", [0.0, 1.0])
def test_parameters_that_start_at_one_value_are_not_kept_symmetric(start):
    (perturbed,) = input_rounds([np.full((3, 3), start)])[1]
    assert not hermitian(perturbed)


def test_integers_stay():
    assert all(np.array_equal(x, [1, 0, 3]) for (x,) in input_rounds([np.array([1, 0, 3])]))
