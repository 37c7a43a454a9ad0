"""The drop-in for `tc.Circuit`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorcircuit as tc

from ..arrays import Array, library
from ..engines import sector
from ..engines.choice import Engine, engine_for
from ..engines.native import engine as native
from . import gather_pass, noise, observables, observer
from .recorder import Recorder, add_methods, as_tensor, flat_start, frozen, replay
from .tape import CHANNELS, GATES, Evolution, Structure, Tape

# The state is dense, which TensorCircuit's need not be.
MOST_QUBITS = 26
# These depend on the final state alone.
READERS = ("measure", "measure_jit", "perfect_sampling", "sample", "quvector", "get_quvector")

_Stock = tc.Circuit
_SHAPES = {"default": (-1,), "ket": (-1, 1), "bra": (1, -1)}


class CompiledCircuit(Recorder, _Stock):  # type: ignore[misc,valid-type]
    _stock = _Stock
    _most_qubits: float = MOST_QUBITS
    _collapsed: Array | None = None  # the state after the last jump whose pick was returned; the tape starts there

    def __init__(self, nqubits: int, *args: Any, without: str = "", **options: Any) -> None:
        """Takes the arguments of `tc.Circuit`. `without` names passes to switch off, as in "native memory"."""
        start = {"inputs": args[0]} if len(args) == 1 else {}
        self._start(nqubits, without, args[len(start) :], dict(**options, **start), inputs=1)

    def _apply_channel(self, name: str, index: tuple[Any, ...], arguments: dict[str, Any]) -> Any:
        """The random number is drawn here, so that a replay finds it among the arguments."""
        if arguments.get("status") is None:
            arguments["status"] = tc.backend.implicit_randu()[0]
        gives_pick, given = name == "general_kraus", dict(arguments)
        with_prob = gives_pick and given.pop("with_prob", False)
        is_native = self._engine() is native
        before = self._at_final_state() if gives_pick and not is_native else None
        if with_prob and is_native:
            self._go_on_from(self._state())
        if not self._record(name, index, given):
            self._hand_over(f"no engine takes this {name} channel")
            return replay(self, name, index, arguments)
        if before is not None:  # only for the pick, which a jit drops unless the script reads it
            return replay(before, name, index, arguments)
        if gives_pick:
            return self._jump(with_prob)
        return as_tensor(noise.last_pick(self._tape, tc.dtypestr)) if name == "unitary_kraus" else None

    def _jump(self, with_prob: bool) -> Any:
        """Run the tape up to the jump that ends it, and return what `general_kraus` does."""
        evolution, channel = self._evolution(), self._tape.channels[len(self._tape.ops) - 1]
        state, pick = native.trajectory(evolution, self._passes, tc.backend.name == "jax")
        self._go_on_from(observer.current.computed(state, native.NAME))
        if not with_prob:
            return as_tensor(pick)
        kraus = evolution.entries[channel.slot : channel.slot + channel.operators * 4 ** len(channel.qubits)]
        weights = noise.squared_norms(noise.branches(evolution.start, kraus, channel.qubits))
        return as_tensor(pick), list(map(as_tensor, weights))

    def _go_on_from(self, state: Array) -> None:
        self._collapsed, self._tape = state, Tape(self._tape.qubits)
        self._tape.has_only_gates = False
        self._cached.clear()

    def mid_measurement(self, index: int, keep: int = 0) -> Array:
        if not (isinstance(self, Recorder) and self._record("mid_measurement", (index,), {"keep": keep})):
            if isinstance(self, Recorder):
                self._hand_over("no engine takes this post-selection")
            return self.mid_measurement(index, keep)
        return as_tensor(np.array(keep, "int32"))

    mid_measure = post_select = post_selection = mid_measurement

    def _engine(self) -> Engine:
        return engine_for(self._tape, tc.dtypestr, self._passes, tc.backend.name == "jax")

    def _first_state(self) -> Array | None:
        if self._collapsed is not None:
            return self._collapsed
        return None if self.inputs is None else flat_start(self.inputs)

    def _evolution(self) -> Evolution:
        tape, gather = self._tape, self._passes.gather
        angles, entries = self._numbers()
        ops, entries = noise.with_mixtures(tape, entries, gather)
        structure = Structure(tape.qubits, ops, tuple(tape.exponents), tape.unitary)
        return Evolution(structure, angles, entries, self._first_state(), noise.jumps_of(tape, gather))

    def _sector(self) -> sector.Sector | None:
        tape = self._tape
        if not (self._passes.sector and self.inputs is None and tape.has_only_gates):
            return None
        if not sector.FEWEST_QUBITS <= tape.qubits <= MOST_QUBITS:
            return None
        return self._remembered("sector", lambda: sector.sector_of(tape.qubits, tuple(tape.ops), tuple(tape.exponents)))

    def _in_sector(self, own: sector.Sector) -> Array:
        def amplitudes() -> Array:
            return observer.current.computed(own.amplitudes(self._numbers()[0], tc.dtypestr), sector.NAME)

        return self._remembered("amplitudes", amplitudes)

    def _evolve(self) -> Array:
        if own := self._sector():
            return own.full_state(self._in_sector(own))
        engine, state = self._engine(), None if self._tape.ops else self._first_state()
        if state is None:
            state = engine.final_state(self._evolution(), self._passes, tc.backend.name == "jax")
        return observer.current.computed(state, engine.NAME)

    def _expectations(self, strings: Sequence[observables.String]) -> Array:
        return self._engine().expectations(self._state(), strings)

    def _at_final_state(self) -> Any:
        return self._remembered("circuit", lambda: _Stock(self._nqubits, inputs=self.wavefunction()))

    def wavefunction(self, form: str = "default") -> Array:
        return as_tensor(frozen(self._state()).reshape(_SHAPES[form]))

    state = wavefunction

    def probability(self) -> Array:
        return as_tensor(self._state().real ** 2 + self._state().imag ** 2)

    def amplitude(self, l: Any) -> Array:  # noqa: E741  (TensorCircuit's name for it)
        if isinstance(l, str) and len(l) == self._nqubits and set(l) <= {"0", "1"}:
            return as_tensor(self._state()[int(l, 2)])
        return self._at_final_state().amplitude(l)

    def _measures_state(self, options: dict[str, Any]) -> bool:
        """A light cone drops gates as if they were unitary, and noise needs the gates themselves."""
        is_unitary = self._tape.unitary and self._tape.has_only_gates
        return options.get("noise_conf") is None and (is_unitary or not options.get("enable_lightcone"))

    def _of_letters(self, letters: dict[int, str], options: dict[str, Any]) -> Array | None:
        if not (self._passes.observables and self._measures_state(options)):
            return None
        string = observables.string_of(letters, self._tape.qubits)
        if own := self._sector():
            return as_tensor(gather_pass.measure(own.expectations, self._in_sector(own), string, tc.dtypestr))
        return as_tensor(gather_pass.measure(self._engine().expectations, self._state(), string, tc.dtypestr))

    def _of_operators(self, ops: observables.Factors, options: dict[str, Any]) -> Array | None:
        if not self._measures_state(options):
            return None
        matrices = observables.known_matrices(ops)
        if matrices is not None and library(self._state()) is np:
            return as_tensor(observables.of_matrices(self._state(), matrices))
        return self._at_final_state().expectation(*ops)

    def append(self, c: Any, indices: Sequence[int] | None = None) -> Any:
        calls = _calls_of(c) if indices is not None or c._nqubits == self._nqubits else None
        if calls is None or not self._tape.has_only_gates:
            self._hand_over("an appended circuit has a channel, an instruction or an unknown gate")
            return self.append(c, indices)
        for name, qubits, arguments in calls:
            getattr(self, name)(*(qubits if indices is None else [int(indices[q]) for q in qubits]), **arguments)
        return self

    def copy(self) -> Any:
        twin = type(self)(self._nqubits, self.inputs, split=self.split)
        twin._passes = self._passes
        return twin.append(self)


def _calls_of(circuit: Any) -> list[tuple[str, tuple[int, ...], dict[str, Any]]] | None:
    """Return the gates of a circuit to append. Channels give None, since TensorCircuit leaves some out."""
    if isinstance(circuit, CompiledCircuit):
        return list(circuit._calls) if circuit._tape.has_only_gates else None
    if type(circuit) is not _Stock or circuit._extra_qir or circuit._d != 2:
        return None
    calls = []
    for gate in circuit._qir:
        name = getattr(gate.get("gatef"), "n", "")
        if gate.get("is_channel") or not isinstance(gate.get("gate"), tc.gates.Gate) or gate.get("diagonal"):
            return None
        is_named = name in GATES and gate["gatef"] is getattr(tc.gates, name, None)
        name, arguments = (name, gate.get("parameters", {})) if is_named else ("any", {"unitary": gate["gate"].tensor})
        calls.append((name, tuple(gate["index"]), arguments | {"name": gate["name"], "split": gate["split"]}))
    return calls


add_methods(CompiledCircuit, CHANNELS, READERS)
