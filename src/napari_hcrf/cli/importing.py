"""`hcrf import`."""

from pathlib import Path
from typing import Annotated

import typer

from napari_hcrf.cli.common import ReaderOption
from napari_hcrf.cli.exchange import SlideOption, opened_slide, share_bar


def import_annotation(
    result: Annotated[Path, typer.Argument(help="A result that classify wrote.")],
    annotation: Annotated[Path, typer.Argument(help="GeoJSON, ASAP or ImageScope XML, NDPA, SVG or a mask.")],
    tumour: Annotated[
        list[str] | None, typer.Option(help="A class to take as tumour; may be repeated.")
    ] = None,
    benign: Annotated[
        list[str] | None, typer.Option(help="A class to take as benign; may be repeated.")
    ] = None,
    slide: SlideOption = None,
    reader: ReaderOption = None,
) -> None:
    """Add outlines or a mask to a result's corrections."""
    from napari_hcrf.exchange.importing import import_annotation as take

    with opened_slide(slide) as opened, share_bar("Importing") as progress:
        report = take(
            result,
            annotation,
            tumour=tumour or (),
            benign=benign or (),
            reader=reader,
            slide=opened,
            progress=progress,
        )
    typer.echo(report)
