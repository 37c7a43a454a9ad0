"""The passes of the circuit compiler."""

from typing import NamedTuple


class Passes(NamedTuple):
    native: bool = True  # run in C++ where that is possible; reroll, fuse and memory are passes of the XLA engine
    sector: bool = True  # keep only the basis states with the right number of ones, where those are few
    mps: bool = True  # keep one tensor for each qubit, where the bonds between them stay small
    gather: bool = True  # take all angles from their arrays at once
    reroll: bool = True  # compile one step, and loop over it
    fuse: bool = True  # apply many gates in each step
    observables: bool = True  # measure all Pauli strings of a state together
    memory: bool = True  # keep few states for the gradient; this rules out forward mode
