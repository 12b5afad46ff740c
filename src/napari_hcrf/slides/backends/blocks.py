"""Read any box from an image that is decoded in fixed blocks, keeping the latest blocks."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator

import numpy as np

from napari_hcrf.errors import UnreadableRegionError
from napari_hcrf.geometry import Box, Shape
from napari_hcrf.slides.limits import check_whole

CACHE_BYTES = 48 << 20
# Strips span the image, so reading along a row of tiles needs all of that row's strips again.
STRIP_ROWS = 2560
MAX_STRIP_CACHE_BYTES = 384 << 20


class Blocks:
    """One level. `decode` gets the box of a block, cut to the level, and gives its RGB."""

    def __init__(self, shape: Shape, block: Shape, decode: Callable[[Box], np.ndarray]) -> None:
        check_whole(block)
        self.shape, self.block, self._decode = shape, block, decode
        strips = min(STRIP_ROWS * shape[1] * 3, MAX_STRIP_CACHE_BYTES) if block[1] >= shape[1] else 0
        self._capacity = max(max(CACHE_BYTES, strips) // (block[0] * block[1] * 3), 1)
        self._kept: OrderedDict[Box, np.ndarray | str] = OrderedDict()
        self._lock = threading.Lock()
        self._decoding = [threading.Lock() for _ in range(61)]

    def read(self, box: Box) -> np.ndarray:
        return assemble(box, self.under(box), self.get)

    def under(self, box: Box) -> Iterator[Box]:
        (height, width), (rows, columns) = self.block, self.shape
        for top in range(box.top // height * height, box.bottom, height):
            for left in range(box.left // width * width, box.right, width):
                yield Box(top, left, min(top + height, rows), min(left + width, columns))

    def get(self, block: Box) -> np.ndarray:
        # Threads that want the same block wait for the first, rather than each decoding it.
        with self._decoding[hash(block) % len(self._decoding)]:
            with self._lock:
                found = self._kept.get(block)
            if found is None:
                try:
                    found = self._decode(block)
                except UnreadableRegionError as error:
                    found = str(error)
            with self._lock:
                self._kept[block] = found
                self._kept.move_to_end(block)
                if len(self._kept) > self._capacity:
                    self._kept.popitem(last=False)
        if isinstance(found, str):
            raise UnreadableRegionError(found)
        return found

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()


def assemble(box: Box, blocks: Iterator[Box], get: Callable[[Box], np.ndarray]) -> np.ndarray:
    pixels = np.empty((*box.shape, 3), np.uint8)
    for block in blocks:
        part = block.clip(box)
        pixels[part.within(box).slices] = get(block)[part.within(block).slices]
    return pixels
