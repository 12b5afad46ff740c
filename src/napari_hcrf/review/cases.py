"""Group slides into cases, keep the user's changes to the grouping, and give a case its verdict."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, Field

from napari_hcrf.errors import HcrfError, SettingsError
from napari_hcrf.hcrf.summary import Verdict
from napari_hcrf.review.case_names import CUT_WORDS, Cut, case_in_name, folded, parts_of_name
from napari_hcrf.review.case_table import find_listed, read_case_table
from napari_hcrf.store import records

CaseVerdict = Verdict | Literal["incomplete"]

_WORST_FIRST: tuple[CaseVerdict, ...] = ("abnormal", "review", "incomplete", "not-assessable", "normal")
_LONGEST_NAME = 100


def worst(verdicts: Iterable[Verdict | None]) -> CaseVerdict:
    """The worst of some slides' verdicts, in which None is a slide without one. `normal` needs them all."""
    return min((each or "incomplete" for each in verdicts), key=_WORST_FIRST.index, default="incomplete")


@dataclass(eq=False)
class Case:
    name: str
    slides: list[Path] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """Slides that the table lists, and that are not there."""
    is_alone: bool = False
    """Whether it is one slide that nothing puts in a case. It then has the slide's name."""

    def verdict(self, verdicts: Iterable[Verdict | None]) -> CaseVerdict:
        """The case's verdict from those of its `slides`, all the model's or all one reader's."""
        return worst([*verdicts, *(None for _ in self.missing)])


class _Move(BaseModel):
    case: str
    size: int | None
    """Of the file, so that another slide that is later saved under its name does not inherit the case."""


class _FolderChoices(BaseModel):
    cut: Cut = "accession"
    table: str | None = None
    moved: dict[str, _Move] = {}
    """By the slide's file name."""
    renamed: dict[str, str] = {}
    """By the folded name that the table or the file names give."""


class CasesRecord(records.Record):
    """cases.json in a store: what the user chose for each folder of slides."""

    folders: dict[str, _FolderChoices] = Field(default_factory=dict)
    tables: dict[str, dict[str, str]] = Field(default_factory=dict)
    """Each table as it was when chosen, for when it can no longer be read."""


