"""The back end for OME-Zarr 0.4 and 0.5 on a local disk."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from defusedxml import ElementTree
from zarr.storage import LocalStore

from napari_hcrf.errors import SlideError, UnreadableRegionError
from napari_hcrf.geometry import Box
from napari_hcrf.slides.backends.arrays import ArraySource
from napari_hcrf.slides.backends.stored import StoredSource
from napari_hcrf.slides.formats import ZARR_METADATA
from napari_hcrf.slides.further import is_associated
from napari_hcrf.slides.limits import NotOnePictureError
from napari_hcrf.slides.placing import ratios
from napari_hcrf.slides.spacing import believable


class ZarrSource(StoredSource):
    def __init__(self, path: Path) -> None:
        group, unread = _image_group(path)
        image, *others = _images(group)
        own = {dataset["path"] for dataset in image["datasets"]}
        self.further_pictures = unread + [
            f"the image in its folder {other['datasets'][0]['path']}"
            for other in others
            if other["datasets"][0]["path"] not in own and not is_associated(other.get("name"))
        ]
        axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", "tczyx")]
        names = "".join("C" if axis.get("type") == "channel" else axis["name"][0].upper() for axis in axes)
        try:
            arrays = [group[dataset["path"]] for dataset in image["datasets"]]
        except KeyError as error:
            raise SlideError("one of its levels is missing; copy it again") from error
        self._arrays = ArraySource(arrays, names)
        y, x = names.index("Y"), names.index("X")
        scales = [_scale(dataset, len(axes)) for dataset in image["datasets"]]
        super().__init__(
            self._arrays.shapes,
            [(array.chunks[y], array.chunks[x]) for array in arrays],
            ratios([(float(scale[y]), float(scale[x])) for scale in scales]),
        )
        self.brightfield = self._arrays.brightfield
        self.compressed = bool(arrays[0].compressors)
        scale = _scale(image, len(axes)) * scales[0]
        self.spacing_um = believable(scale[y], scale[x], (axes[y].get("unit"), axes[x].get("unit")))
        self.metadata_files = [file for name in ZARR_METADATA if (file := path / name).is_file()]
        self.pixel_folder = path / arrays[0].path

    def decode(self, level: int, block: Box) -> np.ndarray | None:
        samples = self._arrays.samples(level, block)
        if self.brightfield:
            # Zarr gives a chunk that is not on disk its fill value. Black is no colour of a slide.
            fill = self._arrays.arrays[level].fill_value or 0
            absent = [samples[0, 0, i] == fill and (samples[..., i] == fill).all() for i in range(3)]
            if any(absent) and not fill and (len(self.shapes) == 1 or not all(absent)):
                raise UnreadableRegionError("a chunk is missing")
            if all(absent):
                return None
        return np.ascontiguousarray(self._arrays.channels.to_rgb(samples))


def _images(group: Any) -> list[dict[str, Any]]:
    return list(group.attrs.get("ome", group.attrs).get("multiscales", ()))


def _multiscales(group: Any) -> dict[str, Any]:
    return next(iter(_images(group)), {})


def scene_folders(path: Path) -> list[Path]:
    """The images in a collection such as bioformats2raw writes, without labels and macros."""
    try:
        root = _root(path)
        return [] if _multiscales(root) else [path / name for name in _scenes(root, path)]
    except Exception:  # opening it will tell what is wrong
        return []


def _root(path: Path) -> Any:
    return zarr.open(LocalStore(path, read_only=True), mode="r")


def _scenes(root: Any, path: Path) -> dict[str, Any]:
    listed: list[str | None] = []
    with suppress(OSError, SyntaxError):
        images = ElementTree.parse(path / "OME" / "METADATA.ome.xml").findall("{*}Image")
        listed = [image.get("Name") for image in images]
    names = {str(number): name for number, name in enumerate(listed)}
    scenes = {}
    for folder, group in sorted(root.groups(), key=lambda item: (len(item[0]), item[0])):
        image = _multiscales(group)
        # The first is the scan, and is often named after a file, which can be called anything.
        if image and (
            folder == "0" or not is_associated(f"{folder} {image.get('name')} {names.get(folder)}")
        ):
            scenes[folder] = group
    return scenes


def _image_group(path: Path) -> tuple[Any, list[str]]:
    """The root or its only scene, and the names of further pictures."""
    root = _root(path)
    if isinstance(root, zarr.Group):
        scenes = _scenes(root, path)
        if _multiscales(root):
            return root, [f"the image in its folder {name}" for name in scenes]
        if len(scenes) > 1:
            raise NotOnePictureError(
                f"it holds {len(scenes)} scenes; open each by its own folder ({', '.join(scenes)})"
            )
        if scenes:
            return next(iter(scenes.values())), []
    raise NotOnePictureError("it is Zarr but not an OME-Zarr image")


def _scale(holder: dict[str, Any], ndim: int) -> np.ndarray:
    steps = holder.get("coordinateTransformations") or ()
    return np.array(next((step["scale"] for step in steps if "scale" in step), [1.0] * ndim))
