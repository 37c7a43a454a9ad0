"""The data in a Matplotlib figure."""

from typing import Any


def plotted_data(figure: Any) -> tuple[list[tuple[str, Any]], list[str]]:
    """The arrays that a figure draws, each with its kind, and its texts."""
    import numpy as np

    arrays: list[tuple[str, Any]] = []
    texts = [text.get_text() for text in figure.texts]
    for axes in figure.axes:
        if axes.get_label() == "<colorbar>":
            continue
        arrays += [("line", line.get_xydata()) for line in axes.lines]
        arrays += [("image", image.get_array()) for image in axes.images]
        for patch in axes.patches:
            arrays.append(("patch", patch.get_patch_transform().transform(patch.get_path().vertices)))
        for collection in axes.collections:
            arrays += [("points", collection.get_offsets()), ("colours", collection.get_array())]
            if type(collection).__name__.endswith(("LineCollection", "PolyCollection")):
                arrays += [("outline", path.vertices) for path in collection.get_paths()]
        texts += [axes.get_title(), axes.get_xlabel(), axes.get_ylabel()]
        texts += [text.get_text() for text in axes.texts] + axes.get_legend_handles_labels()[1]
    filled = [(kind, np.ma.filled(np.ma.asarray(data, float), np.nan)) for kind, data in arrays if data is not None]
    return filled, texts
