"""`hcrf review`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_hcrf.cli.classify import in_words
from napari_hcrf.cli.common import (
    DeviceOption,
    ForceOption,
    MagnificationOption,
    ModelOption,
    MppOption,
    ReaderOption,
    check_force,
    progress_bar,
)
from napari_hcrf.errors import HcrfError
from napari_hcrf.settings import Settings

if TYPE_CHECKING:
    from napari_hcrf.review.results import ResultFinder
    from napari_hcrf.review.selection import Selection
    from napari_hcrf.slides.slide import Slide


def review(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH...]", help="Slides, folders of them, or results.")
    ] = None,
    mpp: MppOption = None,
    magnification: MagnificationOption = None,
    force_mpp: ForceOption = False,
    model: ModelOption = Settings.model,
    device: DeviceOption = Settings.device,
    reader: ReaderOption = None,
) -> None:
    """Open napari with the plugin docked. With no PATH, classify a synthetic sample.

    With no display, print each verdict and write an overlay picture into the working folder.
    """
    from napari_hcrf.models.catalogue import model_folder
    from napari_hcrf.review.selection import select
    from napari_hcrf.store.readers import reader_name

    settings = Settings(model, mpp, magnification, device, force_mpp=force_mpp)
    check_force(settings)
    model_folder(model)
    reader = reader_name(reader)
    selection = select(paths or [], settings.store)
    if not has_display():
        raise typer.Exit(_without_display(selection, settings, reader))
    try:
        import qtpy  # noqa: F401
    except ImportError as error:
        raise HcrfError(
            'There is no Qt to open a window with. Run: pip install "napari-hcrf[all]"'
        ) from error
    import napari

    from napari_hcrf.gui.launch import open_in_viewer, quit_on_signals

    dock = open_in_viewer(selection, settings, reader=reader)
    quit_on_signals()
    try:
        napari.run()
    finally:
        dock.session.close()


def has_display() -> bool:
    return sys.platform in ("win32", "darwin") or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY")
    )


def _without_display(selection: "Selection", settings: Settings, reader: str) -> int:
    from napari_hcrf.hcrf.summary import RESEARCH_USE
    from napari_hcrf.slides.opening import open_slide
    from napari_hcrf.slides.synthetic import sample_slide

    typer.echo("There is no display, so napari cannot open.", err=True)
    failed = False
    paths: list[Path | None] = [*selection.slides] or [None]
    for path in paths:
        try:
            with open_slide(path) if path else sample_slide() as slide:
                _report(slide, selection.result_finder, settings, reader)
        except HcrfError as error:
            typer.echo(str(error), err=True)
            failed = True
    typer.echo(RESEARCH_USE)
    return int(failed)


def _report(slide: "Slide", result_finder: "ResultFinder", settings: Settings, reader: str) -> None:
    from napari_hcrf.engine.api import classify_with
    from napari_hcrf.exchange.export import export
    from napari_hcrf.review.results import settings_for
    from napari_hcrf.store.result import result_stem

    with progress_bar(slide.name) as show:
        settings = settings_for(result_finder.find(slide), settings.for_size(slide.spacing_um))
        done = classify_with(
            slide, settings, on_progress=lambda progress: show(progress.done, progress.total)
        )
    typer.echo(in_words({"image": slide.name, **done.as_dict()}))
    overlay = Path(f"{result_stem(slide)}-overlay.png").absolute()
    export(done.path, "overlay", overlay, reader=reader, slide=slide)
    typer.echo(f"  Overlay: {overlay}")
