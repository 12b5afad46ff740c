"""`hcrf export` and `hcrf dataset`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_hcrf.cli.common import CasesOption, ReaderOption, progress_bar
from napari_hcrf.errors import SettingsError
from napari_hcrf.exchange.formats import FORMATS, Page, Style
from napari_hcrf.progress import OnProgress

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from napari_hcrf.slides.slide import Slide

Results = Annotated[
    list[Path], typer.Argument(metavar="RESULT...", help="Results that classify wrote, or folders of them.")
]
SlideOption = Annotated[Path | None, typer.Option(help="The slide, if it has moved since it was classified.")]
SceneOption = Annotated[
    int | None,
    typer.Option(help="For GeoJSON and a slide with several scenes: which, from 1; 0 is all in place."),
]


def export(
    results: Results,
    format: Annotated[str, typer.Option(metavar="|".join(FORMATS), help="What to write.")],
    out: Annotated[
        Path, typer.Option(help="The file, whose suffix chooses PNG, TIFF and so on; or a new folder.")
    ],
    style: Annotated[Style, typer.Option(help="How an overlay is drawn.")] = "heat-map",
    region: Annotated[
        tuple[int, int, int, int] | None,
        typer.Option(metavar="X Y WIDTH HEIGHT", help="The part of the slide for a picture, in its pixels."),
    ] = None,
    slide: SlideOption = None,
    reader: ReaderOption = None,
    run: Annotated[
        str | None, typer.Option(metavar="KEY", help="Another finished run; see hcrf runs.")
    ] = None,
    cases: CasesOption = None,
    only_marks: Annotated[
        bool, typer.Option("--only-marks", help="Leave the model out of a mask or outlines.")
    ] = False,
    suffix: Annotated[str | None, typer.Option(help="That of the files in a folder, such as .png.")] = None,
    scene: SceneOption = None,
    width_mm: Annotated[float, typer.Option(help="Of a figure.")] = Page.width_mm,
    dpi: Annotated[int, typer.Option(help="Of a figure.")] = Page.dpi,
    caption: Annotated[
        bool, typer.Option(help="Whether a figure has its legend and verdicts.")
    ] = Page.caption,
    focus: Annotated[
        list[int] | None, typer.Option(help="A focus to show in one slide's case report; may be repeated.")
    ] = None,
) -> None:
    """Write results, with a reader's corrections, for other tools.

    Several results make one table or case report, or else a folder with a file for each slide.
    """
    from napari_hcrf.exchange.export import write, write_together
    from napari_hcrf.exchange.export.folder import export_folder
    from napari_hcrf.geometry import Box
    from napari_hcrf.review.reading import Reading
    from napari_hcrf.store.result import find_results

    found = find_results(results)
    gathers, page = format in FORMATS and FORMATS[format].gathers, Page(width_mm, dpi, caption)
    is_file = format not in FORMATS or gathers or out.suffix.lower() in FORMATS[format].suffixes
    to_folder = not is_file and (found != results or len(found) > 1 or suffix is not None)
    if not gathers and len(found) > 1 and not to_folder:
        raise SettingsError(
            f"One {format} file takes one result, not {len(found)}. Give a new folder as --out."
        )
    if (to_folder or len(found) > 1) and (run or region or focus or scene is not None):
        raise SettingsError("--run, --region, --focus and --scene take one result and one file.")
    if cases is not None and not gathers:
        raise SettingsError("--cases is for tables and case reports.")
    box = Box.of((region[3], region[2])).shift(region[1], region[0]) if region else None
    files, words = [], ""
    with opened_slide(slide) as opened, share_bar("Exporting") as progress:
        if to_folder:
            files = export_folder(
                found,
                format,
                out,
                suffix=suffix,
                reader=reader,
                only_marks=only_marks,
                style=style,
                page=page,
                progress=progress,
            )
        elif len(found) > 1 or cases is not None:
            readings = [Reading(result, opened, reader, run) for result in found]
            words = write_together(readings, format, out, cases=cases, foci=focus or (), progress=progress)
        else:
            reading = Reading(found[0], opened, reader, run, only_marks)
            words = write(
                reading,
                format,
                out,
                scene=scene,
                box=box,
                style=style,
                page=page,
                foci=focus or (),
                progress=progress,
            )
    for file in files:
        typer.echo(f"{file.name}: {'not written. ' * file.failed}{file.words or 'written.'}", err=file.failed)
    typer.echo(f"Wrote {out}. {words}".strip())
    raise typer.Exit(int(any(file.failed for file in files)))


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
