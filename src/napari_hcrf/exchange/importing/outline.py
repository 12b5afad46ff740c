"""An outline from another tool, and what its parsers share."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike

from napari_hcrf.exchange.importing.names import meaning
from napari_hcrf.geometry import Box, Pair, Shape
from napari_hcrf.geometry.raster import edges
from napari_hcrf.slides.slide import Slide

UNCLASSIFIED = "Unclassified"

_AUTOMATIC = re.compile(r"(annotation|layer|region)[ _]?\d*|none|unclassified|", re.IGNORECASE)
_FARTHEST_PX = 1e9
_MEETINGS_PER_EDGE = 8
_PAIRS_AT_ONCE = 4_000_000


class Placement(NamedTuple):
    """What places a file's coordinates on a slide."""

    shape: Shape
    origin: Shape = (0, 0)
    """Where the slide's corner lies on the scanner's canvas, from whose corner ASAP and ImageScope count."""
    spacing_um: Pair | None = None
    centre_nm: Pair | None = None
    """Where a Hamamatsu scan's centre lies on the glass, down and across."""
    orientation: int = 1
    scenes: tuple[Box, ...] = ()
    scene: int | None = None
    """The one that JSON outlines were drawn on, from 1."""

    @classmethod
    def of(cls, slide: Slide) -> "Placement":
        keys = [f"hamamatsu.{axis}OffsetFromSlideCentre" for axis in "YX"]
        down, across = (slide.properties.get(key) for key in keys)
        centre_nm = (float(down), float(across)) if down and across else None
        # The file's own pixel size, not one that a user gave, is what the viewer converted with.
        return cls(
            slide.shape, slide.origin, slide.source.spacing_um, centre_nm, slide.orientation, slide.scenes
        )

    def fits(self, shape: Pair) -> bool:
        """Whether a picture of this size is the whole slide at some scale, give or take rounding."""
        if not (min(shape) > 0 and max(shape) < _FARTHEST_PX):
            return False
        short, long = sorted(range(2), key=lambda axis: self.shape[axis])
        expected = shape[long] * self.shape[short] / self.shape[long]
        return abs(shape[short] - expected) <= max(1.5, expected / 200)


class Outline(NamedTuple):
    geometry: shapely.Geometry
    """Valid polygons in level-0 pixels, x being the column. Empty for a point or a line."""
    label: str = UNCLASSIFIED
    predicted: bool = False
    """Whether a program drew it."""
    colour: str = ""


class UnusableError(ValueError):
    """A parser's reason, which completes a sentence that starts with the file's name."""


def label_of(*places: Iterable[object]) -> str:
    """One label for all that a file says of an outline. `places` hold its words, the likeliest class first.

    The first place that says anything counts whole, and a later one only with a known name. Words that do not
    agree are joined into a label that is not known, and so is asked about. A tool's own names say nothing.
    """
    said: list[str] = []
    for place in places:
        texts = [str(text).strip() for text in place if text is not None]
        said += [text for text in texts if not _AUTOMATIC.fullmatch(text) and (not said or meaning(text))]
    meanings = {meaning(text) for text in said if not text.isdecimal()}  # Outlines are often numbered.
    if len(meanings) == 1 and None not in meanings and not said[0].isdecimal():
        return said[0]
    return " / ".join(dict.fromkeys(said)) or UNCLASSIFIED


def number(text: str | None, what: str = "coordinate") -> float:
    """Tools write decimals as the computer's language does, and never group thousands."""
    try:
        return float((text or "").replace(",", "."))
    except ValueError as error:
        raise UnusableError(f"has the {what} {(text or '')[:20]!r}, which is not a number") from error


def polygon(corners: ArrayLike, *holes: ArrayLike) -> shapely.Geometry:
    """The area inside (x, y) corners as people draw them: open or closed, and perhaps crossing."""
    shell, *inner = map(_ring, (corners, *holes))
    if shell is None:
        return shapely.Polygon()
    shape = shapely.Polygon(shell, [ring for ring in inner if ring is not None])
    if shape.is_valid:
        return shape
    refuse_tangles([shape])
    return shapely.make_valid(shape, method="structure", keep_collapsed=False)


def rectangle(corner: Pair, opposite: Pair) -> shapely.Geometry:
    return polygon([corner, (opposite[0], corner[1]), opposite, (corner[0], opposite[1])])


def ellipse(centre: ArrayLike, radii: ArrayLike) -> shapely.Geometry:
    angles = np.linspace(0, 2 * np.pi, 128, endpoint=False)
    return polygon(np.column_stack([np.cos(angles), np.sin(angles)]) * radii + centre)


def refuse_tangles(shapes: list[shapely.Geometry]) -> None:
    """Untangling takes memory for every crossing, and n edges can cross n² times."""
    lines = shapely.linestrings(edges(shapes))
    tree, allowed = shapely.STRtree(lines), _MEETINGS_PER_EDGE * len(lines)
    batch = max(_PAIRS_AT_ONCE // max(len(lines), 1), 1)
    for start in range(0, len(lines), batch):
        allowed -= tree.query(lines[start : start + batch], "intersects").shape[1]
        if allowed < 0:
            raise UnusableError("has an outline that crosses itself too often to have an inside")


def _ring(corners: ArrayLike) -> np.ndarray | None:
    points = np.asarray(corners, float)
    if not points.size:
        return None
    if points.ndim != 2 or points.shape[1] < 2 or not (np.abs(points) < _FARTHEST_PX).all():
        raise UnusableError("has a coordinate that is missing or is not a place on a slide")
    points = points[:, :2]
    points = points[(points != np.roll(points, 1, axis=0)).any(axis=1)]
    return points if len(points) >= 3 else None
