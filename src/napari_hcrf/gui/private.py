"""Every use of napari's private names, so that a new release of napari means reading one file."""

from typing import Any

from qtpy.QtWidgets import QMainWindow, QWidget


def unwrapped(viewer: Any) -> Any:
    """The viewer itself. napari hands widgets a proxy, which hides its identity."""
    return getattr(viewer, "__wrapped__", viewer)


def main_window(viewer: Any) -> QMainWindow:
    return viewer.window._qt_window


def canvas_widget(viewer: Any) -> QWidget:
    """The widget that the slide is drawn in."""
    return viewer.window._qt_viewer.canvas.native


def layer_docks(viewer: Any) -> list[QWidget]:
    """napari's layer controls and layer list, which its Window menu brings back."""
    return [viewer.window._qt_viewer.dockLayerControls, viewer.window._qt_viewer.dockLayerList]


def is_mid_stroke(labels: Any) -> bool:
    return bool(labels._block_history)


def polygon_in_progress(labels: Any) -> Any:
    """What holds, as `points`, the corners of the polygon that napari's tool is drawing."""
    return labels._overlays["polygon"]
