"""Make one overlay layer, and put a window's pixels into it."""

import numpy as np
from napari.layers import Labels
from napari.utils.colormaps import DirectLabelColormap

from napari_hcrf.gui.layers.drawing import ATTENTION, ERASED, OVERLAYS

OVERLAY_KEY = "hcrf_overlay"
_BRUSH_PX = 30


def new_layer(name: str) -> Labels:
    overlay = OVERLAYS[name]
    colours = {None: "transparent", 0: "transparent"} | {
        int(value): c for value, c in overlay.colours.items()
    }
    layer = Labels(
        np.zeros((2, 2), np.uint8),
        name=name,
        # napari's eraser paints the background value.
        colormap=DirectLabelColormap(color_dict=colours, background_value=ERASED if name == ATTENTION else 0),
        opacity=overlay.opacity,
        features={"index": list(map(int, overlay.meanings)), "shows": list(overlay.meanings.values())},
        metadata={OVERLAY_KEY: name},
    )
    layer.brush_size = _BRUSH_PX
    return layer


def fill_layer(layer: Labels, labels: np.ndarray, placement: np.ndarray) -> None:
    """Change only what differs, as napari redraws after every change."""
    moved = not np.array_equal(layer.affine.affine_matrix, placement)
    if layer.data.shape != labels.shape:
        layer.data = labels
        layer.editable = layer.metadata[OVERLAY_KEY] == ATTENTION
    elif not np.array_equal(layer.data, labels):
        layer.data[...] = labels
        if not moved:
            layer.refresh(extent=False)
    if moved:
        layer.affine = placement
        layer.brush_size = layer.brush_size  # The cursor follows the new pixel size.
