"""The drop-in for `tc.Circuit`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorcircuit as tc

from ..arrays import Array, is_traced, library, untraced
from ..engines import sector
from ..engines.choice import Engine, engine_for
from ..engines.mps import exact
from ..engines.native import engine as native
from . import gather_pass, noise, observables, observer
from .recorder import Recorder, add_methods, as_tensor, flat_start, frozen, replay
from .tape import CHANNELS, GATES, Evolution, Structure, Tape

# The state is dense, which TensorCircuit's need not be.
MOST_QUBITS = 26
# An MPS takes the place of a state that fits only if that has this many amplitudes for each cubed bond.
MPS_ADVANTAGE = 256
FEWEST_QUBITS_FOR_MPS = 20
# These depend on the final state alone.
READERS = ("measure", "measure_jit", "perfect_sampling", "sample")

_Stock = tc.Circuit
_TOO_WIDE = f"it has more than {MOST_QUBITS} qubits, and no small MPS gives what is read"
_SHAPES = {"default": (-1,), "ket": (-1, 1), "bra": (1, -1)}


class CompiledCircuit(Recorder, _Stock):  # type: ignore[misc,valid-type]
    _stock = _Stock
    _most_qubits = math.inf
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
        if not (self._passes.sector and tape.has_only_gates and sector.FEWEST_QUBITS <= tape.qubits <= MOST_QUBITS):
            return None

        def found() -> sector.Sector | None:
            # A traced start may be zero outside a sector, and still have a derivative there.
            if is_traced(start := untraced(self.inputs)):
                return None
            return sector.sector_for(tape, None if start is None else np.asarray(start).ravel())

        return self._remembered("sector", found)

    def _in_sector(self, own: sector.Sector) -> Array:
        def amplitudes() -> Array:
            start = None if self.inputs is None else flat_start(untraced(self.inputs))
            return observer.current.computed(own.amplitudes(self._numbers()[0], tc.dtypestr, start), sector.NAME)

        return self._remembered("amplitudes", amplitudes)

    def _sites(self) -> exact.Sites | None:
        """Return the plan of an exact MPS, if that is far cheaper than the full state."""
        tape = self._tape
        if tape.qubits < FEWEST_QUBITS_FOR_MPS or not self._passes.mps or "state" in self._cached:
            return None
        if self.inputs is not None or self._collapsed is not None or tape.channels:
            return None

        def found() -> exact.Sites | None:
            bond = (
                exact.LARGEST_BOND if tape.qubits > MOST_QUBITS else round((2**tape.qubits / MPS_ADVANTAGE) ** (1 / 3))
            )
            structure = Structure(tape.qubits, tuple(tape.ops), tuple(tape.exponents), tape.unitary)
            return exact.sites_of(structure, (tape.angles.size, tape.entries.size), tc.dtypestr, bond)

        return self._remembered("sites", found)

    def _in_sites(self, sites: exact.Sites) -> Array:
        return self._remembered(
            "tensors", lambda: observer.current.computed(sites.padded(*self._numbers()), exact.NAME)
        )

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
        if self._nqubits <= MOST_QUBITS:
            return self._remembered("circuit", lambda: _Stock(self._nqubits, inputs=self.wavefunction()))
        if self._sites():
            return self._remembered("circuit", lambda: _Stock(self._nqubits, mps_inputs=self.get_quvector()))
        self._hand_over(_TOO_WIDE)
        return self

    def get_quvector(self) -> Any:
        if isinstance(self, Recorder) and (sites := self._sites()):
            return exact.as_quvector(sites.tensors(self._in_sites(sites)))
        return _Stock.get_quvector(self._at_final_state() if isinstance(self, Recorder) else self)

    quvector = get_quvector

    def wavefunction(self, form: str = "default") -> Array:
        return as_tensor(frozen(self._state()).reshape(_SHAPES[form]))

    state = wavefunction

    def probability(self) -> Array:
        return as_tensor(self._state().real ** 2 + self._state().imag ** 2)

    def amplitude(self, l: Any) -> Array:  # noqa: E741  (TensorCircuit's name for it)
        if isinstance(l, str) and len(l) == self._nqubits <= MOST_QUBITS and set(l) <= {"0", "1"}:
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
        if sites := self._sites():
            return self._of_mps(lambda: self._in_sites(sites), letters)
        if self._nqubits > MOST_QUBITS:
            return None
        return as_tensor(gather_pass.measure(self._engine().expectations, self._state(), string, tc.dtypestr))

    def _of_operators(self, ops: observables.Factors, options: dict[str, Any]) -> Array | None:
        if not self._measures_state(options):
            return None
        if self._nqubits > MOST_QUBITS:
            return self._at_final_state().expectation(*ops, reuse=False) if self._sites() else None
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


def _unless_wide(name: str) -> Callable[..., Any]:
    on_full_state = getattr(CompiledCircuit, name)

    def method(self: Any, *args: Any, **options: Any) -> Any:
        if isinstance(self, Recorder) and self._nqubits > MOST_QUBITS:
            self._hand_over(_TOO_WIDE)
        return (on_full_state if isinstance(self, Recorder) else getattr(type(self), name))(self, *args, **options)

    return method


add_methods(CompiledCircuit, CHANNELS, READERS)
for _name in ("state", "wavefunction", "probability", "apply_general_kraus", *CHANNELS):
    setattr(CompiledCircuit, _name, _unless_wide(_name))
