import json
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from napari_hcrf.exchange.dataset import write_dataset
from napari_hcrf.geometry import Box
from napari_hcrf.review.known import Known
from napari_hcrf.slides.opening import slide_from_array
from napari_hcrf.slides.synthetic import write_synthetic
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.result import Result
from napari_hcrf.store.stamps import Mark, Stamp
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


@pytest.mark.parametrize("name", ["tumor_adjacent_normal", "not_normal", "cancer/margin", "labelled_cancer"])
def test_a_folder_is_labelled_only_by_a_whole_known_name(fields, tmp_path, name):
    def add(folder):
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(fields / "1.png", tmp_path / folder)

    for folder in ("train/cancer_free", "train/High Grade Dysplasia", "TUMOUR", ".thumbnails"):
        add(folder)
    labels = {item.image.parent.name: item.label for item in load_items([tmp_path], mpp=3.68)}
    assert labels == {"TUMOUR": "abnormal", "High Grade Dysplasia": "dysplasia", "cancer_free": "normal"}
    add(name)
    with pytest.raises(DataError, match=f"'{name.split('/')[-1]}' is not a known name"):
        load_items([tmp_path], mpp=3.68)


def test_an_index_uses_the_same_names(copy):
    names = "Signet ring cell carcinoma", "NON TUMOUR", "low-grade dysplasia", "Unsure"
    text = "image,label,mpp\n" + "".join(f"{row}.png,{name},3.68\n" for row, name in enumerate(names))
    items = with_index(copy, text, other_labels=[])
    assert [item.label for item in items] == ["abnormal", "normal", "dysplasia", "unsure"]
    assert (labels_of(items[2]) == Label.UNKNOWN).all()


def test_the_index_settles_a_masks_unknown_classes(copy):
    mask = np.resize(np.uint8([0, 1, 2, 3]), (224, 224))
    Image.fromarray(mask).save(copy / "mask.png")
    text = "image,mask,label,mpp,mask_classes\n0.png,mask.png,abnormal,3.68,"
    with pytest.raises(DataError, match="mean: '1', '2', '3'"):
        with_index(copy, text)
    (item,) = with_index(copy, text + "1=tumour; 2 = Dysplasia; 3=benign; 4=skip")
    assert labels_of(item)[0, :4].tolist() == [Label.UNMARKED, Label.TUMOUR, Label.UNKNOWN, Label.BENIGN]


def test_a_slides_inverted_mask_is_a_fault(tmp_path):
    write_synthetic(tmp_path / "slide.tif", (512, 768), 3.68, seed=1)
    mask = np.ones((512, 768), bool)
    mask[200:300, 300:400] = False
    Image.fromarray(mask).save(tmp_path / "mask.png")
    with pytest.raises(DataError, match="of the glass tumour"):
        with_index(tmp_path, "image,mask,label\nslide.tif,mask.png,abnormal")


@pytest.mark.parametrize(
    ("marks", "label"),
    [
        ((Mark.BENIGN, Mark.DYSPLASIA, Mark.UNSURE, Mark.TUMOUR), "abnormal"),
        ((Mark.BENIGN, Mark.DYSPLASIA), "dysplasia"),
        ((Mark.BENIGN, Mark.UNSURE), "unsure"),
        ((Mark.BENIGN,), "normal"),
    ],
)
def test_dysplasia_and_unsure_are_neither_tumour_nor_benign(tmp_path, marks, label):
    slide = slide_from_array(np.full((64, 64, 3), 200, np.uint8), "a.tif", (1.0, 1.0))
    result = Result.for_slide(tmp_path / "store", slide)
    Corrections(result.path).add("paint", [Stamp(0, 0, 1, np.uint8([marks]))])
    write_dataset([result], tmp_path / "set", slide=slide)
    (item,) = load_items([tmp_path / "set"], other_labels=[])
    expected = [mark if mark in (Known.TUMOUR, Known.BENIGN) else Label.UNKNOWN for mark in marks]
    assert (item.label, labels_of(item)[0, : len(marks)].tolist()) == (label, expected)


def test_labels_can_index_tables():
    assert list(Label) == list(range(len(Label)))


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
