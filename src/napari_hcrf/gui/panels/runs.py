"""A choice among a slide's finished runs, shown once it has more than one."""

from qtpy.QtWidgets import QComboBox

from napari_hcrf.gui.current import CurrentSlide
from napari_hcrf.gui.panels.parts import compact, tooltip


class RunBox(QComboBox):
    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current = current
        self._listed: tuple | None = None
        compact(self).setToolTip(tooltip("Every finished run is kept. The chosen one is shown and exported."))
        self.activated.connect(self._on_chosen)
        current.changed.connect(self._show)
        self._show()

    def _on_chosen(self, place: int) -> None:
        self._current.choose_run(self.itemData(place))

    def _show(self) -> None:
        review = self._current.review
        run = review.run if review else None
        listed = (run.path, review.summary is None) if review and run else ()
        if listed == self._listed:
            return
        self._listed = listed
        self.clear()
        for each in reversed(review.result.finished_runs()) if review and not review.withholds_model else ():
            self.addItem(each.in_words(), each.key)
        self.setCurrentIndex(self.findData(run.key) if run else -1)
        self.setVisible(self.count() > 1)
