"""Options and error handling that the commands share."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from napari_hcrf.errors import HcrfError, SettingsError
from napari_hcrf.machine import STOP_SIGNALS
from napari_hcrf.settings import Device, Settings

MppOption = Annotated[float | None, typer.Option(help="Pixel size in µm/px of images that state none.")]
ForceOption = Annotated[bool, typer.Option("--force-mpp", help="Use that size for every image.")]
MagnificationOption = Annotated[float | None, typer.Option(help="Objective power; 20 means 0.46 µm/px.")]
ModelOption = Annotated[str, typer.Option(help="A shipped model's name, or a model folder.")]
ReaderOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Whose marks and verdict; your login if not given.")
]
CasesOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A CSV table with the columns slide and case.")
]
DeviceOption = Annotated[Device, typer.Option(help="Where the networks run.")]


def check_force(settings: Settings) -> None:
    if settings.force_mpp and settings.given_mpp is None:
        raise SettingsError("--force-mpp needs --mpp or --magnification.")


def new_app(purpose: str) -> typer.Typer:
    """Plain help, since drawing it with rich takes longer than all the rest."""
    return typer.Typer(
        help=purpose,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def run_app(app: typer.Typer, words: list[str] | None = None) -> None:
    """Run a command, and end on one sentence when the fault is one that the user can mend."""
    # Threads that spin while they wait slow everything many times over when the cores are shared.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot spell every file name
        sys.stdout.reconfigure(errors="backslashreplace")
    collect_garbage_rarely()
    _unwind_on_signals()
    try:
        app(words)
    except HcrfError as error:
        typer.echo(str(error), err=True)
        sys.exit(2 if isinstance(error, SettingsError) else 1)
    except OSError as error:
        typer.echo(f"{error.filename or 'A file'} cannot be used: {error.strerror or error}.", err=True)
        sys.exit(1)


def collect_garbage_rarely() -> None:
    """Among torch's many objects it costs more than a biopsy, and among napari's it stalls the window."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def _unwind_on_signals() -> None:
    """End by an exception when told to stop, so that half-written files with a slide's pixels are removed."""
    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            if signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice stands
                signal.signal(number, lambda number, _: sys.exit(128 + number))


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, float], None]]:
    """Yield a function of (done, total), which draws a bar when standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(title), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
