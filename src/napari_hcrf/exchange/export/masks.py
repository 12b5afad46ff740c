"""The mask and probability formats: 8-bit pictures at the slide's full size."""

import numpy as np

from napari_hcrf.exchange.destination import new_file, new_folder
from napari_hcrf.exchange.export.order import Order
from napari_hcrf.exchange.export.picture import Picture
from napari_hcrf.exchange.export.png import write_png
from napari_hcrf.exchange.export.pyramids import is_exported_zarr, write_tiff, write_zarr
from napari_hcrf.exchange.formats import is_tiff
from napari_hcrf.review.known import CLASS_GREYS, UNKNOWN, Known, table
from napari_hcrf.review.planes import Plane
from napari_hcrf.review.reading import Reading
from napari_hcrf.store.run import CERTAIN

_GREYS = table(CLASS_GREYS | {Known.MODEL_TUMOUR: 255, Known.NOT_ANALYSED: UNKNOWN})
_RESERVED = {
    CLASS_GREYS[Known.UNSURE]: "unsure",
    CLASS_GREYS[Known.DYSPLASIA]: "dysplasia",
    UNKNOWN: "not analysed",
}


def write_mask(order: Order) -> None:
    _write(order, order.reading.plane(_GREYS), "mask", "255 is tumour")


def write_probability(order: Order) -> None:
    _write(order, probability_plane(order.reading), "probability", "255 is a probability of 1")


def probability_plane(reading: Reading) -> Plane:
    """Probability × 255, stepping over the greys that have a meaning. A reader's word is certain."""
    levels = np.round(np.arange(CERTAIN + 1) * 255 / CERTAIN).astype(np.uint8)
    levels[np.isin(levels, list(_RESERVED))] += 1
    return reading.plane(_GREYS, lambda maps: levels[maps.probability])


def _write(order: Order, plane: Plane, name: str, meaning: str) -> None:
    out, record = order.out, order.reading.record
    greys = _RESERVED | ({UNKNOWN: "not marked"} if order.reading.only_marks else {})
    meanings = "; ".join([meaning, *(f"{grey} is {words}" for grey, words in greys.items())])
    picture = Picture(
        plane.read, record.shape, record.spacing_um, name, f"{meanings}. {order.reading.notice}"
    )
    if out.suffix.lower() == ".zarr":
        with new_folder(out, replace=is_exported_zarr(out)) as scratch:
            write_zarr(picture, scratch, order.progress)
    else:
        with new_file(out) as scratch:
            (write_tiff if is_tiff(out) else write_png)(picture, scratch, order.progress)
