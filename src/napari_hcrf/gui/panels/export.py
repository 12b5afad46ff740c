"""Export the slide on show, or all that are listed."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from magicgui.widgets import CheckBox, ComboBox, Container, Label, PushButton, SpinBox, Widget
from qtpy.QtWidgets import QMenu, QPushButton, QWidget

from napari_hcrf.errors import HcrfError, SettingsError
from napari_hcrf.exchange.export import write, write_together
from napari_hcrf.exchange.export.folder import Exported, export_folder
from napari_hcrf.exchange.formats import FORMATS, TIFFS, Page
from napari_hcrf.geometry import Box
from napari_hcrf.gui.background import relay
from napari_hcrf.gui.panels.asking import FileChooser, ask_scene
from napari_hcrf.gui.panels.parts import (
    DRAWN,
    IN_VIEW,
    WHOLE,
    button,
    column,
    compact,
    keyless,
    progress_bar,
    row,
)
from napari_hcrf.gui.session import Session
from napari_hcrf.review.blind import withholds_model
from napari_hcrf.review.reading import NOT_REVIEWED, Reading
from napari_hcrf.store.result import Result


class Product(NamedTuple):
    format: str
    kinds: dict[str, tuple[str, ...]]

    @property
    def filters(self) -> list[str]:
        """For the file dialog. The first is the default."""
        return [f"{kind} (*{suffixes[0]})" for kind, suffixes in self.kinds.items()]


PICTURE, FULL_SIZE, TABLE = FORMATS["overlay"].title, "Full-size slide with overlay", FORMATS["csv"].title
FIGURE = FORMATS["figure"].title
PRODUCTS = {format.title: Product(name, format.kinds) for name, format in FORMATS.items()} | {
    PICTURE: Product(
        "overlay", {kind: ends for kind, ends in FORMATS["overlay"].kinds.items() if kind not in TIFFS}
    ),
    FULL_SIZE: Product("overlay", TIFFS),
}


class ExportPanel(Container):
    def __init__(self, session: Session, files: FileChooser) -> None:
        self._current, self._worklist, self.job = session.current, session.worklist, session.export_job
        self._files, self._navigator = files, session.navigator
        self.product = ComboBox(
            choices=list(PRODUCTS), value=PICTURE, tooltip="Your marks are always applied."
        )
        self.area = ComboBox(choices=(WHOLE, IN_VIEW, DRAWN))
        self.style = ComboBox(choices=[("Heat map", "heat-map"), ("Outlines", "outlines")])
        self.export_button = PushButton(text="Export…")
        self.only_marks = CheckBox(text="Only my marks", tooltip="What you have not marked is left unknown.")
        self.folder_button = PushButton(text="All listed slides…")
        self._drawing = _row(self.area, self.style)
        self.width_mm = SpinBox(value=int(Page.width_mm), min=40, max=500)
        self.dpi = SpinBox(value=Page.dpi, min=72, max=1200)
        self.caption = CheckBox(text="Caption", value=Page.caption)
        self._printing = _row(self.width_mm, Label(value="mm"), self.dpi, Label(value="dpi"), self.caption)
        buttons = _row(self.export_button, self.folder_button)
        super().__init__(
            widgets=[self.product, self._drawing, self._printing, self.only_marks, buttons], labels=False
        )
        self.margins = 0, 0, 0, 0
        self.bar, self.cancel = progress_bar(), button("Cancel", self.job.cancel)
        self.progress = QWidget(self.native)
        """The dock puts it where it is always in sight."""
        column(self.progress, row(self.bar, self.cancel))
        for box in (self.product, self.area, self.style):
            compact(box.native)
        self._buttons = {self.export_button: self._ask_export, self.folder_button: self._ask_folder}
        for pressed, ask in self._buttons.items():
            keyless(pressed.native)
            pressed.clicked.connect(ask)
        self.product.changed.connect(self._show)
        self.job.progressed.connect(self.bar.setValue)
        relay(self.native, self._show, self._current.changed, self.job.changed)
        self._show()

    def menu_button(self) -> QPushButton:
        """A button whose menu goes straight to each export's file dialog."""
        made = keyless(QPushButton("Export"))
        made.setMenu(QMenu(made))
        for name in PRODUCTS:
            made.menu().addAction(
                f"{name}…", partial(self._choose, name, IN_VIEW if name == FIGURE else WHOLE)
            )
            if name == PICTURE:
                made.menu().addAction("Picture of what is in view…", partial(self._choose, name, IN_VIEW))
        relay(
            made, lambda: made.setEnabled(self.folder_button.enabled), self._current.changed, self.job.changed
        )
        made.setEnabled(self.folder_button.enabled)
        return made

    def export_to(self, out: Path) -> None:
        review, name, style = self._current.review, self.product.value, self.style.value
        format = PRODUCTS[name].format
        try:
            if FORMATS[format].gathers:
                work = self._gathering(format, out)
            elif review is not None:
                read = partial(
                    Reading, review.result.path, only_marks=self._wants_only_marks, **review.export_options()
                )
                box = self._box() if name in (PICTURE, FIGURE) else None
                scene = ask_scene(self.native, review.slide) if format == "geojson" else None
                work = partial(
                    _write_one, read, format, out, scene=scene, box=box, style=style, page=self._page()
                )
            else:
                return
        except HcrfError as error:
            self._current.say(str(error))
            return
        self.job.start(lambda progress: f"Wrote {out.name}. {work(progress=progress)}".strip())

    def export_all_to(self, out: Path) -> None:
        product = PRODUCTS[self.product.value]
        try:
            results = self._listed_results()
        except HcrfError as error:
            self._current.say(str(error))
            return
        work = partial(
            export_folder,
            filter(None, results),
            product.format,
            out,
            suffix=".ome.tif" if self.product.value == FULL_SIZE else None,
            reader=self._current.reader,
            only_marks=self._wants_only_marks,
            style=self.style.value,
            page=self._page(),
        )
        self.job.start(lambda progress: _tell_of_folder(work(progress=progress), results.count(None), out))

    def _gathering(self, format: str, out: Path) -> Callable[..., str]:
        """Tables are of the listed slides. A case report is of the case on show, with its chosen foci."""
        review, rows = self._current.review, self._worklist.rows
        reads: list[Callable[[], Reading]] = []
        foci: list[int] = []
        if format == "case-report" and review is not None:
            case = (
                self._worklist.grouping.case_of.get(review.slide.path) if review.slide.path in rows else None
            )
            others = [rows[path] for path in case.slides if path != review.slide.path] if case else []
            self._refuse_if_blind([row.status.own_verdict for row in others if row.status.result])
            results = [row.status.result for row in others]
            reads.append(partial(Reading, review.result.path, **review.export_options()))
            foci = [self._navigator.foci.index(focus) + 1 for focus in self._navigator.chosen]
        else:
            results = self._listed_results()
        reads += [partial(Reading, result, reader=self._current.reader) for result in results if result]
        # The focus that N last came to is no choice; several are.
        options = {"listed": [*rows], "foci": foci if len(foci) > 1 else ()}
        return partial(_write_together, reads, results.count(None), format, out, **options)

    def _refuse_if_blind(self, own_verdicts: Sequence[str | None]) -> None:
        if any(withholds_model(self._current.blind, verdict) for verdict in own_verdicts):
            raise SettingsError("That shows the model's work, which is hidden. Give all yours first.")

    def _page(self) -> Page:
        return Page(self.width_mm.value, self.dpi.value, self.caption.value)

    def _box(self) -> Box | None:
        if self.area.value == WHOLE:
            return None
        return self._current.view_box() if self.area.value == IN_VIEW else self._current.drawn_region().box

    def _listed_results(self) -> list[Result | None]:
        """Those of the worklist, or else of the slide on show."""
        review = self._current.review
        results = [item.status.result for item in self._worklist.rows.values()]
        if not any(results) and review is None:
            raise SettingsError("Open a slide, or a folder of slides, first.")
        verdicts = [row.status.own_verdict for row in self._worklist.rows.values() if row.status.result]
        self._refuse_if_blind(verdicts or [review.opinion.verdict if review else None])
        return results or ([review.result] if review else [])

    def _choose(self, product: str, area: str) -> None:
        self.product.value, self.area.value, self.only_marks.value = product, area, False
        self._ask_export()

    def _ask_export(self) -> None:
        product, review = PRODUCTS[self.product.value], self._current.review
        stem = Path(review.slide.name).stem if review and "CSV" not in product.kinds else "slides"
        name = f"{stem}-{product.format}{_suffix(product.filters[0])}"
        out, chosen_filter = self._files.new(self.native, "Export", name, ";;".join(product.filters))
        if out is not None:
            known = out.suffix.lower() in FORMATS[product.format].suffixes
            self.export_to(out if known else out.with_name(out.name + _suffix(chosen_filter)))

    def _ask_folder(self) -> None:
        if out := self._files.new(
            self.native, "Name a new folder", f"{PRODUCTS[self.product.value].format}s"
        )[0]:
            self.export_all_to(out)

    @property
    def _wants_only_marks(self) -> bool:
        return self.only_marks.value and FORMATS[PRODUCTS[self.product.value].format].takes_only_marks

    def _show(self) -> None:
        running, has_slide = self.job.running, self._current.review is not None
        self._drawing.visible = self.product.value in (PICTURE, FULL_SIZE, FIGURE)
        self._printing.visible = self.product.value == FIGURE
        self.area.enabled = self.product.value in (PICTURE, FIGURE)
        self.only_marks.visible = FORMATS[PRODUCTS[self.product.value].format].takes_only_marks
        self.folder_button.visible = not FORMATS[PRODUCTS[self.product.value].format].gathers
        self.progress.setVisible(running)
        for pressed in self._buttons:
            ready = has_slide or (pressed is self.export_button and self.product.value == TABLE)
            pressed.enabled = ready and not running
            pressed.tooltip = (
                "Wait for the last one to end." if running else "" if ready else "Open a slide first."
            )


