"""The Classify widget: one button, the verdict, and a tab for each further task."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
from magicgui.widgets import ComboBox, Container, Label, PushButton
from qtpy.QtWidgets import QComboBox, QSizePolicy, QTabWidget

from napari_hcrf.errors import HcrfError, SettingsError
from napari_hcrf.gui.panels.adapt import AdaptPanel
from napari_hcrf.gui.panels.edit import EditPanel
from napari_hcrf.gui.panels.export import ExportPanel
from napari_hcrf.gui.panels.foci import FociPanel
from napari_hcrf.gui.panels.layers import LayersPanel
from napari_hcrf.gui.panels.legend import Legend
from napari_hcrf.gui.panels.opinion import OpinionPanel
from napari_hcrf.gui.panels.parts import DRAWN, IN_VIEW, WHOLE, as_text, keyless
from napari_hcrf.gui.panels.pixel_size import PixelSize
from napari_hcrf.gui.panels.sections import Sections
from napari_hcrf.gui.panels.slides import SlidesPanel
from napari_hcrf.gui.panels.status import StatusLines
from napari_hcrf.gui.panels.verdict import VerdictCard
from napari_hcrf.gui.session import session_of
from napari_hcrf.models.catalogue import model_names
from napari_hcrf.review.slide_review import SlideReview
from napari_hcrf.settings import Settings

_WIDTH_PX = 350
_BUTTON_STYLE = """
QPushButton {font-size: 16px; font-weight: bold; padding: 7px; color: white; background: #1565c0}
QPushButton:hover {background: #1976d2}
QPushButton:disabled {color: #c8ccd4; background: #6a7280}
"""


class Classify(Container):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        self.session = session = session_of(napari_viewer)
        self.current = current = session.current
        self._review: SlideReview | None = None
        self.slide_name = Label(name="slide_name")
        self.area = ComboBox(name="area", choices=(WHOLE, IN_VIEW, DRAWN), tooltip="What to classify.")
        self.model = ComboBox(name="model", choices=self._models, tooltip="The model.")
        self.question = Label(name="question", value="Give the pixel size, or the magnification.")
        self.pixel_size = PixelSize()
        self.call_button = PushButton(name="call_button", text="Classify")
        self.verdict = VerdictCard(session)
        choices = Container(
            widgets=[self.area, self.model], layout="horizontal", labels=False, name="choices"
        )
        controls = [self.slide_name, choices, self.question, self.pixel_size, self.call_button]
        super().__init__(widgets=[*controls, self.verdict], labels=False)
        choices.margins = 0, 0, 0, 0
        self._build()
        self.use_model(current.settings.model)
        self.call_button.clicked.connect(self.classify)
        self.pixel_size.number.native.returnPressed.connect(self.classify)
        self.area.changed.connect(self._on_area)
        for signal in (current.changed, current.classifier.changed, session.navigator.measured):
            signal.connect(self._show)
        self._show()

    def settings(self) -> Settings:
        """With the chosen model, but not the pixel size that was typed for this one slide."""
        return replace(self.current.settings, model=self.model.value)

    def use_model(self, name: str) -> None:
        self.model.reset_choices()
        self.model.value = name

    def classify(self) -> None:
        current = self.current
        current.slides.look()
        if current.review is None:
            return
        try:
            settings = self.pixel_size.applied_to(self.settings())
            if settings.given_mpp is None and current.review.slide.spacing_um is None:
                self.pixel_size.number.native.setFocus()
                raise SettingsError(
                    "This image does not state its pixel size. Type it, or the magnification."
                )
            areas = {WHOLE: lambda: None, IN_VIEW: current.view_region, DRAWN: current.drawn_region}
            current.classify(settings, areas[self.area.value]())
            self.pixel_size.number.native.clearFocus()
        except HcrfError as error:
            current.say(str(error))

    def _models(self, _: Any) -> list[tuple[str, str]]:
        models = dict.fromkeys([*model_names(), self.current.settings.model])
        return [(name if name in model_names() else f"{Path(name).name} (folder)", name) for name in models]

    def _build(self) -> None:
        session, current = self.session, self.current
        self.legend, self.status = Legend(current), StatusLines(current)
        self.regions, self.edit = FociPanel(session), EditPanel(session)
        self.slides, self.layers = SlidesPanel(session, self.settings), LayersPanel(current)
        self.opinion = OpinionPanel(current, self.slides.open_next)
        self.export, self.adapt = ExportPanel(current), AdaptPanel(session, self.settings)
        self.adapt.adapted.connect(self.use_model)
        self.more = Sections(
            {"Show why": self.layers, "Export and import": self.export, "Teach the model": self.adapt}
        )
        self.tabs = keyless(QTabWidget())
        keyless(self.tabs.tabBar())
        pages = {"Review": self.regions, "Edit": self.edit, "My verdict": self.opinion, "Slides": self.slides}
        for title, page in (pages | {"More": self.more}).items():
            self.tabs.addTab(page, title)
        self.tabs.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        layout = self.native.layout()
        layout.setSpacing(5)
        layout.addWidget(self.legend)
        layout.addWidget(self.tabs, 1)
        layout.addWidget(self.status)
        self.margins, self.min_width = (6, 2, 6, 2), _WIDTH_PX
        self.call_button.native.setStyleSheet(_BUTTON_STYLE)
        as_text(self.slide_name.native).setStyleSheet("font-weight: bold")
        as_text(self.question.native)
        self.model.native.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        for control in (self.call_button, self.area, self.model, self.pixel_size.unit):
            keyless(control.native)

    def _on_area(self) -> None:
        if self.area.value == DRAWN:
            self.current.slides.offer_shapes()

    def _show(self) -> None:
        current, review = self.current, self.current.review
        if review is not self._review:
            self._review = review
            self.pixel_size.offer(current.given_scale())
            if review is not None:
                current.classifier.inference.warm(self.settings())
        needs_size = review is not None and review.slide.spacing_um is None
        self.slide_name.value = review.slide.name if review else ""
        self.pixel_size.visible = needs_size or bool(self.pixel_size.number.value)
        self.question.visible = needs_size and review is not None and review.run is None
        self.call_button.enabled = review is not None and not current.running
        self.call_button.tooltip = "" if review else "Open a slide first."
        self.verdict.refresh()
