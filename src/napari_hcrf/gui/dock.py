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
from napari_hcrf.gui.panels.foci import RegionsPanel
from napari_hcrf.gui.panels.layers import LayersPanel
from napari_hcrf.gui.panels.legend import Legend
from napari_hcrf.gui.panels.opinion import OpinionPanel
from napari_hcrf.gui.panels.parts import DRAWN, IN_VIEW, WHOLE, as_text, keyless
from napari_hcrf.gui.panels.pixel_size import PixelSize
from napari_hcrf.gui.panels.sections import Sections
from napari_hcrf.gui.panels.slides import SlidesPanel
from napari_hcrf.gui.panels.status import StatusLines
from napari_hcrf.gui.panels.verdict import VerdictCard
from napari_hcrf.gui.session import desk_of
from napari_hcrf.models.catalogue import model_names
from napari_hcrf.review.slide_review import Case
from napari_hcrf.settings import Settings

_WIDTH_PX = 350
_BUTTON_STYLE = """
QPushButton {font-size: 16px; font-weight: bold; padding: 7px; color: white; background: #1565c0}
QPushButton:hover {background: #1976d2}
QPushButton:disabled {color: #c8ccd4; background: #6a7280}
"""


class Classify(Container):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        self.desk = desk = desk_of(napari_viewer)
        self.workspace = workspace = desk.workspace
        self._case: Case | None = None
        self.slide_name = Label(name="slide_name")
        self.area = ComboBox(name="area", choices=(WHOLE, IN_VIEW, DRAWN), tooltip="What to classify.")
        self.model = ComboBox(name="model", choices=self._models, tooltip="The model.")
        self.question = Label(name="question", value="Give the pixel size, or the magnification.")
        self.pixel_size = PixelSize()
        self.call_button = PushButton(name="call_button", text="Classify")
        self.verdict = VerdictCard(desk)
        choices = Container(
            widgets=[self.area, self.model], layout="horizontal", labels=False, name="choices"
        )
        controls = [self.slide_name, choices, self.question, self.pixel_size, self.call_button]
        super().__init__(widgets=[*controls, self.verdict], labels=False)
        choices.margins = 0, 0, 0, 0
        self._build()
        self.use_model(workspace.settings.model)
        self.call_button.clicked.connect(self.classify)
        self.pixel_size.number.native.returnPressed.connect(self.classify)
        self.area.changed.connect(self._on_area)
        for signal in (workspace.case_changed, workspace.classifier.changed, desk.reviewer.surveyed):
            signal.connect(self._show)
        self._show()

    def settings(self) -> Settings:
        """With the chosen model, but not the pixel size that was typed for this one slide."""
        return replace(self.workspace.settings, model=self.model.value)

    def use_model(self, name: str) -> None:
        self.model.reset_choices()
        self.model.value = name

    def classify(self) -> None:
        workspace = self.workspace
        workspace.slides.look()
        if workspace.case is None:
            return
        try:
            settings = self.pixel_size.applied_to(self.settings())
            if settings.given_mpp is None and workspace.case.slide.spacing_um is None:
                self.pixel_size.number.native.setFocus()
                raise SettingsError(
                    "This image does not state its pixel size. Type it, or the magnification."
                )
            areas = {WHOLE: lambda: None, IN_VIEW: workspace.view_region, DRAWN: workspace.drawn_region}
            workspace.classify(settings, areas[self.area.value]())
            self.pixel_size.number.native.clearFocus()
        except HcrfError as error:
            workspace.say(str(error))

    def _models(self, _: Any) -> list[tuple[str, str]]:
        models = dict.fromkeys([*model_names(), self.workspace.settings.model])
        return [(name if name in model_names() else f"{Path(name).name} (folder)", name) for name in models]

    def _build(self) -> None:
        desk, workspace = self.desk, self.workspace
        self.legend, self.status = Legend(workspace), StatusLines(workspace)
        self.regions, self.edit = RegionsPanel(desk), EditPanel(desk)
        self.slides, self.layers = SlidesPanel(desk, self.settings), LayersPanel(workspace)
        self.opinion = OpinionPanel(workspace, self.slides.open_next)
        self.export, self.adapt = ExportPanel(workspace), AdaptPanel(desk, self.settings)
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
            self.workspace.slides.offer_shapes()

    def _show(self) -> None:
        workspace, case = self.workspace, self.workspace.case
        if case is not self._case:
            self._case = case
            self.pixel_size.offer(workspace.given_scale())
            if case is not None:
                workspace.classifier.inference.warm(self.settings())
        needs_size = case is not None and case.slide.spacing_um is None
        self.slide_name.value = case.slide.name if case else ""
        self.pixel_size.visible = needs_size or bool(self.pixel_size.number.value)
        self.question.visible = needs_size and case is not None and case.run is None
        self.call_button.enabled = case is not None and not workspace.running
        self.call_button.tooltip = "" if case else "Open a slide first."
        self.verdict.refresh()
