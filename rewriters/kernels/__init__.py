"""Code that a script optimized by tc-optimize carries with it. Keep this folder beside the script.

It needs only TensorCircuit-NG, JAX and NumPy. Apache License 2.0.
"""

import gc

# The libraries' objects live to the end. Each full collection, also the one at exit, would walk through all of them.
gc.freeze()
