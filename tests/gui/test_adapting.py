"""The Adapt button's side of the command line; the training package tests the learning."""

from concurrent.futures import CancelledError

import numpy as np
import pytest

from napari_hcrf.errors import ModelError
from napari_hcrf.gui import adapting
from napari_hcrf.models.catalogue import model_names
from napari_hcrf.settings import Settings
from napari_hcrf.slides.synthetic import synthetic_slide
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.result import Result
from napari_hcrf.store.stamps import Mark, Stamp

STAND_IN = """
import json, pathlib, sys, time
option = lambda name: sys.argv[sys.argv.index(name) + 1]
assert len(pathlib.Path(option("--data"), "index.csv").read_text().splitlines()) == 2
out = pathlib.Path(option("--out"))
out.mkdir()
(out / "model.json").write_text("{}")
print(json.dumps({"progress": 0.5}), flush=True)
if option("--model") == "broken":
    sys.exit("There is no tissue in the corrections.")
if option("--model") == "slow":
    time.sleep(600)
scores = [{"dice": dice, "false_alarm_share": None} for dice in (0.5, 0.75)]
print(json.dumps({"model": str(out), "before": scores[0], "after": scores[1], "held_aside": 2}))
"""


@pytest.fixture
def adaptation(tmp_path, monkeypatch):
    (tmp_path / "stand_in.py").write_text(STAND_IN)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(adapting, "TRAINING_PACKAGE", "stand_in")
    slides = [synthetic_slide((300, 300), seed=seed) for seed in (0, 1)]
    results = [Result.for_slide(Settings().store, slide).path for slide in slides]
    for result in results:
        Corrections(result).add("paint", [Stamp(100, 100, 50, np.array([[Mark.TUMOUR]]))])
    return lambda model: adapting.Adaptation(model, results, slides[0])


def test_the_new_model_is_listed_with_before_and_after(adaptation, hcrf_home):
    shares = []
    adapted = adaptation("gastric-adapted-20200101-000000").run(shares.append)
    assert adapted.model in model_names()
    assert adapted.model.count("adapted") == 1
    assert [path.name for path in (hcrf_home / "models").iterdir()] == [adapted.model]
    assert "0.50 → 0.75" in adapted.in_words()
    assert "1 slide(s) were left out" in adapted.in_words()
    assert not adapted.is_worse
    backwards = adapted.report | {"before": adapted.report["after"], "after": adapted.report["before"]}
    assert "did worse" in adapted._replace(report=backwards).in_words()
    assert shares == sorted(shares) and shares[-1] == 1


def test_a_failure_or_a_cancel_leaves_no_model_and_no_pictures(adaptation, hcrf_home):
    with pytest.raises(ModelError, match=r"^There is no tissue in the corrections\.$"):
        adaptation("broken").run(lambda share: None)
    slow = adaptation("slow")
    with pytest.raises(CancelledError):
        slow.run(lambda share: share > 0.5 and slow.stop())
    assert not list((hcrf_home / "models").iterdir())


def test_only_the_pictures_of_a_window_that_is_gone_are_cleared(adaptation, hcrf_home):
    left = hcrf_home / "models/.adapting-killed"
    (left / "data").mkdir(parents=True)
    (left / "lock").touch()
    adapted = adaptation("gastric").run(lambda share: adapting.clear_leftovers())
    assert [path.name for path in (hcrf_home / "models").iterdir()] == [adapted.model]
