"""The Labels layers over a slide.

napari cannot paint on a pyramid, and reads one in the window's own thread. So each layer is a small array
that covers the view at the screen's resolution, and is drawn again in the background when the view moves.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QObject, Signal

from napari_hcrf.errors import HcrfError
from napari_hcrf.gui.background import Latest, delay
from napari_hcrf.gui.layers.drawing import ATTENTION, HEAT_CHOICES, OVERLAYS, PROBABILITY, Drawing, Style
from napari_hcrf.gui.layers.label_layers import fill_layer, new_layer
from napari_hcrf.gui.layers.painting import Painter
from napari_hcrf.gui.layers.view import View, Window
from napari_hcrf.review.foci import Focus
from napari_hcrf.review.slide_review import SlideReview
from napari_hcrf.store.run import CERTAIN, TISSUE

RESULT_KEY = "hcrf_result"
HIGH_POWER = 4
"""From this magnification on, cells can be made out."""
_LINES_BELOW = 0.75
"""Level-0 pixels to one on screen."""


class Overlays(QObject):
    layers_changed = Signal()
    drawn = Signal()
    edited = Signal()
    failed = Signal(str)

    def __init__(self, parent: QObject, viewer: Any, power: Callable[[], float | None]) -> None:
        """`power` gives the view's magnification."""
        super().__init__(parent)
        self.viewer, self._power = viewer, power
        self.heat = next(iter(HEAT_CHOICES))
        self.layers: dict[str, Labels] = {}
        self.painter: Painter | None = None
        self._chosen: Sequence[Focus] = ()
        self.drawing: Drawing | None = None
        """What is on screen."""
        self._shown: tuple[SlideReview, View] | None = None
        self._window: Window | None = None
        self._held: Drawing | None = None
        self._hidden: list[str] = []
        self._removed: set[str] = set()
        self._style: Style | None = None
        self._lines_are_drawn = False
        self._drawer = Latest(self)
        self._drawer.done.connect(self._show)
        self._drawer.failed.connect(self.failed)
        self._following = delay(self, 30, self._follow)
        self._redraw_next = delay(self, 0, self.redraw)
        self._after_stroke = delay(self, 30, lambda: self._show(self._held))
        camera = viewer.scene.camera.events
        for event in (camera.center, camera.zoom, viewer.canvas.events.size, viewer.dims.events.ndisplay):
            event.connect(self._on_view_moved)
        viewer.layers.events.removed.connect(self._on_removed)
        viewer.mouse_drag_callbacks.append(self._before_stroke)

    @property
    def busy(self) -> bool:
        timers = self._following, self._redraw_next, self._after_stroke
        return self._drawer.busy or any(timer.isActive() for timer in timers)

    def attach(self, review: SlideReview | None, view: View | None) -> None:
        """Show another slide, or none. The layers stay, with their settings, but are wiped at once."""
        if self.painter is not None:
            self.painter.hold(None, None)
        self._drawer.forget()
        before = self._shown[1] if self._shown else None
        self._shown = (review, view) if review and view else None
        # Layers that stay where they are cost napari much less to wipe.
        stays = (
            before
            and view
            and before is not view
            and (before.image, before.slide) == (view.image, view.slide)
        )
        self.drawing = self._held = self._window = None
        for layer in list(self.layers.values()):
            if self._shown is None:
                self.viewer.layers.remove(layer)
            else:
                self._wipe(layer, in_place=bool(stays))
        if self._shown is not None:
            self._restack()
            self.redraw()

    @property
    def are_hidden(self) -> bool:
        return bool(self.layers) and not any(layer.visible for layer in self.layers.values())

    def ring(self, foci: Sequence[Focus]) -> None:
        """Draw a ring round these foci, and no others."""
        self._chosen = foci
        self.redraw()

    def leave_lines(self, are_drawn: bool) -> None:
        """Say whether something draws `drawing.lines`. If not, outlines are always in the layer."""
        self._lines_are_drawn = are_drawn
        self.redraw()

    def set_heat(self, choice: str) -> None:
        """`choice` is a key of HEAT_CHOICES."""
        self.heat = choice
        self.add(PROBABILITY)
        self.redraw()

    def offer(self, name: str) -> None:
        """Add a layer, unless the reader has hidden or removed it on this slide or an earlier one."""
        if name not in self.layers and name not in self._removed:
            self.add(name)

    def add(self, name: str) -> None:
        if self._shown is None:
            return
        self._removed.discard(name)
        if name not in self.layers:
            selected = self.viewer.layers.selection.active
            layer = self.layers[name] = new_layer(name)
            self._wipe(layer)
            self.viewer.add_layer(layer)
            layer.events.visible.connect(self._on_visible)
            if name == ATTENTION:
                self.painter = Painter(self, layer)
                self.painter.edited.connect(self.edited)
            elif selected is not None:
                self.viewer.layers.selection.active = selected
            self._restack()
            self.redraw()
        if not self.layers[name].visible:  # Showing a layer again makes napari take up an earlier tool.
            self.layers[name].visible = True
        self.layers_changed.emit()

    def remove(self, name: str) -> None:
        if name in self.layers:
            self.viewer.layers.remove(self.layers[name])

    def toggle(self) -> None:
        """Hide the overlays to see the bare tissue, or bring back those that were hidden so."""
        shown = [name for name, layer in self.layers.items() if layer.visible]
        for name in shown or [name for name in self._hidden if name in self.layers] or list(self.layers):
            self.layers[name].visible = not shown
        self._hidden = shown

    def commit(self) -> None:
        if self.painter is not None:
            self.painter.commit()

    def redraw(self) -> None:
        if self._shown is not None:
            self._drawer.ask(partial(self._new_drawing().draw, list(self.layers)))

    def draw_now(self) -> None:
        """Draw in the window's thread, so that the next frame has the layers."""
        if self._shown is not None:
            self._drawer.forget()
            try:
                self._show(self._new_drawing().draw(self.layers))
            except HcrfError as error:
                self.failed.emit(str(error))

    def probability_at(self, world: Any) -> float | None:
        """The stored probability at a point; None off the analysed tissue."""
        if self._shown is None or self.drawing is None or "maps" not in vars(self.drawing):
            return None
        box, step = self.drawing.window
        pixel = tuple((self._shown[1].to_slide(world) // step - box[:2]).astype(int))
        if (
            min(pixel) < 0
            or np.greater_equal(pixel, box.shape).any()
            or self.drawing.maps.content[pixel] != TISSUE
        ):
            return None
        return self.drawing.maps.probability[pixel] / CERTAIN

    def _new_drawing(self) -> Drawing:
        assert self._shown is not None
        review, view = self._shown
        self._window = view.window(self._window)
        self._style = self._new_style()
        return Drawing(review, self._window, self._style)

    def _show(self, drawing: Drawing | None) -> None:
        self._held = None
        if drawing is None or self._shown is None:
            return
        if self.painter is not None and self.painter.mid_stroke:
            self._held = drawing
            self._after_stroke.start()
            return
        self.commit()
        review, view = self._shown
        if drawing.version != review.editor.version:  # It would wipe a stroke off the screen.
            self.redraw()
            return
        self.drawing, placement = drawing, view.placement(drawing.window)
        for name in drawing.layers.keys() & self.layers.keys():
            fill = partial(fill_layer, self.layers[name], drawing.layers[name], placement)
            if name == ATTENTION and self.painter is not None:
                self.painter.hold(review, drawing, fill)
            else:
                fill()
        self.drawn.emit()

    def _wipe(self, layer: Labels, in_place: bool = False) -> None:
        assert self._shown is not None
        review, view = self._shown
        layer.metadata[RESULT_KEY] = review.result.path
        if in_place:
            if layer.data.any():
                layer.data[...] = 0
                layer.refresh(extent=False, thumbnail=False)
            return
        layer.units = view.image.units[-2:]
        fill_layer(layer, np.zeros((2, 2), np.uint8), view.placement(Window(view.slide, 1)))

    def _restack(self) -> None:
        assert self._shown is not None
        layers = self.viewer.layers
        below = self._shown[1].image
        for layer in (self.layers[name] for name in OVERLAYS if name in self.layers):
            if layers.index(layer) < layers.index(below):
                layers.move(layers.index(layer), layers.index(below) + 1)
            below = layer

    def _on_view_moved(self, _: object) -> None:
        if not self._following.isActive():
            self._following.start()

    def _follow(self) -> None:
        if self._shown is not None and (
            self._shown[1].window(self._window) != self._window or self._new_style() != self._style
        ):
            self.redraw()

    def _new_style(self) -> Style:
        assert self._shown is not None
        high = (self._power() or 0) >= HIGH_POWER
        marks_shown = ATTENTION in self.layers and self.layers[ATTENTION].visible
        as_lines = self._lines_are_drawn and high and self._shown[1].per_screen_px() < _LINES_BELOW
        return Style(self._chosen, high, HEAT_CHOICES[self.heat][high], marks_shown, as_lines)

    def _before_stroke(self, viewer: Any, _: object) -> None:
        """A stroke right after a pan must not land on the window of the last view."""
        layer = viewer.layers.selection.active
        if (
            self._shown is None
            or self.painter is None
            or layer is not self.painter.layer
            or layer.mode == "pan_zoom"
        ):
            return
        self.commit()
        drawing = self._new_drawing()
        if (
            self.drawing is None
            or self.drawing.window != drawing.window
            or ATTENTION not in self.drawing.layers
        ):
            self.draw_now()

    def _on_visible(self, _: object) -> None:
        self._redraw_next.start()
        self.layers_changed.emit()

    def _on_removed(self, event: Any) -> None:
        for name in [name for name, layer in self.layers.items() if layer is event.value]:
            if self._shown is not None:
                self._removed.add(name)
            self.layers.pop(name).events.visible.disconnect(self._on_visible)
            if name == ATTENTION and self.painter is not None:
                self.painter.close()
                self.painter = None
                self._redraw_next.start()
            self.layers_changed.emit()
