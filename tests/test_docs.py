"""The manual's examples run, and its links lead somewhere."""

import json
import re
from pathlib import Path

import pytest

import napari_hcrf
from napari_hcrf.hcrf.summary import REASON_WORDS
from napari_hcrf.slides.synthetic import write_synthetic

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("src/**/README.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = napari_hcrf.classify(write_synthetic("slide.tif", (900, 1200)))
    geometry = {"type": "Polygon", "coordinates": [[[300, 300], [600, 300], [600, 600], [300, 300]]]}
    feature = {
        "type": "Feature",
        "geometry": geometry,
        "properties": {"classification": {"name": "Carcinoma"}},
    }
    Path("outlines.geojson").write_text(json.dumps(feature))
    names = {"result": found.path}
    exec("\n".join(blocks(page, "python")), names)
    assert len(names) > 2


def test_the_json_example_has_the_real_keys(tiny_model, tmp_path):
    shown = json.loads(blocks(ROOT / "docs/reference.md", "json")[0].splitlines()[0])
    found = napari_hcrf.classify(write_synthetic(tmp_path / "slide.tif", (400, 400)), model=tiny_model)
    assert list(shown) == ["image", *found.as_dict()]


def test_every_reason_is_explained():
    text = (ROOT / "docs/verdicts.md").read_text(encoding="utf-8")
    assert [reason for reason in REASON_WORDS if f"`{reason}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
