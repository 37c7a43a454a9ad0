"""Each case marks the lines that must be found with `# <-`; its check may find nothing else in it."""

import textwrap

PRELUDE = """\
from functools import lru_cache, partial, reduce
import jax
import numpy as np
import optax
import scipy.linalg
import scipy.optimize
import tensorcircuit as tc

K = tc.set_backend("jax")
n = 8


def prepare(p):
    c = tc.Circuit(n)
    for i in range(n):
        c.rx(i, theta=p[i])
    return c


def energy(p):
    return K.real(prepare(p).expectation_ps(z=[0]))


"""
CASES = {}


def case(check, name, source, *near_misses, prelude=PRELUDE):
    """A near miss is a replacement after which nothing is found."""
    CASES[f"{check}: {name}"] = check, prelude + textwrap.dedent(source), near_misses
