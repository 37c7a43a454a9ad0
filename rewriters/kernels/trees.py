"""Makes TensorCircuit contract with saved trees."""

from pathlib import Path

import tensorcircuit as tc

from .tree_amplitudes import sharing_work
from .tree_contractor import install, saved
from .tree_file import load


def use_saved_trees(name: str) -> None:
    """The file lies beside this folder. A network that it does not hold goes to the script's usual contractor."""
    saved.update(load(Path(__file__).parents[1] / name))
    install()
    tc.basecircuit.BaseCircuit.amplitude = sharing_work(tc.basecircuit.BaseCircuit.amplitude)
