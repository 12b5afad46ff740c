import json

import numpy as np
import pytest
from typer.testing import CliRunner

from napari_hcrf.cli import app
from napari_hcrf.geometry import Box
from napari_hcrf.review.agreement import kappa_with_interval
from napari_hcrf.review.consensus import CONSENSUS, TwoReaders
from napari_hcrf.review.grid import Grid
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.opinion import change_opinion
from napari_hcrf.store.stamps import Mark, Stamp


@pytest.fixture
def read_twice(reviewed, shapes):
    """A looks at all 4 mm² of tissue, and B at the upper half. Their tumours half overlap there."""

    def read_twice(*verdicts):
        review = reviewed(shapes.box(0, 0, 2, 2), shapes.box(0, 0, 2, 0.4))
        drawn = {
            "A": np.where(shapes.box(0, 0, 2, 0.8), Mark.TUMOUR, shapes.box(0, 0, 3, 3) * Mark.BENIGN),
            "B": np.where(shapes.box(0, 0.4, 1, 1.2), Mark.TUMOUR, shapes.box(0, 0, 1, 2) * Mark.BENIGN),
        }
        for (name, marks), verdict in zip(drawn.items(), verdicts, strict=True):
            Corrections(review.result.path, name).add("paint", [Stamp.over(Box.of(marks.shape), 2, marks)])
            change_opinion(review.result.path, name, verdict=verdict)
        return review, drawn

    return read_twice


def test_compare_counts_only_tissue_that_both_have_marked(read_twice, tmp_path):
    for verdicts in (
        ("abnormal", "abnormal"),
        ("normal", "normal"),
        ("abnormal", "normal"),
        ("normal", None),
    ):
        read_twice(*verdicts)
    *lines, whole = map(
        json.loads, CliRunner().invoke(app, ["compare", str(tmp_path), "--json"]).stdout.splitlines()
    )
    assert len(lines) == 4 * 3
    assert [(line["readers"], line["dice"], line["compared_area_mm2"]) for line in lines[:3]] == [
        (["A", "B"], 0.5, 2),
        (["A", "model"], pytest.approx(2 / 3, abs=1e-4), 4),
        (["B", "model"], 0, 2),
    ]
    assert lines[0]["uncompared_tumour_area_mm2"] == 0.8
    assert (whole["dice"], whole["slides_with_verdicts"], whole["kappa"]) == (0.5, 3, 0.4)
    assert whole["kappa_interval"][0] < 0 < 0.4 < whole["kappa_interval"][1]
    assert "2 of 3 verdicts agree, kappa 0.40" in CliRunner().invoke(app, ["compare", str(tmp_path)]).stdout


def test_kappa_and_its_interval_on_a_table_worked_by_hand():
    """Agreement is 0.7, chance 0.5, and the large-sample standard error 0.127."""
    counts = {
        ("normal", "normal"): 20,
        ("normal", "abnormal"): 5,
        ("abnormal", "normal"): 10,
        ("abnormal", "abnormal"): 15,
    }
    kappa, interval = kappa_with_interval([pair for pair, count in counts.items() for _ in range(count)])
    assert (kappa, *interval) == pytest.approx((0.4, 0.4 - 0.249, 0.4 + 0.249), abs=0.04)
    kappa, (low, _) = kappa_with_interval([("normal", "normal"), ("abnormal", "abnormal")] * 2)
    assert kappa == 1 and low < 0.3
    assert kappa_with_interval([("normal", "normal")] * 3) == (None, None)


def test_settling_builds_a_consensus_and_changes_neither_reader(read_twice, shapes):
    review, drawn = read_twice("abnormal", "abnormal")
    logs = [Corrections(review.result.path, name) for name in ("A", "B", CONSENSUS)]
    pair, grid = TwoReaders(*logs, Grid.of_run(review.run)), review.predictions.grid
    places = {(place.mine, place.theirs): place for place in pair.differences()}
    assert {key: round(place.area_mm2, 2) for key, place in places.items()} == {
        (Mark.TUMOUR, Mark.NONE): 0.8,
        (Mark.TUMOUR, Mark.BENIGN): 0.4,
        (Mark.BENIGN, Mark.TUMOUR): 0.4,
    }
    logs[2].add("settle", pair.settled([(places[Mark.BENIGN, Mark.TUMOUR], Mark.DYSPLASIA)]))
    assert len(pair.differences()) == 2
    expected = drawn["A"] * (drawn["A"] == drawn["B"]) + shapes.box(0, 0.8, 1, 1.2) * Mark.DYSPLASIA
    for log, marks in zip(logs, (*drawn.values(), expected), strict=True):
        np.testing.assert_array_equal(log.marks(grid, 2), marks)
