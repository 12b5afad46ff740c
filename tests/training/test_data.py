import json
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from napari_hcrf.geometry import Box
from napari_hcrf.slides.synthetic import write_synthetic
from napari_hcrf_training.data.checks import load_items, require_both_classes
from napari_hcrf_training.data.chips import Chips
from napari_hcrf_training.data.truth import Label, Truth
from napari_hcrf_training.errors import DataError
from napari_hcrf_training.recipe import Schedule


@pytest.fixture
def copy(fields, tmp_path):
    return shutil.copytree(fields, tmp_path / "fields")


def with_index(folder, text, **options):
    (folder / "index.csv").write_text(text, encoding="utf-8")
    return load_items([folder], **options)


def labels_of(item):
    with item.open() as slide, closing(Truth(item, slide)) as truth:
        return truth.labels(Box.of(slide.shape), (1.0, 1.0))


def test_a_spreadsheets_index_reads_as_a_clean_one(copy):
    clean = with_index(
        copy,
        "image,mask,label,case,split,mpp\n0.png,0-mask.png,abnormal,a,train,3.68\n1.png,,normal,b,val,3.68\n",
    )
    saved = with_index(
        copy,
        "\ufeffOur cases;;;;;\r\n;;;;;\r\nImage; Mask;LABEL;Case;Split;mpp\r\n"
        '.\\0.png;"0-mask.png";Abnormal ;A;Train;3,68\r\n;;;;;\r\n\r\n1.png;NA;Normal.;b;Validation;3,68\r\n',
    )
    assert [replace(item, where="") for item in saved] == [replace(item, where="") for item in clean]


def test_every_bad_row_is_named(copy):
    Image.new("L", (300, 100)).save(copy / "odd.png")
    rows = [
        "gone.png,,normal,a,train,3.68",
        "0.png,odd.png,abnormal,b,train,3.68",
        "1.png,,normal,c,train,",
        "2.png,2-mask.png,normal,d,train,3.68",
        "3.png,,nromal,e,train,3.68",
        "4.png,,abnormal,f,tarin,3.68",
        "5.png,,normal,g,train,3,68",
        "6.png,,abnormal,h,train,3.68",
        "7.png,,normal,H,test,3.68",
    ]
    with pytest.raises(DataError) as raised:
        with_index(copy, "\n".join(["image,mask,label,case,split,mpp", *rows]), other_labels=[])
    message = str(raised.value)
    assert all(f"line {line}" in message for line in range(2, 11))
    for cause in (
        "8 faults",
        "gone.png",
        "300 × 100",
        "no pixel size",
        "marks tumour",
        "nromal",
        "tarin",
        "case h",
    ):
        assert cause in message


def test_one_class_is_refused(copy):
    with pytest.raises(DataError, match="no abnormal image"):
        require_both_classes(with_index(copy, "image,label,split,mpp\n1.png,normal,train,3.68"), "train")


def test_missing_splits_are_made_by_case(copy):
    rows = [f"{n}.png,{'normal' if n % 2 else 'abnormal'},case{n % 6},3.68" for n in range(10)]
    items = with_index(copy, "\n".join(["image,label,case,mpp", *rows]))
    assert len({(item.case, item.split) for item in items}) == 6
    assert len({(item.label, item.split) for item in items}) == 6


def test_the_papers_layout_with_masks_or_svg(fields, tmp_path):
    for name, target in {
        "0": "cancer/a",
        "2": "cancer/b",
        "0-mask": "cancer_masks/a",
        "1": "non_cancer/c",
    }.items():
        (tmp_path / target).parent.mkdir(exist_ok=True)
        shutil.copy(fields / f"{name}.png", tmp_path / f"{target}.png")
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/b.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="224" height="224">'
        '<polygon fill="white" points="10,20 60,20 60,40 10,40"/></svg>'
    )
    a, b, c = load_items([tmp_path], mpp=3.68)
    assert [(item.image.stem, item.kind) for item in (a, b, c)] == [
        ("a", "marked"),
        ("b", "marked"),
        ("c", "normal"),
    ]
    np.testing.assert_array_equal(labels_of(a) == Label.TUMOUR, np.array(Image.open(fields / "0-mask.png")))
    assert Box.around(labels_of(b) == Label.TUMOUR) == Box(20, 10, 40, 60)


@pytest.mark.parametrize(("label", "values"), [("abnormal", (0, 128, 255)), ("normal", (0, 128, 128))])
def test_what_nobody_reviewed_is_unknown(copy, label, values):
    mask = np.resize(np.uint8(values), (224, 224))
    Image.fromarray(mask).save(copy / "mask.png")
    (item,) = with_index(copy, f"image,mask,label,mpp,reviewed\n0.png,mask.png,{label},3.68,yes")
    expected = np.select([mask == 0, mask == 255], [Label.BENIGN, Label.TUMOUR], Label.UNKNOWN)
    np.testing.assert_array_equal(labels_of(item), expected)


def test_a_slide_with_outlines_is_cut_at_the_models_scale(tmp_path):
    write_synthetic(tmp_path / "slide.tif", (1024, 1536), 1.84, seed=1)
    ring = [[800, 400], [1000, 400], [1000, 500], [800, 500], [800, 400]]
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
    (tmp_path / "slide.geojson").write_text(
        json.dumps(feature | {"properties": {"classification": {"name": "Tumor"}}})
    )
    items = with_index(tmp_path, "image,mask,label\nslide.tif,slide.geojson,abnormal")
    chips = Chips(items, 3.68, Schedule(steps=1, shares={}), tmp_path / "chips")
    assert sum((chips[number][..., 3] == Label.TUMOUR).sum() for number in range(len(chips))) == 100 * 50
