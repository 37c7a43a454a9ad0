"""Thousands of tiny contractions, which show what a trial adds to each."""

import tensorcircuit as tc

total = 0.0
for k in range(2000):
    c = tc.Circuit(3)
    c.rx(0, theta=0.01 * k)
    c.cnot(0, 1)
    c.cnot(1, 2)
    total += sum(c.expectation_ps(z=[i]) for i in range(3)).real
print(total)
