"""The entry under File > Open Sample."""

from napari_hcrf.gui.opening import LayerData, shown
from napari_hcrf.slides.synthetic import sample_slide


def synthetic_sample() -> list[LayerData]:
    return shown(sample_slide())
