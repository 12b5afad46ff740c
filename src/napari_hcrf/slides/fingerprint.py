"""Name a slide by its content, so that its result is found again after a move or a rename.

Stored results are filed under these digests: a change here would lose them.
"""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_hcrf.geometry import Box
from napari_hcrf.slides.backends.arrays import ArraySource
from napari_hcrf.slides.colour import spread
from napari_hcrf.slides.source import Source

WHOLE_BYTES = 256 << 20
PIECES = 128
PIECE_BYTES = 64 << 10


def of_files(files: Sequence[Path], source: Source) -> str:
    """Large compressed files are sampled: there, other pixels all but always mean another length."""
    whole = not source.compressed or sum(file.stat().st_size for file in files) <= WHOLE_BYTES
    return _digest(source, sorted(_of_file(file, whole) for file in files))


def of_chunks(folder: Path, source: Source) -> str:
    """A folder of chunks, whose names say where they lie."""
    chunks = sorted(
        (file.relative_to(folder).as_posix(), file.stat().st_size)
        for file in folder.rglob("[c0-9]*")
        if file.is_file()
    )
    total = sum(size for _, size in chunks)
    whole = not source.compressed or total <= WHOLE_BYTES
    stride = 1 if whole else math.ceil(len(chunks) / 16)
    return _digest(
        source, [repr(chunks).encode(), *(_of_file(folder / n, whole) for n, _ in chunks[::stride])]
    )


def of_arrays(source: ArraySource) -> str:
    """All of the finest level that is in memory or small (or else the coarsest), and bits of level 0."""
    affordable = (
        level
        for level, array in enumerate(source.arrays)
        if isinstance(array, np.ndarray) or math.prod(source.shapes[level]) * 3 <= WHOLE_BYTES
    )
    level = next(affordable, len(source.shapes) - 1)
    boxes = [(level, box) for box in Box.of(source.shapes[level]).tiles(4096)]
    boxes += [(0, box) for box in spread(source.shapes[0]) if level]
    return _digest(source, [hashlib.sha256(source.read(*place).data).digest() for place in boxes])


def _digest(source: Source, parts: Sequence[bytes]) -> str:
    rows, columns = source.shapes[0]
    return hashlib.sha256(b"".join([b"%d %d " % (rows, columns), *parts])).hexdigest()


def _of_file(path: Path, whole: bool) -> bytes:
    size = path.stat().st_size
    with path.open("rb") as file:
        if whole or size <= PIECES * PIECE_BYTES:
            return hashlib.file_digest(file, "sha256").digest()
        digest = hashlib.sha256(b"%d " % size)
        for piece in range(PIECES):
            file.seek((size - PIECE_BYTES) * piece // (PIECES - 1))
            digest.update(file.read(PIECE_BYTES))
        return digest.digest()
