"""A level lies where the file says, however it is padded, and DICOM's tiles have their true colours."""

import io

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.uid import JPEGBaseline8Bit, generate_uid

from napari_hcrf.geometry import Box
from napari_hcrf.slides.backends.dicom import WHOLE_SLIDE_CLASS
from napari_hcrf.slides.opening import open_slide

TILE = 128
FACTORS = (1, 2, 4, 8, 16)


@pytest.fixture(scope="module")
def scan(picture):
    pixels = np.full((1100, 1700, 3), 245, np.uint8)
    pixels[640:1043, 1088:1639] = picture
    return pixels


def padded(scan, factor):
    level = np.asarray(Image.fromarray(scan).reduce(factor))
    if factor == 1:
        return level
    return np.pad(level, [(0, -side % TILE) for side in level.shape[:2]] + [(0, 0)], constant_values=245)


def write_tiff(path, scan, stated=lambda factor: factor, flagged=True):
    with tifffile.TiffWriter(path) as tiff:
        for factor in FACTORS:
            tiff.write(
                padded(scan, factor),
                tile=(TILE, TILE),
                subfiletype=int(flagged and factor > 1),
                resolution=(1e4 / stated(factor),) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )


def write_zarr(path, scan):
    group, datasets = zarr.open_group(path, mode="w", zarr_format=2), []
    for factor in FACTORS:
        group.create_array(str(factor), data=np.moveaxis(padded(scan, factor), 2, 0), chunks=(3, TILE, TILE))
        scale = {"type": "scale", "scale": [1, factor, factor]}
        datasets.append({"path": str(factor), "coordinateTransformations": [scale]})
    axes = [{"name": "c", "type": "channel"}, *({"name": name, "unit": "micrometer"} for name in "yx")]
    group.attrs["multiscales"] = [{"axes": axes, "datasets": datasets}]


def write_dicom_level(path, pixels, um, colour="YBR_FULL_422", **jpeg):
    frames = []
    for box in Box.of(pixels.shape).tiles(TILE):
        tile = Image.new("RGB", (TILE, TILE), (245,) * 3)
        tile.paste(Image.fromarray(pixels[box.slices]))
        tile.save(packed := io.BytesIO(), "JPEG", quality=95, **jpeg)
        frames.append(packed.getvalue())
    header, measures, shared = Dataset(), Dataset(), Dataset()
    measures.PixelSpacing, shared.PixelMeasuresSequence = [um / 1000] * 2, [measures]
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = JPEGBaseline8Bit
    header.update(
        {
            "SOPClassUID": WHOLE_SLIDE_CLASS,
            "SOPInstanceUID": generate_uid(),
            "SeriesInstanceUID": "2.25.7",
            "ImageType": ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
            "DimensionOrganizationType": "TILED_FULL",
            "PhotometricInterpretation": colour,
            "SamplesPerPixel": 3,
            **dict.fromkeys(("Rows", "Columns"), TILE),
            **dict.fromkeys(("BitsAllocated", "BitsStored"), 8),
            **dict.fromkeys(("PlanarConfiguration", "PixelRepresentation"), 0),
            "HighBit": 7,
            "TotalPixelMatrixRows": pixels.shape[0],
            "TotalPixelMatrixColumns": pixels.shape[1],
            "SharedFunctionalGroupsSequence": [shared],
            "NumberOfFrames": len(frames),
        }
    )
    header.add_new("PixelData", "OB", encapsulate(frames))
    path.parent.mkdir(exist_ok=True)
    header.save_as(path, enforce_file_format=True)


def write_dicom(path, scan):
    for factor in FACTORS:
        write_dicom_level(path / f"{factor}.dcm", padded(scan, factor), factor)


WRITERS = {
    "tiff": write_tiff,
    "tiff with no flags": lambda *given: write_tiff(*given, flagged=False),
    "zarr": write_zarr,
    "dicom": write_dicom,
    "tiff with one resolution": lambda *given: write_tiff(*given, stated=lambda _: 1),
    "tiff with 72 dpi": lambda *given: write_tiff(*given, stated=lambda factor: 353 if factor > 1 else 1),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_padded_levels_show_the_tissue_in_its_place(kind, scan, tmp_path):
    WRITERS[kind](tmp_path / "a", scan)
    slide = open_slide(tmp_path / "a")
    assert slide.further_pictures == ()
    assert ((2, 2) in slide.factors) == ("with one" not in kind and "72" not in kind)
    for step in (2, 4, 8, 16, 32):
        darkness = 245.0 - slide.read(Box.of(slide.shape_at((step, step))), (step, step))[..., 1]
        centre = [np.average(index + 0.5, weights=darkness) * step for index in np.indices(darkness.shape)]
        truth = [
            np.average(index + 0.5, weights=245.0 - scan[..., 1]) for index in np.indices(scan.shape[:2])
        ]
        assert centre == pytest.approx(truth, abs=3)


def test_a_second_scan_in_a_dicom_series_is_no_level(scan, picture, tmp_path):
    write_dicom_level(tmp_path / "a" / "1.dcm", scan, 1)
    write_dicom_level(tmp_path / "a" / "2.dcm", picture, 1)
    slide = open_slide(tmp_path / "a")
    assert slide.further_pictures == ("another scan of the series (551 × 403 px)",)
    assert picture.shape[:2] not in slide.source.shapes


@pytest.mark.parametrize(
    ("colour", "jpeg"),
    [("YBR_FULL_422", {}), ("RGB", {}), ("RGB", {"subsampling": 0}), ("RGB", {"keep_rgb": True})],
)
def test_dicom_tiles_have_the_colours_that_their_own_header_gives(colour, jpeg, picture, pixels_of, tmp_path):
    write_dicom_level(tmp_path / "a" / "1.dcm", picture, 1, colour, **jpeg)
    assert np.abs(pixels_of(tmp_path / "a").astype(int) - picture).mean() < 5
