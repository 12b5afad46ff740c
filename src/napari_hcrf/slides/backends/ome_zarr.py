"""The back end for OME-Zarr 0.4 and 0.5 on a local disk."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore

from napari_hcrf.errors import SlideError, UnreadableRegionError
from napari_hcrf.geometry import Box
from napari_hcrf.slides.backends.arrays import ArraySource
from napari_hcrf.slides.backends.stored import StoredSource
from napari_hcrf.slides.formats import ZARR_METADATA
from napari_hcrf.slides.limits import ASSOCIATED_PIXELS, NotOnePictureError
from napari_hcrf.slides.spacing import believable


class ZarrSource(StoredSource):
    def __init__(self, path: Path) -> None:
        group = _image_group(zarr.open(LocalStore(path, read_only=True), mode="r"))
        image = _multiscales(group)
        axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", "tczyx")]
        names = "".join("C" if axis.get("type") == "channel" else axis["name"][0].upper() for axis in axes)
        try:
            arrays = [group[dataset["path"]] for dataset in image["datasets"]]
        except KeyError as error:
            raise SlideError("one of its levels is missing; copy it again") from error
        self._arrays = ArraySource(arrays, names)
        y, x = names.index("Y"), names.index("X")
        super().__init__(self._arrays.shapes, [(array.chunks[y], array.chunks[x]) for array in arrays])
        self.brightfield = self._arrays.brightfield
        self.compressed = bool(arrays[0].compressors)
        scale = _scale(image, len(axes)) * _scale(image["datasets"][0], len(axes))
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


def _multiscales(group: Any) -> dict[str, Any]:
    attributes = group.attrs.get("ome", group.attrs)
    return next(iter(attributes.get("multiscales", ())), {})


def _image_group(root: Any) -> Any:
    """The root, or the first image of the numbered ones that bioformats2raw writes."""
    if isinstance(root, zarr.Group):
        if _multiscales(root):
            return root
        images: dict[str, Any] = {
            name: group for name, group in root.groups() if name.isdigit() and _multiscales(group)
        }
        if (first := images.pop("0", None)) is not None:
            for other in images.values():
                if np.prod(other[_multiscales(other)["datasets"][0]["path"]].shape[-2:]) > ASSOCIATED_PIXELS:
                    raise NotOnePictureError("it holds several pictures; open the numbered folder of one")
            return first
    raise NotOnePictureError("it is Zarr but not an OME-Zarr image")


def _scale(holder: dict[str, Any], ndim: int) -> np.ndarray:
    steps = holder.get("coordinateTransformations") or ()
    return np.array(next((step["scale"] for step in steps if "scale" in step), [1.0] * ndim))
