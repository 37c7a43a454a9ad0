"""The Loschmidt echo of a Neel state after a quench to the XXZ chain."""

import numpy as np
import tensorcircuit as tc
from scipy.linalg import expm

tc.set_dtype("complex128")

n = 8
hamiltonian = tc.quantum.heisenberg_hamiltonian(tc.templates.graphs.Line1D(n), hzz=0.5, sparse=False)
c = tc.Circuit(n)
c.x(range(0, n, 2))
neel = c.state()

times = np.linspace(0.0, 6.0, 121)
echo = []
for t in times:
    psi = expm(-1j * t * hamiltonian) @ neel
    echo.append(abs(np.vdot(neel, psi)) ** 2)
print("echo:", np.round(echo[::20], 6))
print(f"mean: {np.mean(echo):.6f}")
