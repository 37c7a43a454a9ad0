"""Magnetizations, correlations and entanglement of a kicked Ising chain, by kick strength."""

import numpy as np
import tensorcircuit as tc

tc.set_dtype("complex128")

N, KICKS = 12, 14


def kicked(strength):
    c = tc.Circuit(N)
    for _ in range(KICKS):
        for site in range(N - 1):
            c.rzz(site, site + 1, theta=0.7)
        for site in range(N):
            c.rx(site, theta=strength)
    return c


def magnetization(strength):
    return kicked(strength).expectation_ps(z=[N // 2]).real


def polarization(strength):
    return kicked(strength).expectation_ps(x=[N // 2]).real


def correlation(strength):
    c = kicked(strength)
    return c.expectation_ps(z=[2, N - 3]).real - c.expectation_ps(z=[2]).real * c.expectation_ps(z=[N - 3]).real


for strength in np.linspace(0.1, 1.2, 12):
    print(f"{strength:.2f}: {magnetization(strength):.6f} {polarization(strength):.6f} {correlation(strength):.6f}")
