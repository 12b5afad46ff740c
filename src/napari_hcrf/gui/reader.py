"""Slides into napari layers, and image layers back into slides."""

from collections.abc import Callable
from typing import Any

from napari_hcrf.slides.opening import open_slide, slide_from_array
from napari_hcrf.slides.slide import Slide

SLIDE_KEY = "hcrf_slide"
LayerData = tuple[Any, dict[str, Any], str]


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    return (lambda path: [layer_data(open_slide(path))]) if isinstance(path, str) else None


def layer_data(slide: Slide) -> LayerData:
    from napari_hcrf.slides.pyramid import lazy_levels

    levels = lazy_levels(slide)
    options = {
        "name": slide.name,
        "rgb": True,
        "multiscale": len(levels) > 1,
        "contrast_limits": (0, 255),
        "metadata": {SLIDE_KEY: slide},
    }
    if slide.spacing_um is not None:
        options |= {"scale": slide.spacing_um, "units": ("µm", "µm")}
    return levels if len(levels) > 1 else levels[0], options, "image"


def slide_of(layer: Any) -> Slide:
    if SLIDE_KEY in layer.metadata:
        return layer.metadata[SLIDE_KEY]
    return slide_from_array(list(layer.data) if layer.multiscale else layer.data, layer.name)
