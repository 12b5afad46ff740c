"""The `hcrf` command. Each subcommand has a module, which imports its work only when it runs."""

import typer

from napari_hcrf.cli import classify, exchange
from napari_hcrf.cli.common import run_app

app = typer.Typer(
    help="Find and review gastric carcinoma in H&E slides. For research use only.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(classify.classify)
app.command()(exchange.export)
app.command("import")(exchange.import_annotation)
app.command()(exchange.dataset)


def main() -> None:
    run_app(app)
