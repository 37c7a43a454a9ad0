"""Reads Matplotlib figures: the data that is given to each plotting call, and what the figure holds in the end."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator, KeysView, ValuesView
from types import FunctionType
from typing import Any

from ..observers.tensorflow_torch import by_value, framework_of
from ..values import is_tracer, leaves, number_kind

Note = Callable[[str, Any], None]  # takes a title, and an array or a text

# The classes with plotting methods, by module. Each plotting function of pyplot, pandas or seaborn calls one of them.
_CLASSES = {
    "matplotlib.axes": "Axes",
    "matplotlib.axes._base": "_AxesBase",
    "matplotlib.axis": "Axis",
    "matplotlib.colorbar": "Colorbar",
    "matplotlib.figure": "FigureBase",
    "matplotlib.projections.polar": "PolarAxes",
    "mpl_toolkits.mplot3d.axes3d": "Axes3D",
}


def watch_plotting_calls(note: Note) -> None:
    for module, name in _CLASSES.items():
        owner = getattr(sys.modules.get(module), name, object)
        for method_name, method in list(vars(owner).items()):
            if type(method) is FunctionType and not method_name.startswith(("_", "get_")):
                setattr(owner, method_name, _noting(method_name, method, note))


def _noting(name: str, method: Callable[..., Any], note: Note) -> Callable[..., Any]:
    @functools.wraps(method)
    def noting(*args: Any, **kwargs: Any) -> Any:
        caller = str(sys._getframe(1).f_globals.get("__name__"))
        result = method(*args, **kwargs)
        if caller == "matplotlib.pyplot" or not caller.startswith(("matplotlib", "mpl_toolkits")):
            # Bound by name, so that it does not matter how an argument is passed, or whether its default is spelt out.
            signature = inspect.signature(method)
            for key, value in list(signature.bind(*args, **kwargs).arguments.items())[1:]:
                parameter = signature.parameters[key]
                for part in value if parameter.kind is parameter.VAR_POSITIONAL else [value]:
                    if part is not parameter.default:
                        _note_data(f"{name} {key}", part, note)
        return result

    return noting


def _note_data(title: str, value: Any, note: Note) -> None:
    import numpy as np

    if isinstance(value, range | KeysView | ValuesView):
        value = list(value)
    if hasattr(value, "to_numpy"):  # of pandas
        value = value.to_numpy()
    if isinstance(value, dict):
        for key in sorted(value, key=str):
            _note_data(f"{title} {key}", value[key], note)
    elif isinstance(value, str):
        note(title, value)
    elif isinstance(value, list | tuple) and _is_flat(value):
        note(title, _floats([by_value(number) for number in value]))
    elif isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and not number_kind(value)):
        for part in value if np.iterable(value) else [str(value)]:
            _note_data(title, part, note)
    elif number_kind(value) and not is_tracer(value):
        note(title, _floats(value.toarray() if hasattr(value, "toarray") else value))
    elif isinstance(value, np.generic) or hasattr(value, "isoformat"):
        note(title, str(value))
    elif not hasattr(value, "draw"):  # a norm or a triangulation; artists are read from the figure
        _note_data(title, {k: x for k, x in getattr(value, "__dict__", {}).items() if number_kind(x)}, note)


def _is_flat(values: Any) -> bool:
    """Tell whether nested sequences hold only numbers and make a regular array."""
    import numpy as np

    if not (values and all(map(number_kind, leaves(values)))):
        return False
    return all(_is_flat(x) for x in values if isinstance(x, list | tuple)) and len(set(map(np.shape, values))) == 1


def _floats(data: Any) -> Any:
    import numpy as np

    array = np.ma.asarray(by_value(data) if framework_of(data) else data)
    return np.ma.filled(array.astype(complex if array.dtype.kind == "c" else float), np.nan)


def contents_of(figure: Any) -> Iterator[tuple[str, Any]]:
    """Yield the arrays and texts of a figure's artists, which a script can also make or change without any call."""
    for kind, data in _artists_data(figure):
        if data is not None:
            yield kind, data if isinstance(data, str) else _floats(data)


def _artists_data(figure: Any) -> Iterator[tuple[str, Any]]:
    yield from (("text", text.get_text()) for text in figure.texts)
    for axes in figure.axes:
        if axes.get_label() == "<colorbar>":
            continue
        yield from (("line", line.get_xydata()) for line in axes.lines)
        yield from (("image", image.get_array()) for image in axes.images)
        yield from (("patch", x.get_patch_transform().transform(x.get_path().vertices)) for x in axes.patches)
        for collection in axes.collections:
            yield from [("points", collection.get_offsets()), ("colours", collection.get_array())]
            if type(collection).__name__.endswith(("LineCollection", "PolyCollection", "PatchCollection")):
                yield from (("outline", path.vertices) for path in collection.get_paths())
        texts = [axes.get_title(), axes.get_xlabel(), axes.get_ylabel(), *(text.get_text() for text in axes.texts)]
        yield from (("text", text) for text in texts + axes.get_legend_handles_labels()[1])
