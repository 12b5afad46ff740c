"""The entry under File > Open Sample."""

from napari_hcrf.gui.reader import LayerData, layer_data
from napari_hcrf.slides.synthetic import sample_slide


def synthetic_sample() -> list[LayerData]:
    return [layer_data(sample_slide())]
