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
    VERDICT_WORDS,
    Summary,
    attention_word,
)
from napari_hcrf.review.figures import Measures
from napari_hcrf.review.reading import LOST_TILES
from napari_hcrf.review.slide_review import SlideReview
from napari_hcrf.store.run import Run

_NO_VERDICT = "#4a505c"


class Words(NamedTuple):
    headline: str
    colour: str = _NO_VERDICT
    reason: str = ""
    figures: str = ""
    cpel: str = ""
    details: str = ""
    """For a tooltip."""


def describe(review: SlideReview | None, measures: Measures | None, running: bool) -> Words:
    if review is None:
        return Words("No slide is open", reason="Drop a slide on the window, or open a folder.")
    if running:
        return Words("Classifying…", reason="There is no verdict until all of it has been analysed.")
    run, summary = review.run, review.summary
    if run is None or review.request is None:
        return Words("Not classified yet")
    if review.withholds_model:
        return Words("Model: hidden", reason="You are reading blind. It shows once you give your verdict.")
    if summary is None:
        return Words(
            "Not finished: no verdict", reason="Only part has been analysed. Classify goes on from there."
        )
    verdict, whole = VERDICT_WORDS[summary.verdict], run.summary()
    # The plain reasons only say the headline again.
    reason = (
        "" if summary.verdict in ("abnormal", "normal") else REASON_WORDS.get(summary.reason, summary.reason)
    )
    headline = f"Model: {verdict}"
    if summary.scope == "region":
        headline = f"Model, in this region only: {verdict.lower()}"
        reason += (
            f" Whole slide: {VERDICT_WORDS[whole.verdict].lower()}." if whole else " The rest has no verdict."
        )
    figures = "\n".join(_figures(run, summary, measures))
    colour = VERDICT_COLOURS[summary.verdict]
    return Words(headline, colour, reason.strip(), figures, _cpel(summary), _details(summary))


def _figures(run: Run, summary: Summary, measures: Measures | None) -> list[str]:
    lines = [*summary.notes, LOST_TILES if run.lost_tiles else ""]
    if measures is not None and summary.is_assessable and not run.lost_tiles:
        where = "" if summary.scope == "image" else " in all that was analysed"
        model = measures.model
        lines.append(f"{attention_word(summary.verdict)}{where}: {model.in_words()}." if model.foci else "")
    if summary.unreadable_area_mm2:
        lines.append(f"{area_in_words(summary.unreadable_area_mm2)} could not be read.")
    if summary.unjudged:
        parts = (f"{area_in_words(part.area_mm2)} {FLAW_WORDS[part.flaw]}" for part in summary.unjudged)
        lines.append(f"Not judged: {', '.join(parts)}.")
    if summary.scales_skipped:
        lines.append(f"Too coarse for {' and '.join(summary.scales_skipped)}.")
    score = "" if summary.score is None else f"Score {summary.score:.2f} · "
    made = run.provenance
    return [*filter(None, lines), f"{score}{made.spacing_um[1]:.3g} µm/px · model {made.model}"]


def _cpel(summary: Summary) -> str:
    """The patches' vote, worded beside the verdict, which weighs more than that vote."""
    if summary.cpel is None:
        return ""
    if summary.cpel == "abnormal":
        words = {
            "abnormal": "the worst field's patches vote for carcinoma",
            "normal": "a few patches are doubtful, too few to count",
        }.get(summary.verdict, "one field's patches lean to carcinoma")
    elif summary.verdict == "abnormal":
        words = "the carcinoma fills only part of any field"
    else:
        words = "on balance, each field votes benign"
    return f"CPEL: {words}."


def _details(summary: Summary) -> str:
    lines = ["A score runs from 0 to 1, and higher is more likely carcinoma. A slide has its worst field's."]
    if summary.is_assessable and summary.tumour_area_mm2 is not None:
        tumour, tissue = map(area_in_words, (summary.tumour_area_mm2, summary.tissue_area_mm2))
        lines.append(f"{attention_word(summary.verdict)} {tumour} of {tissue} tissue.")
    if summary.cpel_sums is not None:
        lines.append(
            "CPEL adds the log probabilities of a field's patches, and the sum nearer to zero wins: "
            "normal {:.1f}, abnormal {:.1f}.".format(*summary.cpel_sums).replace("-", "−")
        )
    return "\n".join(lines)


class VerdictCard(Container):
    def __init__(self, session: Session) -> None:
        self._session = session
        parts = [Label(name=name) for name in ("headline", "reason", "figures", "cpel")]
        self.headline, self.reason, self.figures, self.cpel = parts
        super().__init__(widgets=parts, labels=False, name="verdict")
        self.margins = 0, 0, 0, 0
        self.native.layout().setSpacing(2)
        for part in self:
            as_text(part.native)
        self.progress = RunProgress(session.current)
        self.native.layout().insertWidget(2, self.progress)
        self.headline.native.setToolTip(tooltip(NOT_LOOKED_FOR))

    def refresh(self) -> None:
        current = self._session.current
        words = describe(current.review, self._session.navigator.measures, current.running)
        style = f"background: {words.colour}; color: white; font-size: 15px; font-weight: bold; padding: 5px"
        if self.headline.native.styleSheet() != style:
            self.headline.native.setStyleSheet(style)
        for part in self:
            part.value = getattr(words, part.name)
            part.visible = bool(part.value)
        for part in (self.figures, self.cpel):
            part.native.setToolTip(tooltip(words.details))
