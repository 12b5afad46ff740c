"""The `hcrf-train` command. Its work is imported only when it runs."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from napari_hcrf.cli.common import DeviceOption, ModelOption, MppOption, new_app, progress_bar, run_app
from napari_hcrf.files import write_text
from napari_hcrf.settings import Precision, Settings

app = new_app("Train and evaluate models for napari-hcrf.")

DataOption = Annotated[list[Path], typer.Option("--data", metavar="DIR...", help="Data set folders.")]
SplitOption = Annotated[Literal["train", "val", "test"], typer.Option()]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
NewModelOption = Annotated[Path, typer.Option(help="The new model's folder.")]


@app.command()
def fit(
    data: DataOption,
    out: NewModelOption,
    recipe: Annotated[str, typer.Option(help="A shipped recipe's name, or a TOML file.")] = "gastric",
    mpp: MppOption = None,
    device: DeviceOption = Settings.device,
) -> None:
    """Train a model. Give the same command again to resume."""
    from napari_hcrf_training.data.checks import load_items
    from napari_hcrf_training.fitting import fit as fitting
    from napari_hcrf_training.recipe import load_recipe

    plan = load_recipe(recipe)
    fitting.fit(plan, load_items(data, mpp, plan.other_labels), out, device, _bars)
    typer.echo(f"Wrote {out}.")


@app.command()
def evaluate(
    data: DataOption,
    model: ModelOption = Settings.model,
    split: SplitOption = "test",
    out: Annotated[Path, typer.Option(help="Folder for evaluation.json and evaluation.html.")] = Path(),
    changes: Annotated[
        bool, typer.Option("--robustness", help="Also try changed images, and spoilt or small cancers.")
    ] = False,
    mpp: MppOption = None,
    device: DeviceOption = Settings.device,
    precision: Precision = Settings.precision,
    as_json: JsonOption = False,
) -> None:
    """Measure a model through the plugin's own engine, and write a report."""
    from napari_hcrf_training.data.checks import load_split
    from napari_hcrf_training.evaluation import evaluate as measuring
    from napari_hcrf_training.evaluation.hidden_cancer import degraded_cancers, small_foci
    from napari_hcrf_training.evaluation.report import as_html, as_text
    from napari_hcrf_training.evaluation.robustness import robustness
    from napari_hcrf_training.observe import observe
    from napari_hcrf_training.progress import tracked

    items = load_split(data, split, mpp)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as store:
        settings = Settings(model, device=device, precision=precision, out=Path(store))
        observations = [observe(item, settings) for item in tracked(items, _bars, "Classifying")]
        figures = {"split": split, **measuring.evaluate(observations, settings, _bars)}
        if changes:
            figures["robustness"] = robustness(observations, settings, _bars)
            figures["degraded_cancers"] = degraded_cancers(observations, settings, _bars)
            figures["small_foci"] = small_foci(observations, settings, _bars)
        write_text(out / "evaluation.json", json.dumps(figures, indent=1) + "\n")
        write_text(out / "evaluation.html", as_html(figures, observations, model))
    typer.echo(json.dumps(figures) if as_json else f"{as_text(figures)}\nWrote {out / 'evaluation.html'}.")


@app.command()
def adapt(
    data: DataOption,
    out: NewModelOption,
    model: ModelOption = Settings.model,
    mpp: MppOption = None,
    device: DeviceOption = Settings.device,
    as_json: JsonOption = False,
) -> None:
    """Teach a model your corrections, as `hcrf dataset` writes them. It keeps what it knew."""
    from napari_hcrf_training.adapting import adapt as adapting
    from napari_hcrf_training.data.checks import checked_items

    items = [item for item in checked_items(data, mpp, None) if item.split != "test"]
    if as_json:
        report = adapting.adapt(
            model, items, out, device, lambda done: typer.echo(json.dumps({"progress": done}))
        )
        typer.echo(json.dumps(report))
        return
    with progress_bar("Adapting") as show:
        report = adapting.adapt(model, items, out, device, lambda done: show(done, 1))
    for name, words in (("dice", "Dice"), ("false_alarm_share", "Share of benign tissue flagged")):
        if report["before"][name] is not None:
            change = f"{report['before'][name]:.3f} before, {report['after'][name]:.3f} after"
            typer.echo(f"{words} on {report['held_aside']} held aside: {change}.")
    typer.echo(f"Wrote {out}.")


@app.command()
def tables(
    data: DataOption,
    model: ModelOption = "paper",
    split: SplitOption = "test",
    twin: Annotated[
        Path | None, typer.Option(help="The model without attention; trained there if absent.")
    ] = None,
    mpp: MppOption = None,
    device: DeviceOption = Settings.device,
) -> None:
    """Print the papers' tables for a model, beside the published figures, as Markdown."""
    from napari_hcrf_training.data.checks import load_items
    from napari_hcrf_training.evaluation.tables import papers_tables
    from napari_hcrf_training.fitting.fit import fit_without_attention

    items = load_items(data, mpp)
    with tempfile.TemporaryDirectory() as scratch:
        twin = twin or Path(scratch, "twin")
        if not twin.exists():
            fit_without_attention(model, items, twin, device, _bars)
        settings = Settings(model, device=device, out=Path(scratch, "results"))
        typer.echo(papers_tables([item for item in items if item.split == split], settings, twin, _bars))


@contextmanager
def _bars(title: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and a line for each tenth in a log."""
    typer.echo(title, err=True)
    tenths = {0}

    def log(done: int, total: int) -> None:
        if total >= 500 and 10 * done // total not in tenths:
            tenths.add(10 * done // total)
            typer.echo(f"  {done} of {total}", err=True)

    with progress_bar(title) as show:
        yield show if sys.stderr.isatty() else log


def repeat_data_option(words: list[str]) -> list[str]:
    """`--data a b` as `--data a --data b`, the only form of a list that the parser knows."""
    repeated: list[str] = []
    for word in words:
        if repeated[-2:-1] == ["--data"] and not word.startswith("-"):
            repeated.append("--data")
        repeated.append(word)
    return repeated


def main() -> None:
    run_app(app, repeat_data_option(sys.argv[1:]))
