"""`hcrf relabel`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_hcrf.cli import review
from napari_hcrf.cli.common import (
    DeviceOption,
    MagnificationOption,
    ModelOption,
    MppOption,
    ReaderOption,
    progress_bar,
)
from napari_hcrf.errors import HcrfError
from napari_hcrf.settings import Settings

if TYPE_CHECKING:
    from napari_hcrf.exchange.relabelling.output import Output
    from napari_hcrf.exchange.relabelling.ranking import Rank
    from napari_hcrf.exchange.relabelling.source import Source


def relabel(
    dataset: Annotated[Path, typer.Argument(help="A folder with an index.csv, or in the papers' layout.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the relabelled copy goes.")],
    reader: ReaderOption = None,
    mpp: MppOption = None,
    magnification: MagnificationOption = None,
    model: ModelOption = Settings.model,
    device: DeviceOption = Settings.device,
) -> None:
    """Correct a data set's masks and labels into a copy of it. The same command goes on where it stopped.

    With no display, print the images in order of disagreement with the model.
    """
    from napari_hcrf.exchange.relabelling.output import Output
    from napari_hcrf.exchange.relabelling.source import Source
    from napari_hcrf.models.catalogue import model_folder
    from napari_hcrf.store.readers import reader_name

    settings = Settings(model, mpp, magnification, device)
    model_folder(model)
    reader = reader_name(reader)
    with progress_bar(f"Copying {dataset.name}") as show:
        output = Output(Source(dataset, settings), out, lambda share: show(share, 1))
    if not review.has_display():
        with closing(output):
            _without_display(output)
        return
    review.require_qt()
    from napari_hcrf.gui.launch import relabel_in_viewer, run_until_closed

    run_until_closed(relabel_in_viewer(output, reader))


def _without_display(output: "Output") -> None:
    from napari_hcrf.hcrf.summary import RESEARCH_USE

    typer.echo("There is no display, so napari cannot open.", err=True)
    entries, ranks = output.source.entries, {}
    with progress_bar("Classifying") as show:
        for done, name in enumerate(entries):
            show(done, len(entries))
            ranks[name] = _ranked(output.source, name)
    for name, found in sorted(ranks.items(), key=lambda pair: pair[1].order):
        entry, decision = entries[name], output.decisions.get(name)
        figure = (
            "fault" if found.fault else "-" if found.disagreement is None else f"{found.disagreement:.2f}"
        )
        facts = (
            entry.label,
            "mask" if entry.mask else "no mask",
            f"{found.mpp:.3g} µm/px" if found.mpp else "",
            f"decided: {decision.choice}" if decision else "",
        )
        typer.echo(
            f"{figure:>5}  {name} ({', '.join(filter(None, facts))}) {found.fault or found.note}".rstrip()
        )
    typer.echo(f"{len(output.decisions)} of {len(entries)} images are decided in {output.folder}.")
    typer.echo(RESEARCH_USE)


def _ranked(source: "Source", name: str) -> "Rank":
    from napari_hcrf.engine.api import classify_with
    from napari_hcrf.exchange.relabelling.ranking import Rank, rank

    try:
        old = source.open(name)
        with old.slide as slide:
            return rank(old, classify_with(slide, source.settings_for(name)).run)
    except HcrfError as error:
        return Rank(fault=str(error))
