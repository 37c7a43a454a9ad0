"""Runs the tasks of process pools in the observed trial's own process, where their circuits can be seen.

The script behaves as if one forked worker took every task: that worker gets copies of its arguments, of the user's
global containers and of the random state. Timed trials use real workers.
"""

import contextlib
import copy
import functools
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from types import SimpleNamespace
from typing import Any

from .. import user_frames
from ..import_hooks import ImportWatcher

_CHANNELS = ("multiprocessing.queues", "multiprocessing.connection", "multiprocessing.managers")
_SIGNALS = [f"multiprocessing.synchronize.{name}" for name in ("Barrier", "Condition", "Event")]


def _copied(value: Any) -> Any:
    """Copy containers and NumPy's arrays, which a task could change for its caller."""
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    if type(value) is dict:
        return {key: _copied(part) for key, part in value.items()}
    if str(type(value).__module__).startswith("numpy.random"):
        return copy.deepcopy(value)
    # An array that does not own its data may lie in memory that is shared on purpose.
    is_own_array = type(value).__name__ == "ndarray" and type(value.base).__name__ in ("NoneType", "ndarray")
    return copy.copy(value) if is_own_array or isinstance(value, dict | list | set | bytearray) else value


def _users_globals() -> list[dict[str, Any]]:
    spaces = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    return list({id(space): space for space in spaces if space.get("__file__") in user_frames.loaded}.values())


def _talks_to_workers(given: Iterable[Any]) -> bool:
    """Tell a script whose tasks may wait for each other, or for their caller. Those need real workers."""
    kinds = [type(value) for values in (given, *(x.values() for x in _users_globals())) for value in values]
    processes = sys.modules.get("multiprocessing")
    has_channel = any(x.__module__ in _CHANNELS or f"{x.__module__}.{x.__name__}" in _SIGNALS for x in kinds)
    return has_channel or bool(processes and processes.active_children())


class _Worker(Executor):
    def __init__(self, initializer: Callable[..., Any] | None = None, initargs: Iterable[Any] = ()) -> None:
        self.spaces = [
            (x, {k: v if k.startswith("__") else _copied(v) for k, v in x.items()}) for x in _users_globals()
        ]
        self.generators = [(random.getstate, random.setstate)]
        if numpy := sys.modules.get("numpy.random"):
            self.generators.append((numpy.get_state, numpy.set_state))
        self.states = [get() for get, _ in self.generators]
        if initializer:
            self.run(initializer, *initargs)

    def _swap(self) -> None:
        """Exchange the caller's state and the worker's."""
        for at, (space, other) in enumerate(self.spaces):
            self.spaces[at] = space, dict(space)
            space.update(other)
            for name in space.keys() - other.keys():
                del space[name]
        for at, (get, put) in enumerate(self.generators):
            other_state, self.states[at] = self.states[at], get()
            put(other_state)

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._swap()
        try:
            return _copied(function(*_copied(args), **_copied(kwargs)))
        finally:
            self._swap()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Future[Any]":
        return _future_of(functools.partial(self.run, fn, *args, **kwargs))


def _future_of(work: Callable[[], Any]) -> "Future[Any]":
    future: Future[Any] = Future()

    def hand_over(_: object, error: BaseException | None, __: object) -> bool:
        """Like a real pool, raise a task's error only where its result is fetched."""
        if isinstance(error, Exception):
            future.set_exception(error)
        return isinstance(error, Exception)

    with contextlib.ExitStack() as stack:
        stack.push(hand_over)
        future.set_result(work())
    return future


def _async_result(work: Callable[[], Any], callback: Any, error_callback: Any) -> SimpleNamespace:
    error = (future := _future_of(work)).exception()
    if handler := error_callback if error else callback:
        handler(error or future.result())
    return SimpleNamespace(
        get=future.result, wait=lambda timeout=None: None, ready=future.done, successful=lambda: error is None
    )


