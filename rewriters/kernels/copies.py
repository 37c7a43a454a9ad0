"""Loads the optimized copy of a module in its place, however it is imported. Its name and `__file__` stay."""

import os
from importlib.machinery import SourceFileLoader
from types import CodeType


def use_copies(copies: dict[str, str], script: str = "notebook") -> None:
    """The paths are relative to the script's folder."""
    folder = os.path.dirname(os.path.abspath(script))
    paths = {os.path.realpath(os.path.join(folder, name)): os.path.join(folder, copy) for name, copy in copies.items()}
    get_code = SourceFileLoader.get_code

    def get_code_of_copy(loader: SourceFileLoader, name: str) -> CodeType | None:
        copy = paths.get(os.path.realpath(loader.path))
        return get_code(SourceFileLoader(name, copy) if copy else loader, name)

    SourceFileLoader.get_code = get_code_of_copy  # type: ignore[method-assign,assignment]
