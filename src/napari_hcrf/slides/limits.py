"""What is refused at once, rather than after filling the machine's memory."""

import math

from napari_hcrf.errors import SlideError
from napari_hcrf.geometry import Shape

MAX_SIDE = 1_000_000
# For a PNG, JPEG or other plain picture, and for one strip, tile or chunk of anything else.
MAX_WHOLE_PIXELS = 500_000_000
# A picture under this size, beside a much larger one, may be a label or a preview, and is quick to look at.
SMALL_PIXELS = 4_000_000


class NotOnePictureError(SlideError):
    """A sound file that holds something other than one flat picture, and is another reader's to open."""


def check_shape(shape: Shape) -> None:
    if min(shape) < 1:
        raise SlideError("it has no pixels")
    if max(shape) > MAX_SIDE:
        raise SlideError(f"it is {shape[1]:,} × {shape[0]:,} px, past the limit of {MAX_SIDE:,} px a side")


def check_whole(shape: Shape) -> None:
    if math.prod(shape) > MAX_WHOLE_PIXELS:
        raise SlideError(
            f"it stores {shape[1]:,} × {shape[0]:,} px in one piece, past the limit of "
            f"{MAX_WHOLE_PIXELS // 10**6} megapixels; save it as a tiled TIFF"
        )
