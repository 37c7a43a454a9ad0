"""What an engine is, and which one runs a tape. The choice is made each time that a circuit is traced or run."""

from collections.abc import Callable, Sequence
from typing import Protocol

from ..arrays import Array
from ..circuit.observables import String
from ..circuit.options import Passes
from ..circuit.tape import Evolution, Tape
from .native import engine as native
from .xla import engine as xla


class Engine(Protocol):
    """A module with these names. States are flat complex arrays in TensorCircuit's order, of NumPy or of JAX."""

    NAME: str

    def can_run(self, tape: Tape, dtype: str, passes: Passes, with_jax: bool) -> bool: ...

    def final_state(self, evolution: Evolution, passes: Passes, with_jax: bool) -> Array: ...

    def expectations(self, state: Array, strings: Sequence[String]) -> Array:
        """Return the real expectation of each Pauli string."""

    def hermitian_product(self, indices: Array, values: Array, size: int) -> Callable[[Array, Array, Array], Array]:
        """Prepare for a sparse matrix H. The result maps H's indices and values and a state to (H + H^†) state / 2."""


# The first that can run a tape does. The last takes all that the recorder does not hand back to TensorCircuit.
ENGINES: tuple[Engine, ...] = (native, xla)


def engine_for(tape: Tape, dtype: str, passes: Passes, with_jax: bool) -> Engine:
    return next(engine for engine in ENGINES if engine.can_run(tape, dtype, passes, with_jax))
