"""A figure for a paper: plain H&E beside the overlay, at a chosen width and dpi."""

from PIL import Image, ImageDraw

from napari_hcrf.exchange.destination import new_file
from napari_hcrf.exchange.export.legend import caption_strip, font, scale_bar
from napari_hcrf.exchange.export.order import Order
from napari_hcrf.exchange.export.overlay import Overlay
from napari_hcrf.progress import part

_GAP_MM = 2
_TEXT_PT, _LINE_PT = 7, 0.6


def write_figure(order: Order) -> None:
    reading, page, box = order.reading, order.page, order.shown_box()
    width, em = round(page.width_mm / 25.4 * page.dpi), round(_TEXT_PT / 72 * page.dpi)
    panel_px = (width - round(_GAP_MM / 25.4 * page.dpi)) // 2
    down, across = reading.record.spacing_um or (1, 1)
    size = panel_px, max(round(panel_px * box.shape[0] * down / (box.shape[1] * across)), 1)
    page.check_height(size[1])
    with reading.slide() as slide, new_file(order.out) as scratch:
        line_px = max(round(_LINE_PT / 72 * page.dpi), 1)
        overlay = Overlay(reading, slide, order.style, line_px, heat_under_marks=True)
        panels = []
        for place, drawn in enumerate((Overlay(reading, slide, "plain"), overlay)):
            picture, _ = drawn.picture(box, (max(size), 2 * max(size)), part(order.progress, place / 2, 0.45))
            panels.append(picture.resize(size, Image.Resampling.LANCZOS))
            if reading.record.spacing_um:
                draw_scale_bar(panels[-1], box.shape[1] * across, em)
        strip = caption_strip(overlay, width, em) if page.caption else Image.new("RGB", (width, 0))
        figure = Image.new("RGB", (width, size[1] + strip.height), "white")
        for picture, corner in zip(
            (*panels, strip), ((0, 0), (width - panel_px, 0), (0, size[1])), strict=True
        ):
            figure.paste(picture, corner)
        options = {"compression": "tiff_lzw"} if "tif" in order.out.suffix.lower() else {"quality": 95}
        figure.save(scratch, dpi=(page.dpi, page.dpi), **options)


def draw_scale_bar(panel: Image.Image, width_um: float, em: int) -> None:
    share, words = scale_bar(width_um)
    draw, length, foot = ImageDraw.Draw(panel), round(share * panel.width), panel.height - em
    plate = max(length, round(font(em).getlength(words)))
    draw.rectangle((em // 2, foot - em * 7 // 4, em * 3 // 2 + plate, foot + em // 2), "white")
    draw.rectangle((em, foot - em // 4, em + length - 1, foot), "black")
    draw.text((em, foot - em // 2), words, "black", font(em), anchor="ls")
