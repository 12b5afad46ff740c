"""Tiled pyramids: TIFF, OME-TIFF and OME-Zarr."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
import zarr

from napari_hcrf.exchange.export.picture import SOFTWARE, Picture
from napari_hcrf.geometry import uniform_value
from napari_hcrf.progress import OnProgress

_TIFF_TILE_PX = 512
_ZARR_CHUNK_PX = 2048
_JPEG_BUFFER_BYTES = 32 << 20


def write_tiff(picture: Picture, path: Path, progress: OnProgress) -> None:
    """OME-TIFF when the name ends in .ome.tif. Otherwise levels are pages, as OpenSlide and ASAP need."""
    ome = path.stem.lower().endswith(".ome")
    with tifffile.TiffWriter(path, bigtiff=True, ome=ome) as tiff:
        for step in picture.steps:
            options: dict[str, Any] = {"metadata": None, "subfiletype": int(step > 1)}
            if step == 1 and ome:
                options |= {"metadata": _ome_metadata(picture), "subifds": len(picture.steps) - 1}
            elif step == 1:
                options["description"] = picture.description
            if picture.spacing_um:
                down, across = (1e4 / (size_um * step) for size_um in picture.spacing_um)
                options |= {"resolution": (across, down), "resolutionunit": "centimeter"}
            tiles: Iterator[Any] = (pixels for _, pixels in picture.tiles(step, _TIFF_TILE_PX, progress))
            if picture.rgb:
                options |= {"photometric": "rgb", "compression": "jpeg", "compressionargs": {"level": 90}}
            else:
                options |= {"photometric": "minisblack", "compression": "zlib"}
                tiles = map(_deflated, tiles)
            tiff.write(
                tiles,
                shape=picture.level(step).shape + ((3,) if picture.rgb else ()),
                dtype=np.uint8,
                tile=(_TIFF_TILE_PX, _TIFF_TILE_PX),
                software=SOFTWARE,
                buffersize=_JPEG_BUFFER_BYTES,
                **options,
            )


def _ome_metadata(picture: Picture) -> dict[str, Any]:
    metadata: dict[str, Any] = {"Name": picture.name, "Description": picture.description}
    if picture.spacing_um:
        metadata["PhysicalSizeY"], metadata["PhysicalSizeX"] = picture.spacing_um
    return metadata | {"axes": "YXS" if picture.rgb else "YX"}


def _deflated(pixels: np.ndarray) -> bytes:
    if (value := uniform_value(pixels)) is not None:
        return _deflated_uniform(value)
    tile = np.zeros((_TIFF_TILE_PX, _TIFF_TILE_PX), np.uint8)
    tile[: pixels.shape[0], : pixels.shape[1]] = pixels
    return bytes(imagecodecs.deflate_encode(tile.tobytes(), level=1))


@cache
def _deflated_uniform(value: int) -> bytes:
    return bytes(imagecodecs.deflate_encode(bytes([value]) * _TIFF_TILE_PX**2))


def write_zarr(picture: Picture, path: Path, progress: OnProgress) -> None:
    """OME-Zarr 0.4, the version that the most tools read."""
    unit = {"unit": "micrometer"} if picture.spacing_um else {}
    spacing = np.array(picture.spacing_um or (1.0, 1.0))
    group = zarr.create_group(path, zarr_format=2)
    datasets = []
    for number, step in enumerate(picture.steps):
        array = group.create_array(
            str(number),
            shape=picture.level(step).shape,
            chunks=(_ZARR_CHUNK_PX, _ZARR_CHUNK_PX),
            dtype="uint8",
            fill_value=0,
            chunk_key_encoding={"name": "v2", "separator": "/"},
            config={"write_empty_chunks": True},  # they are left out below, more cheaply
        )
        for box, pixels in picture.tiles(step, _ZARR_CHUNK_PX, progress):
            if uniform_value(pixels) != 0:
                array[box.slices] = pixels
        placing = [
            {"type": "scale", "scale": (spacing * step).tolist()},
            {"type": "translation", "translation": (spacing * (step - 1) / 2).tolist()},
        ]
        datasets.append({"path": str(number), "coordinateTransformations": placing})
    axes = [{"name": name, "type": "space", **unit} for name in "yx"]
    scales = {"version": "0.4", "name": picture.name, "axes": axes, "datasets": datasets, "type": "nearest"}
    group.update_attributes({"multiscales": [scales], SOFTWARE: picture.description})


def is_exported_zarr(path: Path) -> bool:
    try:
        return SOFTWARE in json.loads((path / ".zattrs").read_bytes())
    except (OSError, ValueError):
        return False
