"""Find the picture among a TIFF file's pages, and its pixel size."""

import math
import re
from typing import Any

from tifffile import RESUNIT, TiffFile, TiffPageSeries, xml2dict

from napari_hcrf.errors import SlideError
from napari_hcrf.geometry import Pair, Shape
from napari_hcrf.slides.limits import ASSOCIATED_PIXELS, NotOnePictureError
from napari_hcrf.slides.spacing import believable, from_resolution

ASSOCIATED = re.compile("label|macro|thumbnail|overview|preview|mask", re.IGNORECASE)


def main_series(tiff: TiffFile) -> TiffPageSeries:
    """The largest image. A second scan beside it is refused, as it would go unseen by the verdict."""
    if not tiff.series:
        raise SlideError("it is truncated or damaged (it lists no image)")
    if tiff.is_svs:
        return tiff.series[0]
    scans = [series for series in tiff.series if not ASSOCIATED.search(series.name or "")] or tiff.series
    main = max(scans, key=lambda series: math.prod(_shape(series)))
    least = min(ASSOCIATED_PIXELS, math.prod(_shape(main)) / 4)
    others = [s for s in scans if s is not main and math.prod(_shape(s)) > least and not _is_copy(s, main)]
    if others:
        raise NotOnePictureError(f"it holds {len(others) + 1} pictures; save the one to analyse by itself")
    return main


def level_pages(tiff: TiffFile, main: TiffPageSeries) -> list[list[Any]]:
    """For each level, finest first, its one page or the three of a stack of channels."""
    # tifffile joins only levels that are 2, 3 or 4 times apart.
    loose = [
        level
        for series in tiff.series
        if series is not main and series.keyframe.is_reduced and not ASSOCIATED.search(series.name or "")
        for level in series.levels
        if _is_copy(level, main) and (level.axes, level.dtype) == (main.axes, main.dtype)
    ]
    by_shape = {_shape(level): level for level in (*loose, *main.levels)}
    planes = main.size // main.keyframe.size
    if main.keyframe.samplesperpixel >= 3 and planes > 1 and not tiff.is_svs:
        raise NotOnePictureError(f"it holds {planes} pictures; save the one to analyse by itself")
    count = 3 if planes == 3 and main.keyframe.samplesperpixel == 1 else 1
    levels = [by_shape[shape] for shape in sorted(by_shape, reverse=True)]
    pages = [[level[0 if main.is_truncated else i] for i in range(count)] for level in levels]
    if any(page is None or page.parent is not tiff for level in pages for page in level):
        raise NotOnePictureError("some of its planes are missing or lie in other files")
    return pages


def stated_spacing(tiff: TiffFile, main: TiffPageSeries) -> Pair | None:
    page = main.keyframe
    if tiff.is_svs and (found := re.search(r"\|\s*MPP\s*=\s*([^|\s]+)", page.description)):
        return believable(found[1], found[1])
    if tiff.is_ome and (pixels := _ome_pixels(tiff, _shape(main))):
        units = pixels.get("PhysicalSizeYUnit", "µm"), pixels.get("PhysicalSizeXUnit", "µm")
        return believable(pixels.get("PhysicalSizeY"), pixels["PhysicalSizeX"], units)
    if "XResolution" not in page.tags or "YResolution" not in page.tags:
        return None
    unit: dict[int, str] = {
        RESUNIT.INCH: "inch",
        RESUNIT.CENTIMETER: "cm",
        RESUNIT.MILLIMETER: "mm",
        RESUNIT.MICROMETER: "µm",
    }
    (across, per_across), (down, per_down) = (
        page.tags["XResolution"].value[:2],
        page.tags["YResolution"].value[:2],
    )
    if not per_across or not per_down:
        return None
    stated = (tiff.imagej_metadata or {}).get("unit", unit.get(page.resolutionunit))
    return from_resolution(across / per_across, down / per_down, stated)


def _ome_pixels(tiff: TiffFile, shape: Shape) -> dict[str, Any] | None:
    try:
        images = xml2dict(tiff.ome_metadata or "")["OME"]["Image"]
    except (SyntaxError, KeyError):
        return None
    for image in images if isinstance(images, list) else [images]:
        pixels = image.get("Pixels", {})
        if (pixels.get("SizeY"), pixels.get("SizeX")) == shape and "PhysicalSizeX" in pixels:
            return pixels
    return None


def _shape(series: TiffPageSeries) -> Shape:
    return series.keyframe.imagelength, series.keyframe.imagewidth


def _is_copy(series: TiffPageSeries, main: TiffPageSeries) -> bool:
    """Whether it is smaller than `main` and of the same proportions."""
    (rows, columns), (full_rows, full_columns) = _shape(series), _shape(main)
    return (
        rows * 1.4 < full_rows and abs(rows * full_columns - columns * full_rows) <= full_rows + full_columns
    )
