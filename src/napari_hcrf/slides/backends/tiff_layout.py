"""Sort a TIFF file's pages into the scan, its levels and further pictures, and find its pixel size."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from tifffile import FILETYPE, PHOTOMETRIC, RESUNIT, TiffFile, TiffPageSeries, xml2dict

from napari_hcrf.errors import SlideError
from napari_hcrf.geometry import Pair, Shape
from napari_hcrf.slides import further
from napari_hcrf.slides.limits import SMALL_PIXELS, NotOnePictureError
from napari_hcrf.slides.placing import credible_factor, level_factor, ratios, same_proportions
from napari_hcrf.slides.source import Source
from napari_hcrf.slides.spacing import believable

Picture = list[Any]
"""One page, or the three of a stack of channels."""

_NAMED_ASSOCIATED = re.compile(further.ASSOCIATED_WORDS, re.IGNORECASE)
_DESCRIBED_ASSOCIATED = re.compile(rf"(^|\n|<ImageType>)({further.ASSOCIATED_WORDS})(?![a-z])", re.IGNORECASE)
_UNITS: dict[int, str] = {
    RESUNIT.INCH: "inch",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "µm",
}


def is_aperio(tiff: TiffFile) -> bool:
    """By the description alone: newer releases of tifffile also ask for tiles."""
    return tiff.pages.first.description.startswith("Aperio ")


def main_series(tiff: TiffFile) -> TiffPageSeries:
    """The largest image that is not named as a label or the like."""
    if not tiff.series:
        raise SlideError("it is truncated or damaged (it lists no image)")
    if is_aperio(tiff):
        return tiff.series[0]
    scans = [series for series in tiff.series if not _NAMED_ASSOCIATED.search(series.name or "")]
    return max(scans or tiff.series, key=lambda series: math.prod(_shape(series)))


class Pages:
    """What each page of a file is. `open_picture` gives the pixels of those that do not say."""

    def __init__(
        self, tiff: TiffFile, main: TiffPageSeries, open_picture: Callable[[Picture], Source]
    ) -> None:
        self._tiff, self._main, self._open = tiff, main, open_picture
        planes, is_colour = main.size // main.keyframe.size, main.keyframe.samplesperpixel >= 3
        if is_colour and planes > 1 and not is_aperio(tiff):
            raise NotOnePictureError(f"it holds {planes} pictures; save the one to analyse by itself")
        self.levels: list[Picture] = [_first_picture(main)]
        self.further = list(further.others_of(planes, "focal plane")) if is_colour else []
        if any(page is None or page.parent is not tiff for page in self.levels[0]):
            raise NotOnePictureError("some of its planes are missing or lie in other files")
        is_stack = not is_colour and planes > len(self.levels[0])
        others = [(_first_picture(level), main) for level in main.levels[1:]] if is_stack else self._others()
        scans = [
            picture
            for picture, series in sorted(others, key=lambda other: -math.prod(_shape(other[0][0])))
            if not self._is_accounted_for(picture, series)
        ]
        least = min(SMALL_PIXELS, math.prod(_shape(main)) / 4)
        if not is_aperio(tiff) and any(math.prod(_shape(page)) > least for page, *_ in scans):
            raise NotOnePictureError(f"it holds {len(scans) + 1} pictures; save the one to analyse by itself")
        for page, *_ in scans:
            self.further.append(further.sized(f"page {page.treeindex[0] + 1}", _shape(page)))

    def stated_factors(self) -> list[Pair | None]:
        return [self._stated_factor(level) for level in self.levels]

    def _stated_factor(self, picture: Picture) -> Pair | None:
        first, own = self._main.keyframe, picture[0].aspage()
        is_comparable = own.resolutionunit == first.resolutionunit
        return ratios([_pixel_in_units(first), _pixel_in_units(own)])[1] if is_comparable else None

    def _others(self) -> Iterator[tuple[Picture, TiffPageSeries | None]]:
        """Every picture but the scan, also those that tifffile puts in no series."""
        listed: set[int] = set()
        for series in self._tiff.series:
            for level in series.levels:
                pages = [page for page in level if page is not None and page.parent is self._tiff]
                listed.update(page.offset for page in pages)
                if level is self._main or len(pages) < len(level):
                    continue
                if level.keyframe.samplesperpixel >= 3 and series is not self._main:
                    yield from (([page], series) for page in pages)
                else:
                    yield _first_picture(level), series
        every = (self._tiff.pages.get(number) for number in range(len(self._tiff.pages)))
        yield from (([page], None) for page in every if page.offset not in listed and page.size)

    def _is_accounted_for(self, picture: Picture, series: TiffPageSeries | None) -> bool:
        """Whether it is a label or the like, or a smaller copy of the scan. A copy may be kept as a level."""
        page, main = picture[0].aspage(), self._main
        if series is not main and _is_associated(page, series):
            return True
        full, shape = _shape(main), _shape(page)
        tile = (page.tilelength, page.tilewidth) if page.is_tiled else (1, 1)
        factor = credible_factor(full, shape, tile, self._stated_factor(picture))
        if factor is None and shape[0] * 1.4 < full[0] and same_proportions(full, shape):
            factor = level_factor(full, shape)
        is_aperio_level = series is main and main.kind == "svs" and factor is not None
        is_declared = page.is_reduced or is_aperio_level or (series is main and page.is_subifd)
        if not is_declared and not self._looks_like_a_copy(picture, factor):
            return self._lacks_stain(picture)
        is_alike = _storage(picture) == _storage(self.levels[0])
        if is_alike and (series is main or (factor and (page.is_reduced or page.is_tiled))):
            self.levels.append(picture)
        return True

    def _looks_like_a_copy(self, picture: Picture, factor: Pair | None) -> bool:
        full = _shape(self._main)
        if factor is None:
            return False
        # Against the coarsest level that has no padding, which is the quickest to read.
        finer = [level for level in self.levels if same_proportions(full, _shape(level[0]))][-1]
        down, across = level_factor(full, _shape(finer[0]))
        with suppress(SlideError):
            for large, ratio in ((finer, (factor[0] / down, factor[1] / across)), (self.levels[0], factor)):
                if further.shows_the_same(self._open(picture), self._open(large), ratio):
                    return True
        return False

    def _lacks_stain(self, picture: Picture) -> bool:
        with suppress(SlideError):
            source = self._open(picture)
            return (source.brightfield or picture[0].keyframe.bitspersample == 1) and further.lacks_stain(
                source
            )
        return False


def _first_picture(series: TiffPageSeries) -> Picture:
    key = series.keyframe
    count = 3 if series.size // key.size == 3 and key.samplesperpixel == 1 else 1
    return [series[0 if series.is_truncated else i] for i in range(count)]


def _storage(picture: Picture) -> tuple[object, ...]:
    key = picture[0].keyframe
    return key.dtype, key.samplesperpixel, key.photometric == PHOTOMETRIC.PALETTE, len(picture)


def _is_associated(page: Any, series: TiffPageSeries | None) -> bool:
    # In these kinds tifffile names pages by their place in the file, and real labels have no tiles.
    is_named = series is not None and not (series.kind in ("svs", "qpi") and page.is_tiled)
    return bool(
        page.subfiletype & (FILETYPE.MASK | FILETYPE.MACRO)
        or _DESCRIBED_ASSOCIATED.search(page.description)
        or further.is_associated(str(page.tags.valueof("PageName", "")))
        or (series is not None and is_named and further.is_associated(series.name))
    )


def stated_spacing(tiff: TiffFile, main: TiffPageSeries) -> Pair | None:
    page = main.keyframe
    # Aperio's way, which Motic and others follow under their own names.
    if not tiff.is_ome and (found := re.search(r"\|\s*MPP\s*=\s*([^|\s]+)", page.description)):
        return believable(found[1], found[1])
    if tiff.is_ome and (pixels := _ome_pixels(tiff, _shape(main))):
        units = pixels.get("PhysicalSizeYUnit", "µm"), pixels.get("PhysicalSizeXUnit", "µm")
        return believable(pixels.get("PhysicalSizeY"), pixels["PhysicalSizeX"], units)
    unit = (tiff.imagej_metadata or {}).get("unit", _UNITS.get(page.resolutionunit))
    size = _pixel_in_units(page)
    return size and believable(*size, (unit, unit))


def _pixel_in_units(page: Any) -> Pair | None:
    """Height and width of a pixel by the resolution tags, in the page's own unit."""
    fractions = [page.tags.valueof(name, (0, 0))[:2] for name in ("YResolution", "XResolution")]
    if not all(pixels and length for pixels, length in fractions):
        return None
    down, across = (1 / (pixels / length) for pixels, length in fractions)
    return down, across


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


def _shape(page_or_series: Any) -> Shape:
    return page_or_series.keyframe.imagelength, page_or_series.keyframe.imagewidth
