"""Each reader's work is their own, and version 1's shared work is handed to its authors."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from napari_hcrf.errors import SettingsError
from napari_hcrf.geometry import Box
from napari_hcrf.review.reading import Reading
from napari_hcrf.store.actions import readers_of
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.opinion import change_opinion, load_opinion, verdict_history
from napari_hcrf.store.readers import reader_name
from napari_hcrf.store.result import Result
from napari_hcrf.store.stamps import Mark, Stamp

VERSION_1 = Path(__file__).parents[1] / "stored/version-1/sample.hcrf"
ROW = Box(2000, 0, 2001, 6)


def row(*marks):
    return Stamp(2000, 0, 1, np.array([marks], np.uint8))


def test_nobodys_work_changes_anothers(tmp_path):
    first, second = Corrections(tmp_path, "Zoë A"), Corrections(tmp_path, "B")
    first.add("paint", [row(1, 1)])
    second.add("paint", [row(0, 2, 7)])
    second.undo()
    first.add("revert", [row(Mark.REVERT)])
    second.redo()
    change_opinion(tmp_path, "Zoë A", verdict="abnormal")
    change_opinion(tmp_path, "B", note="only a note")
    change_opinion(tmp_path, " zoe\u0308  a", verdict="review")
    assert [log.marks(ROW)[0, :3].tolist() for log in (first, second)] == [[0, 1, 0], [0, 2, 7]]
    assert [given.verdict for given in verdict_history(tmp_path, "Zoë A")] == ["abnormal", "review"]
    assert (load_opinion(tmp_path, "Zoë A").note, load_opinion(tmp_path, "B").verdict) == ("", None)
    assert readers_of(tmp_path) == ["B", "Zoë A"]


@pytest.mark.parametrize("name", ["", "  ", "a\0b", "x" * 101])
def test_a_name_that_cannot_be_shown_is_refused(name):
    with pytest.raises(SettingsError, match="reader's name"):
        reader_name(name)


def test_withdrawing_an_action_keeps_later_ones(tmp_path):
    log = Corrections(tmp_path)
    log.add("import", [row(1, 1, 1)], "a.xml")
    log.add("paint", [row(0, 2)])
    assert log.marks(ROW)[0, :3].tolist() == [1, 2, 1]
    assert (log.withdraw("import", "b.xml"), log.withdraw("import").detail) == (None, "a.xml")
    log.redo()
    assert log.marks(ROW)[0, :3].tolist() == [0, 2, 0]


@pytest.fixture
def shared(tmp_path):
    """A version 1 result in which B marked as reviewed a row that held A's marks."""
    path = shutil.copytree(VERSION_1, tmp_path / "old.hcrf")
    actions = ("A", row(1, 2, 3)), ("B", row(6, 5, 6, 6, 5)), ("A", row(0, 0, 0, 0, 0, 2))
    with closing(sqlite3.connect(path / "corrections.sqlite")) as database, database:
        database.execute("UPDATE actions SET undone = 2 WHERE undone = 1")
        for author, stamp in actions:
            query = (
                "INSERT INTO actions VALUES (NULL, 'paint', ?, '2026-01-01T00:00:00+00:00', ?, ?, ?, ?, 0)"
            )
            number = database.execute(query, (author, *stamp.box)).lastrowid
            database.execute(
                f"INSERT INTO stamps VALUES (NULL{', ?' * 12})", (number, *stamp.box, *stamp.pack())
            )
    return path


def assert_whole(path):
    marks = [Corrections(path, name).marks(ROW)[0].tolist() for name in "AB"]
    assert marks == [[1, 2, 3, 0, 0, 2], [0, 0, 1, 2, 1, 0]]
    author = Reading(path, reader="test")
    assert (author.opinion.verdict, author.threshold, len(author.corrections.history())) == ("review", 0.6, 2)
    assert (load_opinion(path, "A").verdict, Reading(path, reader="A").threshold) == (None, 0.5)


def test_version_1_goes_to_its_authors_and_nobody_is_given_the_opposite_label(shared):
    assert_whole(shared)
    change_opinion(shared, "C", note="now it is written")
    assert not (shared / "opinion.json").exists()
    assert_whole(shared)


def test_a_migration_that_is_killed_at_any_statement_loses_nothing(shared, tmp_path):
    script = """
import itertools, os, pathlib, shutil, sqlite3, sys
from napari_hcrf.store.opinion import change_opinion
connect, source = sqlite3.connect, pathlib.Path(sys.argv[1])
for last in range(1, 200):
    copy = shutil.copytree(source, source.with_name(f"killed-{last}"), ignore=shutil.ignore_patterns("c"))
    if os.fork() == 0:
        left = itertools.count(last - 1, -1)
        def traced(*arguments, **options):
            connection = connect(*arguments, **options)
            connection.execute("PRAGMA cache_size = 1")
            connection.set_trace_callback(lambda sql: next(left) or os._exit(9))
            return connection
        sqlite3.connect = traced
        change_opinion(copy, "C", note="written")
        os._exit(0)
    if os.wait()[1] == 0:
        break
"""
    if sys.platform == "win32":
        pytest.skip("needs fork")
    subprocess.run([sys.executable, "-c", script, shared], check=True)
    copies = list(tmp_path.glob("killed-*"))
    assert 15 < len(copies) < 199
    for copy in copies:
        assert_whole(copy)
    assert sum(load_opinion(copy, "C").note == "written" for copy in copies) == 1


def test_version_1s_threshold_stays_with_its_model_and_a_hidden_verdict_comes_back(shared):
    first = Result(shared).current_run()
    other = first.provenance.model_copy(update={"model_hash": "another", "spacing_um": (4.6, 4.6)})
    result = Result(shared)
    result.finish_run(result.start_run("second", other, first.layout), None, first.summary())
    assert Reading(shared, reader="test").threshold == 0.5
    assert Reading(shared, reader="test", run=first.key).threshold == 0.6

    shutil.rmtree(shared / "runs/second")
    result.start_run("cancelled", other, first.layout)
    record = json.loads((VERSION_1 / "result.json").read_text())
    (shared / "result.json").write_text(
        json.dumps(record | {"current_run": "cancelled", "spacing_um": [4.6, 4.6]})
    )
    assert (Result(shared).current_run().key, Result(shared).record.spacing_um) == (first.key, (1, 1))
