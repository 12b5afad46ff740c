"""Whether tissue is what the models were made for: H&E, and place by place fit to be judged.

The limits for H&E lie outside the range of the training and validation slides. Those for flaws lie before the
point at which `gastric` stops finding cancer, which `hcrf-train evaluate --robustness` measures.
"""

import numpy as np
from scipy import ndimage

from napari_hcrf.slides.tissue.flaws import Flaw
from napari_hcrf.slides.tissue.looks import Looks

_MAX_FOREIGN_SHARE = 0.4
_MAX_RED_TO_GREEN = 0.9  # haematoxylin alone, as under an immunostain, gives 0.93 or more
_MAX_BLUE_TO_GREEN = 0.92
_MAX_DENSITY = 2.8
_MIN_STRUCTURE = 0.04  # white noise gives 0.025
_WELL_STAINED = 0.2
_LEAST_CELLS_FOR_STAIN = 10
_FIELD_CELLS = 81

_MIN_SHARPNESS = 0.25
_MIN_DETAIL = 0.035
_CELLULAR_TEXTURE = 0.24
_INKED_DENSITY = 2.3
_MIN_PEAK = 0.3
_MAX_BLOCKS = 0.055
_INKED_SHARE = 0.6
_LEAST_PATCH_MM2 = 0.08
_LEAST_FRAGMENT_MM2 = 0.04


def is_h_and_e(looks: Looks, on_tissue: np.ndarray) -> bool:
    """Judged on all the tissue together, by medians, so that neither one cell nor a pen mark decides."""
    tissue = Looks(*(plane[on_tissue] for plane in looks))
    stained = Looks(*(plane[tissue.green >= min(_WELL_STAINED, np.median(tissue.green))] for plane in tissue))
    return bool(
        tissue.foreign.mean() <= _MAX_FOREIGN_SHARE
        and np.median(stained.red - _MAX_RED_TO_GREEN * stained.green) <= 0
        and np.median(stained.blue - _MAX_BLUE_TO_GREEN * stained.green) <= 0
        and tissue.green.mean() <= _MAX_DENSITY
        and np.quantile(tissue.coarsest / (tissue.finest + 1e-12), 0.75) > _MIN_STRUCTURE
        and not _is_mucin_stain(stained)
    )


def _is_inked(looks: Looks) -> np.ndarray:
    is_blue = looks.red > np.maximum(1.05 * looks.green, 0.5)
    return is_blue | (looks.foreign > _INKED_SHARE) | (looks.inner_green > _INKED_DENSITY)


def _is_mucin_stain(tissue: Looks) -> bool:
    """Whether it is PAS or Alcian blue, whose mean colour can be that of H&E.

    Eosin absorbs blue about as much as red, and the magenta of PAS absorbs red more. Alcian blue puts cyan
    mucin among pink or purple cells, and its usual counterstain, nuclear fast red, leaves no blue nuclei.
    """
    if tissue.green.size < _LEAST_CELLS_FOR_STAIN:
        return False
    red, blue, bluest = np.median([tissue.pinkest_red, tissue.pinkest_blue, tissue.bluest_red], axis=1)
    is_magenta = red > max(blue + 0.135, 0.47) and blue > 0.28  # Some scanners turn all of H&E violet.
    if tissue.green.size <= _FIELD_CELLS:  # One field can lack eosin, or have a camera's colour cast.
        is_magenta = is_magenta and blue < 0.44 and np.median(tissue.foreign) < 0.02
    # Blue ink leaves nothing pink, and the hue of very dark tissue is mostly noise.
    has_cyan = (tissue.cyan > 0.03) & (tissue.pinkest_red < 0.5) & (tissue.green < 1.5)
    return bool(is_magenta or has_cyan.mean() > 0.2 or 0 < bluest < 0.3)


def flaws(looks: Looks) -> np.ndarray:
    """Each cell's `Flaw`, from that cell alone, so that sound tissue beside it cannot hide one."""
    green, detail = looks.inner_green, np.sqrt(looks.inner_finest.clip(0))
    # Mucus and serum are pale too, but have no texture.
    is_cellular = looks.inner_finest + looks.inner_middle > (_CELLULAR_TEXTURE * green) ** 2
    is_soft = looks.inner_finest < _MIN_SHARPNESS * looks.inner_middle
    is_grey = np.ptp([looks.red, looks.green, looks.blue], axis=0) < 0.1 * looks.green
    found = {
        Flaw.NONE: is_soft & is_grey & (looks.green < 1),  # dust on the coverslip
        Flaw.INKED: _is_inked(looks),
        Flaw.FADED: (looks.peak < _MIN_PEAK) & (green > 0.01) & is_cellular,
        Flaw.BLURRED: (is_soft & (green > 0.05)) | ((detail < _MIN_DETAIL * green) & (green > 0.1)),
        Flaw.COMPRESSED: (looks.blocks > _MAX_BLOCKS) & (looks.green > 0.15),
    }
    return np.select(list(found.values()), list(found), Flaw.NONE).astype(np.uint8)


def in_patches(flawed: np.ndarray, tissue: np.ndarray, cell_mm2: float) -> np.ndarray:
    """The `Flaw`s that could hide a focus: in a patch of some size, or in most of a fragment.

    Every slide has a few odd cells, at a fold or under dust. `tissue` marks the cells that could have a flaw.
    """
    patches, _ = ndimage.label(flawed)
    is_large = np.bincount(patches.ravel()) * cell_mm2 >= _LEAST_PATCH_MM2
    fragments, _ = ndimage.label(tissue | (flawed > 0))
    sizes, spoilt = np.bincount(fragments.ravel()), np.bincount(fragments.ravel(), flawed.ravel() > 0)
    is_spoilt = (2 * spoilt >= sizes) & (spoilt * cell_mm2 >= _LEAST_FRAGMENT_MM2)
    return flawed * (is_large[patches] | is_spoilt[fragments])
