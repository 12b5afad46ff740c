"""Decode JPEG strictly. The usual decoders paint lost data grey and say nothing."""

import re

import numpy as np
import simplejpeg

START = b"\xff\xd8"
# An Adobe segment saying that the components are red, green and blue, not luma and chroma.
STORED_AS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
DAMAGE = re.compile(r"Premature end|Corrupt JPEG data: (?!\d extraneous)")


def decode_strictly(data: bytes) -> np.ndarray | None:
    """RGB, or None for an unusual stream that is not known to be damaged, such as one with padding."""
    try:
        return simplejpeg.decode_jpeg(data, strict=True)
    except ValueError as error:
        if DAMAGE.search(str(error)):
            raise
        return None


def tile_header(tables: bytes | None, stored_as_rgb: bool) -> bytes:
    """What replaces a TIFF tile's first two bytes to make it a whole JPEG file."""
    return START + (STORED_AS_RGB if stored_as_rgb else b"") + (tables or b"")[2:-2]
