from contextlib import nullcontext
from pathlib import Path

import pytest

from napari_hcrf import files


@pytest.mark.parametrize(("refusals", "text"), [(2, "new"), (9, "old")])
def test_replacing_waits_for_a_reader_as_windows_needs(refusals, text, tmp_path, monkeypatch):
    path, replace, left = tmp_path / "a.json", Path.replace, iter(range(refusals))
    path.write_text("old")

    def in_use(self, target):
        if next(left, None) is not None:
            raise PermissionError
        return replace(self, target)

    monkeypatch.setattr(files, "PAUSES_S", (0, 0, 0))
    monkeypatch.setattr(Path, "replace", in_use)
    with pytest.raises(PermissionError) if text == "old" else nullcontext():
        files.write_text(path, "new")
    assert [each.read_text() for each in tmp_path.iterdir()] == [text]
