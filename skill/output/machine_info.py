"""The versions and the hardware that figures were measured with."""

import os
import platform
from importlib import metadata

import psutil

_PACKAGES = ("tc-optimize", "tensorcircuit-ng", "jax", "numpy", "optax")


def describe(devices: str) -> dict[str, str]:
    memory = psutil.virtual_memory().total / 2**30
    return {
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in _PACKAGES},
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB",
        "devices": devices or "cpu",
    }
