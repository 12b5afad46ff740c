"""Slides into napari layers, and image layers back into slides.

napari imports this module to ask about every dropped file, so the rest is imported when needed.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_hcrf.errors import SlideError
from napari_hcrf.slides.formats import SCANNER_SUFFIXES, kind_of

if TYPE_CHECKING:
    from napari_hcrf.geometry import Pair
    from napari_hcrf.slides.slide import Slide

SLIDE_KEY = "hcrf_slide"
LayerData = tuple[Any, dict[str, Any], str]


def get_reader(path: str | os.PathLike[str] | Sequence[str]) -> Callable[..., list[LayerData]] | None:
    """A reader for scanners' slides and for bright colour pictures; None for what is another reader's."""
    if not isinstance(path, str | os.PathLike):
        return get_reader(path[0]) if len(path) == 1 else None
    from napari_hcrf.slides.limits import NotOnePictureError
    from napari_hcrf.slides.opening import open_slide

    scanned = Path(path).suffix.lower() in SCANNER_SUFFIXES
    if not scanned and kind_of(Path(path)) is None and not _is_empty(Path(path)):
        return None
    try:
        slide = open_slide(path)
    except NotOnePictureError as error:
        return partial(_refuse, error) if scanned else None
    except SlideError as error:
        return partial(_refuse, error)
    if scanned or kind_of(Path(path)) in ("dicom", "folder") or _shows_brightfield(slide):
        return lambda *_, **__: shown(slide)
    slide.source.close()
    return None


def shown(slide: "Slide") -> list[LayerData]:
    """The slide's layer, after switching on the scale bar of the viewer that is about to get it."""
    import napari

    if (viewer := napari.current_viewer()) is not None:
        viewer.canvas.overlays.scale_bar.visible = True
    return [layer_data(slide)]


def layer_data(slide: "Slide") -> LayerData:
    """In µm, or in pixels when their size is unknown. The first pixel's centre is the world's origin."""
    from napari_hcrf.slides.pyramid import lazy_levels

    levels = lazy_levels(slide)
    options = {
        "name": slide.name,
        "rgb": True,
        "multiscale": len(levels) > 1,
        "contrast_limits": (0, 255),
        "interpolation2d": "linear",
        # The slide keeps its own bounded cache; napari's would grow to a quarter of the memory.
        "cache": False,
        "metadata": {SLIDE_KEY: slide},
    }
    if slide.spacing_um is not None:
        options |= {"scale": slide.spacing_um, "units": ("µm", "µm")}
    return levels if len(levels) > 1 else levels[0], options, "image"


def slide_of(layer: Any) -> "Slide":
    """The slide that an image layer shows now. Raises SlideError unless it is one flat picture."""
    from napari_hcrf.slides.opening import slide_from_array
    from napari_hcrf.slides.pyramid import is_level_0

    levels = list(layer.data) if layer.multiscale else [layer.data]
    slide = layer.metadata.get(SLIDE_KEY)
    # Cropped or filtered copies of a layer inherit its metadata.
    if slide is not None and is_level_0(levels[0], slide):
        return slide
    return slide_from_array(levels, layer.name, _spacing_um(layer))


def _spacing_um(layer: Any) -> "Pair | None":
    from napari_hcrf.slides.spacing import believable

    down, across = (
        (abs(float(scale)) * unit).m_as("µm") if unit.is_compatible_with("µm") else None
        for scale, unit in zip(layer.scale[-2:], layer.units[-2:], strict=True)
    )
    return believable(down, across)


def _shows_brightfield(slide: "Slide") -> bool:
    from napari_hcrf.slides.colour import is_bright, sample_of

    if slide.source.brightfield:
        with suppress(SlideError):  # a damaged slide is still ours, to be shown hatched
            return is_bright(sample_of(slide.read, slide.shape))
    return slide.source.brightfield


def _is_empty(path: Path) -> bool:
    return path.is_file() and not path.stat().st_size


def _refuse(error: SlideError, *_: object, **__: object) -> list[LayerData]:
    raise error
