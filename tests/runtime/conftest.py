"""These tests compile many programs and run each once, so LLVM's optimizations would take most of their time."""

import jax
import pytest


@pytest.fixture(autouse=True)
def _quick_compiles():
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
