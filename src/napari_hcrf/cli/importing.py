"""`hcrf import`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_hcrf.cli.common import ReaderOption
from napari_hcrf.cli.exchange import SceneOption, SlideOption, opened_slide, share_bar
from napari_hcrf.errors import SettingsError

if TYPE_CHECKING:
    from napari_hcrf.exchange.importing import Import
    from napari_hcrf.exchange.importing.classes import Marks


def import_annotation(
    result: Annotated[Path, typer.Argument(help="A result that classify wrote.")],
    annotation: Annotated[
        Path | None,
        typer.Argument(help="Outlines from QuPath, ASAP, ImageScope, HALO and others, or a mask."),
    ] = None,
    tumour: Annotated[list[str] | None, typer.Option(help="A class to take as tumour.")] = None,
    benign: Annotated[list[str] | None, typer.Option(help="A class to take as benign.")] = None,
    dysplasia: Annotated[list[str] | None, typer.Option(help="A class to take as dysplasia.")] = None,
    unsure: Annotated[list[str] | None, typer.Option(help="A class to take as unsure.")] = None,
    skip: Annotated[list[str] | None, typer.Option(help="A class to leave out.")] = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="Say what would be taken, and change nothing.")
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Take back the latest import, or the latest of ANNOTATION.")
    ] = False,
    scene: SceneOption = None,
    slide: SlideOption = None,
    reader: ReaderOption = None,
) -> None:
    """Add outlines or a mask to a result's corrections.

    A class whose name is not known is asked about. The options for classes may be repeated, and once a class
    is named to be taken, only those named are.
    """
    from napari_hcrf.exchange.importing import Import, undo_import

    named = {"tumour": tumour, "benign": benign, "dysplasia": dysplasia, "unsure": unsure, "skip": skip}
    if undo:
        if preview or any(named.values()):
            raise SettingsError("--undo takes no classes and no --preview.")
        typer.echo(undo_import(result, annotation, reader=reader))
        return
    if annotation is None:
        raise SettingsError("Give the file to import, or --undo.")
    with opened_slide(slide) as opened:
        with share_bar("Reading") as progress:
            pending = Import(result, annotation, opened, progress, reader, scene)
        marks: Marks = pending.choose(**{word: names or () for word, names in named.items()})
        if not preview and _is_on_terminal():
            marks = _asked(pending, marks)
        with share_bar("Measuring" if preview else "Importing") as progress:
            report = (pending.preview if preview else pending.apply)(marks, progress)
    typer.echo(report)


def _is_on_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def _asked(pending: "Import", marks: "Marks") -> "Marks":
    """The marks, with the user's answer for each class that is in doubt."""
    from napari_hcrf.exchange.importing.classes import CHOICES, listed, unanswered

    answers, unknown = dict(marks), unanswered(marks)
    if unknown:
        doubt = f"{pending.path.name} leaves in doubt what these mean: {listed(unknown)}. {pending.remark}"
        typer.echo(doubt.strip(), err=True)
    for label in unknown:
        while answers[label] is None:
            answer = typer.prompt(f"Take {listed([label])} as ({', '.join(CHOICES)})", err=True)
            answers[label] = CHOICES.get(answer.strip().lower().replace("tumor", "tumour"))
    return answers
