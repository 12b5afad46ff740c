"""Decode the tiles or strips of one TIFF page."""

import math
import threading
from typing import Any, BinaryIO

import numpy as np
from imagecodecs import bitorder_decode, delta_decode
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, PREDICTOR, TIFF

from napari_hcrf.errors import SlideError, UnreadableRegionError
from napari_hcrf.geometry import Box, Shape
from napari_hcrf.slides.backends.jpeg import decode_strictly, tile_header

RAW_STRIP_ROWS = 32


class TiffPlane:
    def __init__(self, page: Any, file: BinaryIO, lock: threading.Lock, skip: int = 0) -> None:
        """`skip` counts planes on from `page`, as ImageJ describes only the first of a large stack."""
        self._file, self._lock = file, lock
        self.key = key = page.keyframe
        self.shape: Shape = key.imagelength, key.imagewidth
        self.block: Shape = (
            (key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, key.imagewidth)
        )
        self._offsets = np.array(page.dataoffsets, np.int64) + skip * key.nbytes
        self._counts = np.array(page.databytecounts, np.int64)
        if (self._offsets + self._counts).max(initial=0) > page.parent.filehandle.size:
            raise SlideError("it is truncated; copy it again")
        self._separate = key.samplesperpixel if key.planarconfig == PLANARCONFIG.SEPARATE else 1
        self._across = math.ceil(self.shape[1] / self.block[1])
        self._per_sample = self._across * math.ceil(self.shape[0] / self.block[0])
        if min(len(self._offsets), len(self._counts)) < self._per_sample * self._separate:
            raise SlideError("it is damaged (its list of tiles is incomplete)")
        # An uncompressed image is often one strip of any size, but can be read from any row.
        self._raw = not key.is_tiled and key.is_final and key.bitspersample % 8 == 0
        self._raw = self._raw and self._counts.sum() >= key.nbytes
        if self._raw:
            self.block = RAW_STRIP_ROWS, self.shape[1]
        self._dtype = np.dtype(key.dtype).newbyteorder(page.parent.byteorder)
        self._decode = key.decode
        self._tables = page.jpegtables
        self._header = None
        if key.compression == COMPRESSION.JPEG and key.bitspersample == 8:
            self._header = tile_header(self._tables, key.photometric == PHOTOMETRIC.RGB and not key.is_jfif)

    def samples(self, block: Box) -> np.ndarray | None:
        """(rows, columns, samples) of a block, or None where the writer left it out."""
        read = self._rows if self._raw else self._segment
        parts = [part for sample in range(self._separate) if (part := read(sample, block)) is not None]
        if not parts:
            return None
        if len(parts) < self._separate:
            raise UnreadableRegionError("a tile lacks one of its colours")
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def _segment(self, sample: int, block: Box) -> np.ndarray | None:
        index = (
            sample * self._per_sample
            + block.top // self.block[0] * self._across
            + block.left // self.block[1]
        )
        offset, count = int(self._offsets[index]), int(self._counts[index])
        if offset == count == 0:
            return None
        if offset == 0 or count == 0:
            raise UnreadableRegionError("a tile is missing")
        data = self._bytes(offset, count)
        pixels = None if self._header is None else decode_strictly(self._header + data[2:])
        samples = self.key.samplesperpixel // self._separate
        if self.key.compression not in TIFF.IMAGE_COMPRESSIONS:
            pixels = self._unpack(data, block, samples)
        if pixels is None or (self._header is not None and samples not in (1, 3)):
            pixels = self._decode(data, index, jpegtables=self._tables)[0][0]
        pixels = pixels[: block.shape[0], : block.shape[1], :samples]
        if pixels.shape[:2] != block.shape:
            raise UnreadableRegionError("a tile has the wrong size")
        return pixels

    def _unpack(self, data: bytes, block: Box, samples: int) -> np.ndarray | None:
        """Decompress a tile or strip, and refuse one that is cut short, which tifffile would pad.

        None for a whole one whose samples are packed in a way that is left to tifffile.
        """
        key = self.key
        if key.fillorder != 1:
            data = bytes(bitorder_decode(data))
        bits = sum(key.bitspersample) if isinstance(key.bitspersample, tuple) else key.bitspersample * samples
        rows, columns = min(self.block[0], self.shape[0] - block.top), self.block[1]
        if key.compression != COMPRESSION.NONE:
            most = self.block[0] * columns * samples * self._dtype.itemsize
            data = TIFF.DECOMPRESSORS[key.compression](data, out=most)
        if len(data) < rows * math.ceil(columns * bits / 8):
            # Some writers store only the part of an edge tile that lies in the image.
            columns = min(columns, self.shape[1] - block.left)
            if len(data) != rows * math.ceil(columns * bits / 8):
                raise UnreadableRegionError("a tile is cut short")
        is_plain = key.predictor == PREDICTOR.NONE or (
            key.predictor == PREDICTOR.HORIZONTAL and self._dtype.kind in "iu"
        )
        if not is_plain or bits != 8 * self._dtype.itemsize * samples:
            return None
        pixels = np.frombuffer(data, self._dtype, rows * columns * samples).reshape(rows, columns, samples)
        pixels = pixels.astype(key.dtype)
        return pixels if key.predictor == PREDICTOR.NONE else delta_decode(pixels, axis=1, out=pixels)

    def _rows(self, sample: int, block: Box) -> np.ndarray:
        row_bytes = self.shape[1] * self.key.samplesperpixel // self._separate * self._dtype.itemsize
        offset = int(self._offsets[0]) + (sample * self.shape[0] + block.top) * row_bytes
        data = self._bytes(offset, block.shape[0] * row_bytes)
        if len(data) < block.shape[0] * row_bytes:
            raise UnreadableRegionError("a strip is cut short")
        return np.frombuffer(data, self._dtype).reshape(block.shape[0], self.shape[1], -1)[
            :, : block.shape[1]
        ]

    def _bytes(self, offset: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(count)
