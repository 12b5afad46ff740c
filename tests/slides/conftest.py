import pytest

from napari_hcrf.geometry import Box
from napari_hcrf.slides.opening import open_slide
from napari_hcrf.slides.synthetic import synthetic_slide


@pytest.fixture(scope="session")
def picture():
    """Tissue from edge to edge, of a size that no tile divides."""
    pixels = synthetic_slide().read(Box(400, 700, 803, 1251))
    pixels.flags.writeable = False
    return pixels


@pytest.fixture
def pixels_of():
    def read(path):
        with open_slide(path) as slide:
            return slide.read(Box.of(slide.shape))

    return read
