import time
from datetime import UTC, datetime

import numpy as np
import pytest

from napari_hcrf.cli.review import has_display
from napari_hcrf.geometry import Box
from napari_hcrf.hcrf.cells import Cells
from napari_hcrf.hcrf.summary import FieldScore, Summary
from napari_hcrf.settings import Settings
from napari_hcrf.store.records import Layout, Provenance
from napari_hcrf.store.result import Result
from napari_hcrf.store.run import CERTAIN, TISSUE, Maps


@pytest.fixture
def wait(request):
    """Run Qt's loop until a condition holds."""
    if not has_display():
        pytest.skip("needs a display; run under xvfb-run")
    app = request.getfixturevalue("qapp")

    def wait(condition, seconds=120):
        end = time.monotonic() + seconds
        app.processEvents()
        while not condition():
            assert time.monotonic() < end, "timed out"
            time.sleep(0.002)
            app.processEvents()

    return wait


@pytest.fixture
def settle(wait):
    def settle(desk):
        for _ in range(3):  # each part's last step can set another going
            wait(lambda: not desk.busy)

    return settle


@pytest.fixture
def new_desk(wait, settle):
    """Makes all that is behind a window, without the window, which is much quicker."""
    from napari.components import ViewerModel

    from napari_hcrf.gui.desk import Desk

    desks = []

    def new_desk(slide=None, canvas=(200, 300)):
        viewer = ViewerModel()
        viewer.canvas.size = canvas
        desks.append(Desk(viewer))
        if slide is not None:
            desks[-1].workspace.slides.open(slide)
            settle(desks[-1])
        return desks[-1]

    yield new_desk
    for desk in desks:
        desk.workspace.viewer.layers.clear()
        desk.close()
        desk.deleteLater()


@pytest.fixture
def viewer(wait, tmp_path):
    """A real window, with OpenGL."""
    import napari
    from napari.settings import get_settings

    from napari_hcrf.gui.desk import desk_of

    get_settings()._config_path = None  # keep out of the user's own preferences
    viewer = napari.Viewer()
    viewer.window.resize(1366, 740)
    desk = desk_of(viewer)
    yield viewer
    desk.close()
    viewer.close()


@pytest.fixture
def store_run():
    """Store a run whose probability is a given array, on a grid of `step` level-0 pixels."""

    def store_run(slide, probability, step, key="run", score=0.9, fields=()):
        shape, spacing = probability.shape, slide.spacing_um or (1.0, 1.0)
        assert shape == slide.shape_at((step, step))
        layout = Layout(
            mpp=step * spacing[0],
            step=(step, step),
            shape=shape,
            tile_px=64,
            cell_px=16,
            field_cells=2,
            scales=("low power",),
            threshold=0.5,
        )
        provenance = Provenance(
            software="test",
            started=datetime.now(UTC),
            slide_fingerprint=slide.fingerprint,
            spacing_um=spacing,
            scale_source="file",
            model=key,
            model_hash=key,
            device="cpu",
            precision="float32",
        )
        run = Result.for_slide(Settings().store, slide).start_run(key, provenance, layout)
        stored = np.round(probability * CERTAIN).astype(np.uint16)
        for tile in Box.of(shape).tiles(layout.tile_px):
            part = stored[tile.slices]
            if part.any():
                cells = np.full((Cells.planes(1), *tile.scale(1 / 16).shape), 2, np.float32)
                maps = Maps(part, part, np.full_like(part, TISSUE))
                run.write_tile(tile, maps, np.stack([part // 10] * 4), Cells.unstack(cells))
        scored = tuple(FieldScore(box=box, score=value) for box, value in fields)
        summary = Summary(verdict="abnormal", reason="carcinoma-found", score=score, fields=scored)
        run.note_request(None, summary)
        return run

    return store_run


@pytest.fixture
def look_at(settle):
    """Centre a level-0 point, with this many level-0 pixels to one on screen."""

    def look_at(desk, point, per_screen_px):
        view, camera = desk.workspace.view, desk.workspace.viewer.scene.camera
        camera.center = tuple(view.to_world(point))
        camera.zoom = 1 / per_screen_px / view.image.scale[-1]
        settle(desk)

    return look_at
