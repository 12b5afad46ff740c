"""The model's verdict, with what it rests on and what it is for."""

from typing import NamedTuple

from magicgui.widgets import Container, Label

from napari_hcrf.gui.panels.parts import VERDICT_COLOURS, area_in_words, as_text, tooltip
from napari_hcrf.gui.panels.status import RunProgress
from napari_hcrf.gui.session import Session
from napari_hcrf.hcrf.summary import (
    FLAW_WORDS,
    NOT_LOOKED_FOR,
    REASON_WORDS,
    RESEARCH_USE,
    VERDICT_WORDS,
    Summary,
    attention_word,
)
from napari_hcrf.review.measuring import Measures
from napari_hcrf.review.slide_review import SlideReview
from napari_hcrf.store.run import Run

_NO_VERDICT = "#4a505c"
_SMALL_SCREEN_PX = 800


class Words(NamedTuple):
    headline: str
    colour: str = _NO_VERDICT
    reason: str = ""
    figures: str = ""


def describe(review: SlideReview | None, measures: Measures | None, running: bool) -> Words:
    if review is None:
        return Words("No slide is open", reason="Drop a slide on the window, or open a folder under Slides.")
    if running:
        return Words("Classifying…", reason="There is no verdict until all of it has been analysed.")
    run, summary = review.run, review.summary
    if run is None or review.request is None:
        return Words("Not classified yet")
    if summary is None:
        return Words(
            "Not finished: no verdict", reason="Only part has been analysed. Classify goes on from there."
        )
    headline, reason = VERDICT_WORDS[summary.verdict], REASON_WORDS.get(summary.reason, summary.reason)
    if summary.scope == "region":
        whole = run.summary()
        headline = f"In this region only: {headline.lower()}"
        reason += (
            f" Whole slide: {VERDICT_WORDS[whole.verdict].lower()}." if whole else " The rest has no verdict."
        )
    figures = _figures(run, summary)
    if measures and (
        measures.has_marks or (measures.threshold != run.layout.threshold and summary.score is not None)
    ):
        where = " on the slide" if summary.scope == "region" else ""
        figures.insert(-1, f"Tumour{where} with your changes {area_in_words(measures.tumour_area_mm2)}")
    return Words(headline, VERDICT_COLOURS[summary.verdict], reason, "\n".join(figures))


def _figures(run: Run, summary: Summary) -> list[str]:
    lines = []
    if summary.score is not None and summary.cpel_sums is not None:
        normal, abnormal = summary.cpel_sums
        lines.append(f"Score {summary.score:.2f} · CPEL call: {summary.cpel}")
        lines.append(f"CPEL sums: normal {normal:.1f}, abnormal {abnormal:.1f}".replace("-", "−"))
    if summary.verdict != "not-assessable" and summary.tumour_area_mm2 is not None:
        tumour, tissue = map(area_in_words, (summary.tumour_area_mm2, summary.tissue_area_mm2))
        lines.append(f"{attention_word(summary.verdict)} {tumour} of {tissue} tissue")
    if summary.unreadable_area_mm2:
        lines.append(f"{area_in_words(summary.unreadable_area_mm2)} could not be read")
    if summary.unjudged:
        parts = (f"{area_in_words(part.area_mm2)} {FLAW_WORDS[part.flaw]}" for part in summary.unjudged)
        lines.append(f"Not judged: {', '.join(parts)}")
    if summary.scales_skipped:
        lines.append(f"Too coarse for {' and '.join(summary.scales_skipped)}")
    scope = "Region" if summary.scope == "region" else "Whole slide"
    return [*lines, f"{scope} · {run.provenance.spacing_um[1]:.3g} µm/px · model {run.provenance.model}"]


class VerdictCard(Container):
    def __init__(self, session: Session) -> None:
        self._session = session
        self.headline, self.reason, self.figures = (
            Label(name=name) for name in ("headline", "reason", "figures")
        )
        notice = Label(value=RESEARCH_USE, name="notice")
        super().__init__(
            widgets=[self.headline, self.reason, self.figures, notice], labels=False, name="verdict"
        )
        self.margins = 0, 0, 0, 0
        self.native.layout().setSpacing(2)
        for part in self:
            as_text(part.native)
        self.progress = RunProgress(session.current)
        self.native.layout().insertWidget(2, self.progress)
        # Room for the usual verdict is kept, so that the tabs below do not move under the mouse.
        self.native.layout().insertStretch(4, 1)
        lines = 13 if self.native.screen().availableSize().height() > _SMALL_SCREEN_PX else 11
        self.min_height = lines * self.native.fontMetrics().lineSpacing()
        notice.native.setStyleSheet("font-style: italic")
        self.headline.native.setToolTip(tooltip(NOT_LOOKED_FOR))
        self.figures.native.setToolTip(
            tooltip(
                "The score runs from 0 to 1; higher is more likely carcinoma.\nThe CPEL sums add the log "
                "probabilities of the patches in the most suspicious field. The sum nearer to zero wins."
            )
        )

    def refresh(self) -> None:
        current = self._session.current
        words = describe(current.review, self._session.navigator.measures, current.running)
        style = f"background: {words.colour}; color: white; font-size: 15px; font-weight: bold; padding: 6px"
        if self.headline.native.styleSheet() != style:
            self.headline.native.setStyleSheet(style)
        for part, text in (
            (self.headline, words.headline),
            (self.reason, words.reason),
            (self.figures, words.figures),
        ):
            part.value = text
            part.visible = bool(text)
