"""Which image layer is the slide: the top one that is visible, so a verdict is always for what is seen."""

from typing import Any

from napari.layers import Image, Points, Shapes
from qtpy.QtCore import QObject, Signal

from napari_hcrf.gui.background import delay
from napari_hcrf.gui.layers.label_layers import OVERLAY_KEY
from napari_hcrf.gui.opening import SLIDE_KEY, layer_data
from napari_hcrf.slides.slide import Slide

_OUR_SHAPES = "hcrf_areas"
_PLACEMENT = "scale", "translate", "rotate", "shear", "affine", "units"


class SlideLayers(QObject):
    switched = Signal(object)
    """The slide's layer, or None."""
    moved = Signal()

    def __init__(self, parent: QObject, viewer: Any) -> None:
        super().__init__(parent)
        self.viewer = viewer
        self.image: Image | None = None
        # The layer list must not be changed from inside its own events.
        self._soon = delay(self, 0, self.look)
        self._replaced = False
        for name in ("inserted", "removed", "reordered"):
            getattr(viewer.layers.events, name).connect(self._look_soon)
        viewer.layers.events.inserted.connect(self._on_inserted)

    def images(self) -> list[Image]:
        return [layer for layer in self.viewer.layers if isinstance(layer, Image)]

    def look(self) -> None:
        images = self.images()
        for image in images:
            image.events.visible.connect(self._look_soon)
        # A grey layer over a slide is most likely some other tool's result.
        slides = [image for image in images if image.rgb] or images
        # Hiding the only slide, to see the mask alone, changes nothing.
        shown = [image for image in slides if image.visible] or [
            image for image in slides if image is self.image
        ]
        top = shown[-1] if shown else None
        if top is not self.image or self._replaced:
            self._watch("disconnect")
            self._drop_areas()
            self.image, self._replaced = top, False
            self._watch("connect")
            self.switched.emit(top)

    def open(self, slide: Slide) -> None:
        """Show a slide in place of the present one."""
        old = self.image
        pixels, options, _ = layer_data(slide)
        if old is not None:
            self.viewer.layers.remove(old)
        self._drop_areas()
        # napari warns when layers differ in their units, even for the moment before the overlays follow.
        for layer in self.viewer.layers:
            if OVERLAY_KEY in layer.metadata:
                layer.units = options.get("units", ("pixel", "pixel"))
        image = self.viewer.add_image(pixels, **options)
        self.look()
        self.viewer.canvas.overlays.scale_bar.visible = slide.spacing_um is not None or image.scale[0] != 1
        self.viewer.fit_to_view()

    def swap(self, slide: Slide) -> None:
        """As `open`, but in the present layer if the slide suits it. A new one takes napari far longer."""
        image, (pixels, options, _) = self.image, layer_data(slide)
        if (
            image is None
            or SLIDE_KEY not in image.metadata
            or tuple(image.scale) != options.get("scale")
            or image.multiscale != options["multiscale"]
            or (image.multiscale and list(image.data.shapes) != [level.shape for level in pixels])
        ):
            self.open(slide)
            return
        image.metadata, image.name, image.data = options["metadata"], options["name"], pixels
        self.look()
        self.viewer.fit_to_view()

    def show_pixel_size(self, mpp: float | None) -> None:
        """Put a slide of ours into µm once the user has given its pixel size, without moving the view."""
        image = self.image
        if (
            mpp is None
            or image is None
            or SLIDE_KEY not in image.metadata
            or tuple(image.scale) == (mpp, mpp)
        ):
            return
        camera, factor = self.viewer.scene.camera, mpp / image.scale[-1]
        centre, zoom, before = camera.center, camera.zoom, tuple(image.scale)
        for layer in self.viewer.layers:
            if layer is image or (isinstance(layer, Shapes | Points) and tuple(layer.scale) == before):
                layer.scale, layer.units = (mpp, mpp), ("µm", "µm")
        camera.center, camera.zoom = tuple(value * factor for value in centre), zoom / factor
        self.viewer.canvas.overlays.scale_bar.visible = True

    def offer_shapes(self) -> None:
        """Make sure that there is a layer to draw areas in, and take up its rectangle tool."""
        if self.image is None:
            return
        shapes = next((layer for layer in reversed(self.viewer.layers) if isinstance(layer, Shapes)), None)
        if shapes is None:
            shapes = self.viewer.add_shapes(
                name="Areas",
                scale=self.image.scale[-2:],
                units=self.image.units[-2:],
                face_color="transparent",
                edge_color="black",
                edge_width=max(3 / self.viewer.scene.camera.zoom / self.image.scale[-1], 1),
                metadata={_OUR_SHAPES: True},
            )
        self.viewer.layers.selection.active = shapes
        shapes.visible = True
        if not shapes.nshapes:
            shapes.mode = "add_rectangle"

    def _drop_areas(self) -> None:
        """They were drawn round parts of the last slide."""
        for layer in [layer for layer in self.viewer.layers if _OUR_SHAPES in layer.metadata]:
            self.viewer.layers.remove(layer)

    def _on_inserted(self, event: Any) -> None:
        """Lay a new, empty Shapes or Points layer out as the slide is, so that its lengths have its units.

        napari would copy the placement of the selected overlay, which is that of one view.
        """
        layer, image = event.value, self.image
        if (
            image is not None
            and isinstance(layer, Shapes | Points)
            and not len(layer.data)
            and layer.ndim == 2
        ):
            for name in _PLACEMENT:
                setattr(layer, name, getattr(image, name))

    def _watch(self, how: str) -> None:
        if self.image is not None:
            getattr(self.image.events.data, how)(self._on_replaced)
            for name in _PLACEMENT:
                getattr(getattr(self.image.events, name), how)(self._on_moved)

    def _look_soon(self, _: object) -> None:
        self._soon.start()

    def _on_replaced(self, _: object) -> None:
        self._replaced = True
        self._soon.start()

    def _on_moved(self, _: object) -> None:
        self.moved.emit()