class Grouping:
    """The cases of some slides. A move by the user comes first, then the table, then the slide's name.

    Every change is saved in the store at once, and raises HcrfError if it cannot be made. A `table` that is
    given here is used in place of any that was kept, and is not kept itself.
    """

    def __init__(self, slides: Iterable[Path], store: Path, table: Path | None = None) -> None:
        self.slides = list(dict.fromkeys(slides))
        self.cases: list[Case] = []
        self.case_of: dict[Path, Case] = {}
        self.caveat = ""
        """What the user must be told: that their changes or their table could not be used."""
        self._path = store / "cases.json"
        self._folders = dict.fromkeys(str(slide.parent) for slide in self.slides)
        self._given = find_listed(read_case_table(table), self.slides) if table else None
        self._listed: dict[Path, str] = {}
        try:
            self._kept = self._load()
        except HcrfError as error:
            self._kept, self.caveat = CasesRecord(), str(error)
        self._group()

    @property
    def cut(self) -> Cut:
        return next((self._choices(each).cut for each in self._folders), "accession")

    @property
    def tables(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self._choices(each).table for each in self._folders))))

    def in_words(self) -> str:
        """How many cases there are, and where they come from."""
        how = CUT_WORDS[self.cut].lower()
        if self.tables:
            others = len(self.slides) - len(self._listed)
            names = ", ".join(Path(table).name for table in self.tables)
            how = f"from {names}" + (f"; {others:,} not in it, {how}" if others else "")
        return f"{len(self.cases):,} case{'s' * (len(self.cases) != 1)}, {how}"

    def cut_names(self, cut: Cut) -> None:
        with self._changing() as folders:
            for choices in folders.values():
                choices.cut = cut

    def use_table(self, table: Path | None) -> None:
        """Take cases from this table from now on, or from none."""
        rows = read_case_table(table) if table else {}
        find_listed(rows, self.slides)
        key = str(table.absolute()) if table else None
        with self._changing() as folders:
            for choices in folders.values():
                choices.table = key
            self._kept.tables.update({key: rows} if key else {})

    def move(self, slides: Sequence[Path], name: str) -> None:
        """Put slides in the case of this name, which may be a new one."""
        name = _checked(name)
        # A lone slide's case has no name to join until that slide is given it too.
        joined = [case.slides[0] for case in self.cases if case.is_alone and case.name == name]
        with self._changing() as folders:
            for slide in (*slides, *joined):
                folders[str(slide.parent)].moved[slide.name] = _Move(case=name, size=_size(slide))

    def rename(self, case: Case, name: str) -> None:
        """Rename a case, with its missing slides and any that come later. A name in use joins the two."""
        if case.is_alone:
            self.move(case.slides, name)
            return
        old, name = folded(case.name), _checked(name)
        with self._changing() as folders:
            for choices in folders.values():
                choices.renamed = {old: name} | {
                    first: name if folded(last) == old else last for first, last in choices.renamed.items()
                }
                for move in choices.moved.values():
                    move.case = name if folded(move.case) == old else move.case

    def put_back(self, slides: Sequence[Path]) -> None:
        """Undo the moves of these slides, and the renaming of the cases that they are in."""
        names = {folded(self.case_of[slide].name) for slide in slides if not self._moved_to(slide)}
        with self._changing() as folders:
            for slide in slides:
                folders[str(slide.parent)].moved.pop(slide.name, None)
            for choices in folders.values():
                choices.renamed = {
                    old: new for old, new in choices.renamed.items() if folded(new) not in names
                }

    def _load(self) -> CasesRecord:
        return records.load(CasesRecord, self._path) if self._path.exists() else CasesRecord()

    def _choices(self, folder: str) -> _FolderChoices:
        """A folder's own choices, or else the cut and the table of a listed folder that it lies in."""
        kept = self._kept.folders
        if folder in kept:
            return kept[folder]
        for above in map(str, Path(folder).parents if kept else ()):
            if above in kept and above in self._folders:
                return _FolderChoices(cut=kept[above].cut, table=kept[above].table)
        return _FolderChoices()

    @contextmanager
    def _changing(self) -> Iterator[dict[str, _FolderChoices]]:
        """Yield these folders' latest choices, which another window may have changed, and save them."""
        before, store = self._kept, self._path.parent
        try:
            with records.writing(store):
                store.mkdir(parents=True, exist_ok=True)
                with FileLock(store / "cases.lock"):
                    kept = self._kept = self._load()
                    yield {each: kept.folders.setdefault(each, self._choices(each)) for each in self._folders}
                    for unused in kept.tables.keys() - {choices.table for choices in kept.folders.values()}:
                        del kept.tables[unused]
                    records.save(kept, self._path)
        except HcrfError:
            self._kept = before
            raise
        self.caveat = ""
        self._group()

    def _moved_to(self, slide: Path) -> str | None:
        move = self._choices(str(slide.parent)).moved.get(slide.name)
        return move.case if move and move.size == _size(slide) else None

    def _from_tables(self) -> tuple[dict[Path, str], dict[str, str]]:
        listed: dict[Path, str] = {}
        missing: dict[str, str] = {}
        for table in self.tables:
            rows = self._kept.tables.get(table, {})
            try:
                rows = read_case_table(Path(table))
            except HcrfError as error:
                self.caveat = f"{error} It is used as it was when you chose it."
            slides = [slide for slide in self.slides if self._choices(str(slide.parent)).table == table]
            try:
                found, absent = find_listed(rows, slides)
            except HcrfError as error:  # Its slides then count as missing, so none of its cases is cleared.
                self.caveat, found, absent = str(error), {}, rows
            listed |= found
            missing |= absent
        return listed, missing

    def _group(self) -> None:
        self._listed, missing = self._given or self._from_tables()
        renamed = {old: new for each in self._folders for old, new in self._choices(each).renamed.items()}
        cases: dict[str, Case] = {}
        spellings: dict[object, str] = {parts_of_name(name): name for name in self._listed.values()}
        first_folder: dict[str, Path] = {}

        def named(name: str) -> Case:
            return cases.setdefault(folded(name), Case(name))

        def from_name(slide: Path) -> str | None:
            cut = self._choices(str(slide.parent)).cut
            name = case_in_name(slide, cut)
            if name and cut == "folder":  # Two folders of one name are two cases.
                is_first = first_folder.setdefault(folded(name), slide.parent) == slide.parent
                return name if is_first else str(slide.parent)
            return name and spellings.setdefault(parts_of_name(name), name)

        self.case_of, alone = {}, []
        for slide in self.slides:
            name = self._listed.get(slide) or from_name(slide)
            if name := self._moved_to(slide) or (name and renamed.get(folded(name), name)):
                self.case_of[slide] = named(name)
                self.case_of[slide].slides.append(slide)
            else:
                alone.append(slide)
        for row, name in missing.items():
            named(renamed.get(folded(name), name)).missing.append(row)
        copies: dict[str, int] = {}
        for slide in alone:
            name = slide.name
            while folded(name) in cases:
                copies[slide.name] = copies.get(slide.name, 1) + 1
                name = f"{slide.name} ({copies[slide.name]})"
            self.case_of[slide] = cases[folded(name)] = Case(name, [slide], is_alone=True)
        self.cases = list(cases.values())


def _checked(name: str) -> str:
    name = " ".join(name.split())
    if not 0 < len(name) <= _LONGEST_NAME:
        raise SettingsError(f"A case's name must be 1 to {_LONGEST_NAME} characters.")
    return name


def _size(slide: Path) -> int | None:
    with suppress(OSError):
        return slide.stat().st_size if slide.is_file() else None
    return None
