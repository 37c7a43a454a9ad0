"""The code that runs inside a trial, beside the user's script.

It needs only the standard library and what the script brings. It imports NumPy, JAX and
TensorCircuit only after the script has, because scripts set `os.environ` first.
"""
