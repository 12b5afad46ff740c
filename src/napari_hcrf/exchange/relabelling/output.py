"""The copy of a data set that takes the decisions. Training can read it at any moment.

A decision counts once it is in the ledger. The files are then made to match, in steps that each leave a
valid data set, and that are done again after a kill.
"""

import itertools
import os
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.datasets.index import INDEX
from napari_hcrf.exchange.relabelling.ledger import Decision, Ledger, in_force, write_table
from napari_hcrf.exchange.relabelling.source import Source
from napari_hcrf.files import replacing
from napari_hcrf.progress import OnProgress, silent
from napari_hcrf.review.draft import Start
from napari_hcrf.store import records

TABLE = "relabelled.csv"
_WORK = ".relabelling"
_SCRATCH = f".{'[0-9a-f]' * 8}-*"
_CLOCK_S = 2
"""How coarsely some file systems keep times."""


class Output:
    """Sets the folder up, or goes on where it stopped. It is held until `close`. Any thread may call."""

    def __init__(self, source: Source, folder: Path, progress: OnProgress = silent) -> None:
        self.source, self.folder = source, folder.resolve()
        self.work = self.folder / _WORK
        self._ledger, self._saving = self.work / "ledger.json", threading.RLock()
        self._files = source.files()
        if TABLE in self._files:  # The source was itself relabelled.
            names = (f"earlier-{number}-{TABLE}" for number in itertools.count(1))
            self._files[next(name for name in names if name not in self._files)] = self._files.pop(TABLE)
        with records.writing(folder):
            self._refuse_folder()
            self.work.mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(self.work / "lock", thread_local=False)
            try:
                self._lock.acquire(blocking=False)
            except Timeout:
                raise ExchangeError(f"{folder} is open in another window. Close that first.") from None
            try:
                self._set_up(progress)
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._lock.release()

    def add(self, decision: Decision) -> None:
        with self._saving, records.writing(self.folder):
            self._save(decisions=(*self.ledger.decisions, decision))
            self._carry_out()

    def set_start(self, name: str, start: Start) -> None:
        with self._saving:
            self._save(starts=self.ledger.starts | {name: start})

    def taken_names(self, but: str) -> Iterator[str]:
        """The names that the source's files have, and those that decisions on other images have given."""
        yield from self._files
        for each in self.ledger.decisions:
            yield from (each.new_image, each.mask) if each.image != but else ()

    def _refuse_folder(self) -> None:
        source = self.source.folder
        inputs = [source, *(path for path in source.rglob("*") if path.is_symlink() and path.is_dir())]
        # Comparing files, not names, sees through links and through systems that ignore case.
        places = [place for place in (self.folder, *self.folder.parents) if place.exists()]
        if any(place.samefile(path) for place in places for path in inputs):
            raise ExchangeError(
                f"{self.folder} is in the data set, which is never written to. Choose a folder outside it."
            )
        if any(path.resolve().is_relative_to(self.folder) for path in self._files.values()):
            raise ExchangeError(f"{self.folder} holds files of the data set. Choose a new or empty folder.")
        if self.folder.is_file() or (
            not self._ledger.exists()
            and any(path.name not in (_WORK, ".DS_Store") for path in self.folder.glob("*"))
        ):
            raise ExchangeError(f"{self.folder} already holds something else. Choose a new or empty folder.")

    def _set_up(self, progress: OnProgress) -> None:
        source = self.source
        self.ledger = records.load(Ledger, self._ledger) if self._ledger.exists() else Ledger(source="")
        if self.ledger.source not in ("", str(source.folder)) and not self._has_moved():
            raise ExchangeError(
                f"{self.folder} holds the relabelling of {self.ledger.source}. Choose a new or empty folder."
            )
        if gone := in_force(self.ledger.decisions).keys() - source.entries.keys():
            raise ExchangeError(f"{self.folder} has a decision on {min(gone)}, which the data set has lost.")
        self._save(source=str(source.folder))
        for left in list(self.folder.rglob(_SCRATCH)):
            left.unlink()
        replaced = self._replaced()
        for done, (name, path) in enumerate(self._files.items()):
            progress(done / len(self._files))
            if name != INDEX and not any(
                place.as_posix() in replaced for place in (Path(name), *Path(name).parents)
            ):
                self._copy(path, name)
        self._carry_out()

    def _has_moved(self) -> bool:
        """Whether the source is the one of the ledger at a new place, as on a disk that is mounted anew."""
        copies = [(path, self.folder / name) for name, path in self._files.items() if name != INDEX]
        replaced = self._replaced()
        kept = [pair for pair in copies if pair[1].relative_to(self.folder).as_posix() not in replaced]
        return not Path(self.ledger.source).exists() and all(_is_copy(*pair) for pair in kept)

    def _replaced(self) -> set[str]:
        """The source's files that decisions have moved or rewritten, and that `_match` sees to."""
        ledger = self.ledger
        open_or_standing = (*ledger.decisions[ledger.carried_out :], *in_force(ledger.decisions).values())
        return {
            name
            for each in open_or_standing
            for name, is_replaced in (
                (each.image, each.new_image != each.image or each.choice == "undecided"),
                (each.mask, each.stored),
                (each.old_mask, each.stored and not self._is_shared(each.old_mask)),
            )
            if is_replaced
        }

    def _is_shared(self, mask: str) -> bool:
        name = mask.removesuffix(".gz") if self.source.index is None else mask
        return self.source.uses[self.source.key_of(name)] > 1

    def _save(self, **changes: object) -> None:
        ledger = self.ledger.model_copy(update=changes)
        records.save(ledger, self._ledger)
        self.ledger = ledger
        self.decisions = in_force(ledger.decisions)

    def _carry_out(self) -> None:
        decisions = self.ledger.decisions
        due = {each.image: each for each in decisions[self.ledger.carried_out :]}
        if due:  # A mask and its label must agree, and they cannot be changed at one stroke.
            self._write_index({name for name in due if self._changes_label(name)})
        for decision in due.values():
            self._match(decision, [each for each in decisions if each.image == decision.image])
        self._write_index(set())
        for decision in due.values():
            self._clear(decision, [each for each in decisions if each.image == decision.image])
        write_table(self.folder / TABLE, decisions)
        self._save(carried_out=len(decisions))

    def _changes_label(self, name: str) -> bool:
        return any(each.image == name and each.label != each.old_label for each in self.ledger.decisions)

    def _match(self, decision: Decision, history: list[Decision]) -> None:
        """In the papers' layout only an abnormal image's mask is read, so that one comes before its image."""
        if decision.label != "abnormal":
            self._place_image(decision, history)
        if decision.stored:
            self._copy(self.work / decision.stored, decision.mask, always=True)
        elif decision.mask:
            self._copy(self._files[decision.old_mask], decision.mask, always=True)
        self._place_image(decision, history)

    def _place_image(self, decision: Decision, history: list[Decision]) -> None:
        wanted = self._inside(decision.new_image)
        for name in {decision.image, *(each.new_image for each in history)} - {decision.new_image}:
            if (present := self._inside(name)).exists() and not wanted.exists():
                present.rename(wanted)
        if not wanted.exists() and decision.image in self._files:
            self._copy(self._files[decision.image], decision.new_image)

    def _clear(self, decision: Decision, history: list[Decision]) -> None:
        """Remove the image's earlier masks, which the papers' layout would find by their name."""
        names = {each.mask for each in history if each.stored}
        if decision.stored:
            names.add(decision.old_mask)
        if self._is_shared(decision.old_mask):
            names.discard(decision.old_mask)
        for name in names - {decision.mask, ""}:
            if name in self._files and name != decision.old_mask:
                self._copy(self._files[name], name, always=True)
            else:
                self._inside(name).unlink(missing_ok=True)

    def _write_index(self, without_masks: set[str]) -> None:
        source, index = self.source, self.source.index
        if index is None:
            return
        words = {entry.label: index.rows[entry.line]["label"] for entry in reversed(source.entries.values())}
        changes = {}
        for name, entry in source.entries.items():
            cells, mask = {}, source.name_of(entry.mask)
            for column, typed, inside in (("image", entry.image, name), ("mask", entry.mask, mask)):
                if typed and (Path(index.rows[entry.line][column]).is_absolute() or ".." in typed.parts):
                    cells[column] = inside
            if decision := self.decisions.get(name):
                cells |= {"mask": decision.mask} if decision.mask != mask else {}
                cells |= {"mask_classes": decision.classes} if decision.classes else {}
                if decision.label != entry.label:
                    cells["label"] = words.get(decision.label, decision.label)
            changes[entry.line] = cells | ({"mask": ""} if name in without_masks else {})
        data, path = index.with_cells(changes), self.folder / INDEX
        if not path.exists() or path.read_bytes() != data:
            with replacing(path) as scratch:
                scratch.write_bytes(data)

    def _copy(self, path: Path, name: str, always: bool = False) -> None:
        """A copy, never a link, so that no write to it can reach the source."""
        target = self._inside(name)
        if always or not _is_copy(path, target):
            with replacing(target) as scratch:
                shutil.copyfile(path, scratch)
                os.utime(scratch, (path.stat().st_mtime,) * 2)

    def _inside(self, name: str) -> Path:
        path = self.folder / name
        if not path.parent.resolve().is_relative_to(self.folder):
            raise ExchangeError(f"{path.parent} leads out of {self.folder}, so nothing is written there.")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _is_copy(path: Path, target: Path) -> bool:
    if not target.is_file():
        return False
    first, second = path.stat(), target.stat()
    return first.st_size == second.st_size and abs(first.st_mtime - second.st_mtime) <= _CLOCK_S
