"""The slide and its overlays as napari layers."""
