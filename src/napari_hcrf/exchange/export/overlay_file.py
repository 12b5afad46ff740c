"""The overlay format: a picture above its legend, or the whole slide as a pyramid."""

from napari_hcrf.exchange.destination import new_file
from napari_hcrf.exchange.export.legend import with_legend
from napari_hcrf.exchange.export.order import Order
from napari_hcrf.exchange.export.overlay import Overlay
from napari_hcrf.exchange.export.picture import Picture
from napari_hcrf.exchange.export.pyramids import write_tiff
from napari_hcrf.exchange.formats import is_tiff

_SIDES_PX = 640, 3000


def write_overlay(order: Order) -> None:
    reading, box = order.reading, order.shown_box()
    with reading.slide() as slide, new_file(order.out) as scratch:
        overlay = Overlay(reading, slide, order.style)
        if is_tiff(order.out):
            spacing_um = reading.record.spacing_um
            picture = Picture(overlay.read, box.shape, spacing_um, "overlay", reading.notice, rgb=True)
            write_tiff(picture, scratch, order.progress)
        else:
            page = with_legend(*overlay.picture(box, _SIDES_PX, order.progress), overlay)
            page.save(scratch, quality=90, compress_level=1)
