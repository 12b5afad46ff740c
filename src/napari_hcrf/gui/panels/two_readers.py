"""Blind reading, and comparing with another reader to reach a consensus."""

from functools import partial

from qtpy.QtWidgets import QComboBox, QWidget

from napari_hcrf.gui.panels.parts import area_in_words, button, column, compact, label, row, tooltip
from napari_hcrf.gui.session import Session
from napari_hcrf.review.blind import BLIND_WORDS
from napari_hcrf.review.known import CLASSES
from napari_hcrf.store.opinion import OWN_WORDS
from napari_hcrf.store.stamps import Mark


class TwoReadersPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._current, self._comparing = session.current, session.comparing
        comparing = session.comparing
        self.blind, self.other, self.verdict = (compact(QComboBox()) for _ in range(3))
        self.blind.addItems(list(BLIND_WORDS.values()))
        self.blind.setToolTip(tooltip("What stays hidden on each slide until you have given your verdict."))
        self.blind.activated.connect(self._on_blind)
        self.other.activated.connect(self._on_other)
        self.verdict.addItems([f"Consensus: {words.lower()}" for words in OWN_WORDS.values()])
        self.verdict.activated.connect(self._on_verdict)
        self.words = label()
        self.next = button("Next difference", comparing.next)
        self.classes = {
            Mark(known): button(
                known.name.capitalize(), partial(comparing.settle, Mark(known)), "Settle it so."
            )
            for known in CLASSES
        }
        self.as_mine = button("Rest as mine", partial(comparing.settle_rest, True))
        self.as_theirs = button("Rest as theirs", partial(comparing.settle_rest, False))
        self.agreed = button("Keep what agrees", comparing.keep_agreed, "Settling any place does this too.")
        self.settling = QWidget()
        column(
            self.settling,
            self.words,
            row(self.next, button("Undo settling", comparing.undo)),
            row(*self.classes.values()),
            row(self.as_mine, self.as_theirs, self.agreed),
            self.verdict,
        )
        column(self, self.blind, self.other, self.settling)
        comparing.changed.connect(self._show)
        session.current.changed.connect(self._show)
        self._show()

    def showEvent(self, event: object) -> None:
        self._show()

    def _on_blind(self, place: int) -> None:
        self._current.set_blind(list(BLIND_WORDS)[place])

    def _on_other(self, place: int) -> None:
        self._comparing.compare_with(self.other.itemData(place))

    def _on_verdict(self, place: int) -> None:
        self._comparing.give_verdict(list(OWN_WORDS)[place])

    def _show(self) -> None:
        comparing, review = self._comparing, self._current.review
        self.blind.setCurrentText(BLIND_WORDS[self._current.blind])
        others, pair = comparing.others(), comparing.pair
        hidden = review is not None and review.withholds_readers
        self.other.clear()
        self.other.addItem(
            "Only my marks" if others else "Give your verdict first" if hidden else "No other reader"
        )
        for name in others:
            self.other.addItem(f"Compare with {name}", name)
        self.other.setCurrentIndex(max(self.other.findData(pair.theirs.reader), 0) if pair else 0)
        self.other.setEnabled(bool(others))
        self.settling.setVisible(comparing.opinions is not None)
        if pair is None or comparing.opinions is None:
            return
        (theirs, consensus), place, name = comparing.opinions, comparing.place, pair.theirs.reader
        lines = [f"{name}: {OWN_WORDS[theirs.verdict].lower()}. {theirs.note[:300]}".strip()]
        lines.append(f"Their outlines are dashed. Places to settle: {len(comparing.places)}.")
        if place is not None:
            mine, other = (mark.name.lower() if mark else "no mark" for mark in (place.mine, place.theirs))
            lines.append(f"Hatched, {area_in_words(place.area_mm2)}: you say {mine}, and {name} {other}.")
        self.words.setText("\n".join(lines))
        self.verdict.setCurrentIndex(list(OWN_WORDS).index(consensus.verdict))
        for control in self.classes.values():
            control.setEnabled(place is not None)
        for control in (self.next, self.as_mine, self.as_theirs):
            control.setEnabled(bool(comparing.places))
