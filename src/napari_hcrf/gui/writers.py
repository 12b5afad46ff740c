"""napari's Save menu. A layer holds only what is in view, so these write its whole result instead."""

from pathlib import Path
from typing import Any

from napari.utils.notifications import show_warning

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.export import export
from napari_hcrf.exchange.formats import FORMATS
from napari_hcrf.gui.layers.drawing import PROBABILITY
from napari_hcrf.gui.layers.overlays import RESULT_KEY
from napari_hcrf.gui.session import SESSIONS


def write_layer(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """The probability layer as probability, and any other as the mask, unless the suffix names a document."""
    metadata = attributes.get("metadata", {})
    if RESULT_KEY not in metadata and Path(path).suffix.lower() in (".tif", ".tiff"):
        # napari chooses a writer by suffix alone, so it may hand over a user's own labels.
        from napari_builtins.io import napari_write_labels

        return [written] if (written := napari_write_labels(path, data, attributes)) else []
    return _write(path, [metadata], "probability" if metadata.get("hcrf_overlay") == PROBABILITY else "mask")


def write_slide(path: str, layers: list[tuple[Any, dict[str, Any], str]]) -> list[str]:
    """A slide with its layers as an overlay, unless the suffix names a document."""
    return _write(path, [attributes.get("metadata", {}) for _, attributes, _ in layers], "overlay")


def _write(path: str, layers: list[dict[str, Any]], picture: str) -> list[str]:
    result = next((metadata[RESULT_KEY] for metadata in layers if RESULT_KEY in metadata), None)
    if result is None:
        raise ExchangeError("Select the Attention or Probability layer of a slide to save it in this format.")
    options = {}
    for current in (session.current for session in SESSIONS):
        if current.review is not None and current.review.result.path == result:
            current.flush()
            options = current.review.export_options()
    suffix = Path(path).suffix.lower()
    documents = (name for name, row in FORMATS.items() if suffix in row.suffixes and not row.is_picture)
    format = next(documents, picture)
    if caveat := export(result, format, path, **options):
        show_warning(caveat)
    return [path]
