"""`hcrf runs`."""

from pathlib import Path
from typing import Annotated

import typer


def runs(
    result: Annotated[Path, typer.Argument(help="A result that classify wrote.")],
    choose: Annotated[str | None, typer.Option(metavar="KEY", help="Make this run the current one.")] = None,
) -> None:
    """List a slide's finished runs, or choose the one that is shown and exported."""
    from napari_hcrf.store.result import Result

    stored = Result(result)
    if choose is not None:
        stored.choose_run(choose)
    finished = stored.finished_runs()
    for run in finished:
        typer.echo(f"{'*' if run.key == stored.record.current_run else ' '} {run.key}  {run.in_words()}")
    if not finished:
        typer.echo("No run of this slide has finished.")