class _Pool(contextlib.AbstractContextManager["_Pool"]):
    """Has the methods of `multiprocessing.Pool`."""

    def __init__(self, worker: _Worker, processes: int) -> None:
        self.worker, self._processes = worker, processes

    def apply(self, func: Any, args: Any = (), kwds: Any = None) -> Any:
        return self.worker.run(func, *args, **kwds or {})

    def starmap(self, func: Any, iterable: Any, chunksize: Any = None) -> list[Any]:
        return [self.apply(func, args) for args in list(iterable)]

    def map(self, func: Any, iterable: Any, chunksize: Any = None) -> list[Any]:
        return self.starmap(func, zip(iterable))

    def imap(self, func: Any, iterable: Any, chunksize: Any = 1) -> Iterator[Any]:
        return self.worker.map(func, iterable)

    imap_unordered = imap

    def apply_async(
        self, func: Any, args: Any = (), kwds: Any = None, callback: Any = None, error_callback: Any = None
    ) -> SimpleNamespace:
        return _async_result(lambda: self.apply(func, args, kwds), callback, error_callback)

    def starmap_async(
        self, func: Any, iterable: Any, chunksize: Any = None, callback: Any = None, error_callback: Any = None
    ) -> SimpleNamespace:
        return _async_result(lambda: self.starmap(func, iterable), callback, error_callback)

    def map_async(self, func: Any, iterable: Any, *args: Any, **kwargs: Any) -> SimpleNamespace:
        return self.starmap_async(func, zip(iterable), *args, **kwargs)

    def __exit__(self, *_: object) -> None:
        pass

    close = join = terminate = __exit__


def _is_for_the_script() -> bool:
    """Tell the script's pools, also those that tqdm makes for it, from those of a library's own."""
    frame = sys._getframe(1)
    while frame.f_back and user_frames.module_of(frame) in (user_frames.HARNESS, "tqdm"):
        frame = frame.f_back
    return user_frames.is_user(frame)


def attach(imports: ImportWatcher, on_pool: Callable[[], None]) -> None:
    """`on_pool` is called whenever a pool's tasks are about to run in this process."""

    def worker_for(initializer: Any = None, initargs: Any = ()) -> _Worker | None:
        if not _is_for_the_script() or _talks_to_workers(initargs):
            return None
        on_pool()
        return _Worker(initializer, initargs)

    def watch_multiprocessing(module: Any) -> None:
        real = module.context.BaseContext.Pool

        def pool(
            context: Any, processes: Any = None, initializer: Any = None, initargs: Any = (), *more: Any, **kwargs: Any
        ) -> Any:
            if worker := worker_for(initializer, initargs):
                return _Pool(worker, processes or context.cpu_count())
            return real(context, processes, initializer, initargs, *more, **kwargs)

        module.context.BaseContext.Pool = pool
        module.Pool = module.context._default_context.Pool

    def watch_futures(module: Any) -> None:
        def new(kind: type, *args: Any, **kwargs: Any) -> Any:
            given = dict(zip(("max_workers", "mp_context", "initializer", "initargs"), args, strict=False)) | kwargs
            is_plain = kind is module.ProcessPoolExecutor
            worker = worker_for(given.get("initializer"), given.get("initargs", ())) if is_plain else None
            return worker or object.__new__(kind)

        module.ProcessPoolExecutor.__new__ = new

    def watch_joblib(module: Any) -> None:
        real = module.Parallel.__call__

        def call(parallel: Any, iterable: Any) -> Any:
            has_processes = type(parallel._backend).__name__ in ("LokyBackend", "MultiprocessingBackend")
            if not (has_processes and parallel.n_jobs != 1 and _is_for_the_script()):
                return real(parallel, iterable)
            # Also where tasks talk to each other, since instrumented functions cannot be sent to joblib's workers.
            on_pool()
            worker = _Worker()
            results = [worker.run(function, *args, **kwargs) for function, args, kwargs in list(iterable)]
            return iter(results) if parallel.return_generator else results

        module.Parallel.__call__ = call

    imports.after("multiprocessing", watch_multiprocessing)
    imports.after("concurrent.futures.process", watch_futures)
    imports.after("joblib", watch_joblib)
