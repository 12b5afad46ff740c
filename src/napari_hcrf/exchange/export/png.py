"""A grey PNG of any size. Pillow and imagecodecs both need the whole picture in memory."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from napari_hcrf.exchange.export.picture import Picture
from napari_hcrf.geometry import Box
from napari_hcrf.progress import OnProgress

_BAND_BYTES = 32 << 20
_PIECE_PX = 2048
_ADLER_MODULUS = 65521
_FILTER_UP = b"\x02"


def write_png(picture: Picture, path: Path, progress: OnProgress) -> None:
    rows, columns = picture.shape
    with path.open("wb") as file:

        def chunk(kind: bytes, data: bytes) -> None:
            file.write(
                struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
            )

        file.write(b"\x89PNG\r\n\x1a\n")
        chunk(b"IHDR", struct.pack(">IIBBBBB", columns, rows, 8, 0, 0, 0, 0))
        chunk(b"tEXt", b"Description\0" + picture.description.encode("latin-1"))
        if picture.spacing_um:
            down, across = (round(1e6 / size_um) for size_um in picture.spacing_um)
            chunk(b"pHYs", struct.pack(">IIB", across, down, 1))
        for data in _zlib_stream(_bands(picture, progress), columns):
            chunk(b"IDAT", data)
        chunk(b"IEND", b"")


def _bands(picture: Picture, progress: OnProgress) -> Iterator[np.ndarray]:
    rows, columns = picture.shape
    height = max(_BAND_BYTES // columns, 1)
    pixels = np.empty((min(height, rows), columns), np.uint8)
    for top in range(0, rows, height):
        progress(top / rows)
        band = Box(top, 0, min(top + height, rows), columns)
        for piece in band.tiles(_PIECE_PX):
            pixels[piece.within(band).slices] = picture.read(piece, 1)
        yield pixels[: band.shape[0]]


def _zlib_stream(bands: Iterator[np.ndarray], columns: int) -> Iterator[bytes]:
    """Rows as differences from the row above.

    Predictions are coarser than the slide, so most rows repeat the last. Such a row is compressed
    once, as a block that refers to nothing before it, and copied into the stream from then on.
    """
    deflate = zlib.compressobj(1, wbits=-15, strategy=zlib.Z_RLE)
    repeat = _FILTER_UP + bytes(columns)
    packed_repeat = deflate.compress(repeat) + deflate.flush(zlib.Z_FULL_FLUSH)
    above, checksum = np.zeros(columns, np.uint8), 1
    yield b"\x78\x01"
    for band in bands:
        packed = []
        for row in band:
            if np.array_equal(row, above):
                packed.append(packed_repeat)
                checksum = _adler_with_zeros(zlib.adler32(_FILTER_UP, checksum), columns)
            else:
                filtered = _FILTER_UP + (row - above).tobytes()
                packed.append(deflate.compress(filtered) + deflate.flush(zlib.Z_FULL_FLUSH))
                checksum = zlib.adler32(filtered, checksum)
                above = row.copy()
        yield b"".join(packed)
    yield deflate.flush() + struct.pack(">I", checksum)


def _adler_with_zeros(checksum: int, count: int) -> int:
    """A zero leaves Adler-32's sum of bytes as it is, and adds that sum to the sum of sums."""
    of_sums, of_bytes = divmod(checksum, 1 << 16)
    return (of_sums + count * of_bytes) % _ADLER_MODULUS << 16 | of_bytes
