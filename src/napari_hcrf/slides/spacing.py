"""Decide whether a stated pixel size can be believed."""

import math

from napari_hcrf.geometry import Pair

UM_PER_INCH = 25_400
BELIEVABLE_UM = (0.05, 64.0)
# Settings of printers and flatbed scanners. Screens' and lower ones are past the range above.
PRINT_DPI = (400, 450, 500, 600, 720, 800, 900, 1000, 1200, 1440, 1600, 2400, 3200, 4800)
UM_PER_UNIT = {
    unit: um
    for um, units in (
        (1e-3, "nm nanometer"),
        (1.0, r"µm μm um \u00b5m micron microns micrometer micrometre"),
        (1e3, "mm millimeter"),
        (1e4, "cm centimeter"),
        (1e6, "m meter"),
        (UM_PER_INCH, "in inch"),
    )
    for unit in units.split()
}


def believable(down: object, across: object, units: tuple[object, object] = ("µm", "µm")) -> Pair | None:
    """Height and width of a pixel in µm, or None if either is absent, absurd or a print resolution."""
    sizes = []
    for size, unit in zip((down, across), units, strict=True):
        try:
            um = float(str(size).replace(",", ".")) * UM_PER_UNIT[str(unit).lower()]
        except (ValueError, KeyError):
            return None
        if not BELIEVABLE_UM[0] <= um <= BELIEVABLE_UM[1]:
            return None
        if any(math.isclose(UM_PER_INCH / um, dpi, rel_tol=2e-4) for dpi in PRINT_DPI):
            return None
        sizes.append(float(f"{um:.12g}"))
    return (sizes[0], sizes[1]) if max(sizes) <= 4 * min(sizes) else None


def from_resolution(across: float, down: float, unit: object) -> Pair | None:
    """From pixels per unit, in the order that image files give them."""
    return believable(1 / down, 1 / across, (unit, unit)) if down > 0 and across > 0 else None
