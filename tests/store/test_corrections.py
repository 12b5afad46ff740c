import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_hcrf.errors import ResultError
from napari_hcrf.geometry import Box
from napari_hcrf.review import marking
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.readers import reader_name
from napari_hcrf.store.stamps import Mark, Stamp

WHOLE = Box(0, 0, 700, 700)


def dot(row, column, mark=Mark.TUMOUR):
    return [Stamp(row, column, 1, np.array([[mark]], np.uint8))]


stamps = st.tuples(
    st.integers(0, 650),
    st.integers(0, 650),
    st.sampled_from([1, 2, 5, 64]),
    st.integers(1, 600),
    st.lists(st.sampled_from(list(Mark)), min_size=1, max_size=3),
)


@given(st.lists(stamps, min_size=1, max_size=5), st.sampled_from([1, 2, 7, (3.7, 2.2)]))
def test_marks_at_any_step_equal_painting_a_plain_array(tmp_path_factory, drawn, step):
    corrections, plain = Corrections(tmp_path_factory.mktemp("result")), np.zeros(WHOLE.shape, np.uint8)
    rows, columns = (np.arange(0.5 * size, 700, size).astype(int) for size in np.broadcast_to(step, 2))
    for top, left, size, side, choices in drawn:
        marks = np.random.default_rng(side).choice(np.uint8(choices), (side // size + 1,) * 2)
        corrections.add("paint", [Stamp(top, left, size, marks)])
        new = marks.repeat(size, 0).repeat(size, 1)[: 700 - top, : 700 - left]
        old = plain[top : top + new.shape[0], left : left + new.shape[1]]
        unmarked = (old == Mark.NONE) | (old == Mark.MODEL_TUMOUR)
        rules = [
            (new == Mark.NONE, old),
            (new == Mark.REVERT, Mark.NONE),
            (~np.isin(new, (Mark.CONFIRM_TUMOUR, Mark.CONFIRM_BENIGN, Mark.DISMISS)), new),
            (~unmarked, old),
            (new == Mark.CONFIRM_TUMOUR, Mark.TUMOUR),
            ((new == Mark.CONFIRM_BENIGN) & (old == Mark.MODEL_TUMOUR), Mark.TUMOUR),
        ]
        old[:] = np.select(*zip(*rules, strict=True), Mark.BENIGN)
        seen = corrections.marks(Box(0, 0, len(rows), len(columns)), step)
        np.testing.assert_array_equal(seen, plain[rows][:, columns])


def test_undo_and_redo_last_across_restarts_until_something_new_is_done(tmp_path):
    def marked():
        return np.flatnonzero(Corrections(tmp_path).marks(Box(0, 0, 1, 4))).tolist()

    for column in range(3):
        Corrections(tmp_path).add("paint", dot(0, column))
    Corrections(tmp_path).undo()
    Corrections(tmp_path).undo()
    Corrections(tmp_path).redo()
    assert marked() == [0, 1]
    history = Corrections(tmp_path).history()
    assert [(action.author, action.undone, action.box.left) for action in history[:2]] == [
        (reader_name(), True, 2),
        (reader_name(), False, 1),
    ]
    Corrections(tmp_path).add("paint", dot(0, 3))
    Corrections(tmp_path).redo()
    assert marked() == [0, 1, 3]


def test_writers_at_once_lose_nothing(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda column: Corrections(tmp_path).add("paint", dot(0, column)), range(40)))
    assert Corrections(tmp_path).marks(Box(0, 0, 1, 40)).all()


def test_a_kill_keeps_every_action_that_was_reported_saved_and_no_half_of_one(tmp_path):
    painter = f"""
import itertools, pathlib, numpy as np
from napari_hcrf.store.stamps import Stamp
from napari_hcrf.store.corrections import Corrections
corrections = Corrections(pathlib.Path({str(tmp_path)!r}))
for row in itertools.count(len(corrections.history(10**6))):
    corrections.add("paint", [Stamp(row, column, 1, np.ones((1, 1))) for column in range(20)])
    print(row, flush=True)
"""
    for lines in (1, 7, 19):
        with subprocess.Popen([sys.executable, "-c", painter], stdout=subprocess.PIPE) as process:
            saved = [int(process.stdout.readline()) for _ in range(lines)]
            process.kill()
        counts = Corrections(tmp_path).marks(Box(0, 0, 5000, 20)).sum(axis=1)
        assert (counts[: saved[-1] + 1] == 20).all()
        assert set(counts) <= {0, 20}


def test_a_newer_or_damaged_log_is_refused_and_left_alone(tmp_path):
    corrections = Corrections(tmp_path)
    corrections.add("paint", dot(0, 0))
    for change, words in (
        ("UPDATE stamps SET marks = x'00'", "damaged"),
        ("PRAGMA user_version = 99", "newer"),
    ):
        with closing(sqlite3.connect(corrections.path)) as database, database:
            database.execute(change)
        with pytest.raises(ResultError, match=words):
            Corrections(tmp_path).marks(WHOLE)
    corrections.path.write_bytes(b"x" * 2000)
    with pytest.raises(ResultError, match="cannot be saved"):
        corrections.add("paint", dot(0, 0))
    assert corrections.path.read_bytes() == b"x" * 2000


@pytest.mark.parametrize("seed", range(3))
def test_a_flood_by_tiles_equals_one_over_the_whole(seed, monkeypatch):
    monkeypatch.setattr(marking, "PIECE", 16)
    maze = np.random.default_rng(seed).random((70, 90)) < 0.62
    parts, _ = ndimage.label(maze)
    largest = parts == np.bincount(parts[maze]).argmax()
    filled = np.zeros(maze.shape, np.uint8)
    start = tuple(np.argwhere(largest)[0])
    for stamp in marking.flood(lambda box: maze[box.slices], start, maze.shape, 1, Mark.TUMOUR):
        stamp.press(filled, Box.of(maze.shape), 1)
    np.testing.assert_array_equal(filled, largest)
