"""Makes TensorCircuit contract with saved trees."""

import sys
from pathlib import Path

import tensorcircuit as tc

from .amplitudes import sharing_work
from .contractor import install, memory_limits, saved
from .file_format import load


def use_saved_trees(name: str) -> None:
    """Contract with the trees of a file that lies beside the script.

    A network that it does not hold goes to the script's usual contractor or, if the file sets a limit on memory,
    is searched and sliced now.
    """
    # Found as a module is, since this runtime may be installed elsewhere.
    paths = [Path(folder, name) for folder in sys.path]
    contents = load(next((path for path in paths if path.exists()), paths[0]))
    saved.update(contents.trees)
    memory_limits.extend(filter(None, [contents.max_memory]))
    install()
    tc.basecircuit.BaseCircuit.amplitude = sharing_work(tc.basecircuit.BaseCircuit.amplitude)
