"""The purity of a noisy chain against its depth, with a path finder that was set for much wider circuits."""

import cotengra
import numpy as np
import tensorcircuit as tc

finder = cotengra.ReusableHyperOptimizer(methods=["greedy"], max_repeats=256, parallel=False)
tc.set_contractor("custom", optimizer=finder, preprocessing=True)

n = 5
for depth in range(2, 7):
    c = tc.DMCircuit(n)
    for layer in range(depth):
        for i in range(layer % 2, n - 1, 2):
            c.rxx(i, i + 1, theta=0.7)
            c.amplitudedamping(i, gamma=0.05, p=1.0)
    rho = c.densitymatrix()
    print(f"depth {depth}: purity {np.trace(rho @ rho).real:.5f}")
