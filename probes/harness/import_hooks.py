"""Runs a callback right after the script has imported a module."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Callback = Callable[[Any], None]


class ImportWatcher:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Callback]] = defaultdict(list)
        sys.meta_path.insert(0, self)

    def after(self, name: str, callback: Callback) -> None:
        if name in sys.modules:
            callback(sys.modules[name])
        else:
            self.waiting[name].append(callback)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.waiting:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_then_notify(module: ModuleType) -> None:
            execute(module)
            for callback in self.waiting.pop(module.__name__, []):
                callback(module)

        loader.exec_module = execute_then_notify
        return spec
