"""Classify many files. One bad file does not stop the rest."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from napari_hcrf.engine.api import classify_with
from napari_hcrf.engine.progress import Progress
from napari_hcrf.errors import HcrfError
from napari_hcrf.settings import Settings
from napari_hcrf.slides.opening import find_slides

Line = dict[str, Any]


def expand(paths: Sequence[str]) -> list[str]:
    """Folders give way to the slides in them. An empty folder stays, and is reported when it is opened."""
    images = []
    for path in paths:
        found = find_slides(Path(path)) if Path(path).is_dir() else []
        images += [str(slide) for slide in found] or [path]
    return images


def classify_file(
    image: str, settings: Settings, on_progress: Callable[[Progress], object] | None = None
) -> Line:
    try:
        return {"image": image, **classify_with(image, settings, on_progress=on_progress).as_dict()}
    except HcrfError as error:
        return {"image": image, "error": str(error)}
    except MemoryError:
        return {"image": image, "error": f"There is too little memory to analyse {Path(image).name}."}