def _write_together(
    reads: list[Callable[[], Reading]], missing: int, format: str, out: Path, **options: Any
) -> str:
    caveat = write_together([read() for read in reads], format, out, **options)
    return f"It leaves out {missing} of the slides, which have no result. {caveat}" if missing else caveat


def _write_one(read: Callable[[], Reading], format: str, out: Path, **options: Any) -> str:
    return write(read(), format, out, **options)


def _tell_of_folder(files: list[Exported], missing: int, out: Path) -> str:
    failed = [file for file in files if file.failed]
    unreviewed = sum(NOT_REVIEWED in file.words for file in files)
    sentences = [
        f"Wrote {len(files) - len(failed)} file(s) to {out.name}.",
        f"{unreviewed} of them have tissue that is not reviewed; each says how much." * bool(unreviewed),
        f"{missing} of the slides have no result." * bool(missing),
        f"{len(failed)} failed, such as {failed[0].name}: {failed[0].words}" if failed else "",
    ]
    return " ".join(filter(None, sentences))


def _row(*widgets: Widget) -> Container:
    made = Container(widgets=widgets, layout="horizontal", labels=False)
    made.margins = 0, 0, 0, 0
    return made


def _suffix(file_filter: str) -> str:
    return file_filter.rpartition("*")[2].rstrip(")")
