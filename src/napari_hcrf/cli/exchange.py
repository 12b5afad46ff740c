"""`hcrf export` and `hcrf dataset`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_hcrf.cli.common import CasesOption, ReaderOption, progress_bar
from napari_hcrf.errors import SettingsError
from napari_hcrf.exchange.formats import FORMATS, Style
from napari_hcrf.progress import OnProgress

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from napari_hcrf.slides.slide import Slide

Results = Annotated[
    list[Path], typer.Argument(metavar="RESULT...", help="Results that classify wrote, or folders of them.")
]
SlideOption = Annotated[Path | None, typer.Option(help="The slide, if it has moved since it was classified.")]


def export(
    results: Results,
    format: Annotated[str, typer.Option(metavar="|".join(FORMATS), help="Only csv takes several results.")],
    out: Annotated[Path, typer.Option(help="The file to write; its suffix chooses PNG, TIFF and so on.")],
    style: Annotated[Style, typer.Option(help="How an overlay is drawn.")] = "heat-map",
    region: Annotated[
        tuple[int, int, int, int] | None,
        typer.Option(metavar="X Y WIDTH HEIGHT", help="The part of the slide for an overlay, in its pixels."),
    ] = None,
    slide: SlideOption = None,
    reader: ReaderOption = None,
    run: Annotated[
        str | None, typer.Option(metavar="KEY", help="Another finished run; see hcrf runs.")
    ] = None,
    cases: CasesOption = None,
) -> None:
    """Write a result, with a reader's corrections, for other tools."""
    from napari_hcrf.exchange.export import export as write
    from napari_hcrf.exchange.table import write_csv
    from napari_hcrf.geometry import Box
    from napari_hcrf.store.result import find_results

    found = find_results(results)
    if format != "csv" and len(found) > 1:
        raise SettingsError(f"The {format} format takes one result, not {len(found)}.")
    if run is not None and len(found) > 1:
        raise SettingsError("--run takes one result.")
    if cases is not None and format != "csv":
        raise SettingsError("--cases is for the csv format.")
    box = Box.of((region[3], region[2])).shift(region[1], region[0]) if region else None
    with opened_slide(slide) as opened, share_bar("Exporting") as progress:
        if len(found) > 1 or cases is not None:
            caveat = write_csv(found, out, progress, reader=reader, run=run, slide=opened, cases=cases)
        else:
            caveat = write(
                found[0],
                format,
                out,
                reader=reader,
                run=run,
                slide=opened,
                box=box,
                style=style,
                progress=progress,
            )
    typer.echo(f"Wrote {out}. {caveat}".strip())


def dataset(
    results: Results,
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    mpp: Annotated[
        float | None, typer.Option(help="The finest pixel size in µm/px; about 0.9 if not given.")
    ] = None,
    reader: ReaderOption = None,
) -> None:
    """Write the reviewed regions of results as a training set."""
    from napari_hcrf.exchange.dataset import write_dataset
    from napari_hcrf.store.result import find_results

    with share_bar("Writing fields") as progress:
        count = write_dataset(find_results(results), out, mpp=mpp, reader=reader, progress=progress)
    typer.echo(f"Wrote {count} field{'s' * (count != 1)} to {out}.")


def opened_slide(path: Path | None) -> "AbstractContextManager[Slide | None]":
    from napari_hcrf.slides.opening import open_slide

    return open_slide(path) if path else nullcontext()


@contextmanager
def share_bar(words: str) -> Iterator[OnProgress]:
    with progress_bar(words) as show:
        yield lambda share: show(share, 1)
