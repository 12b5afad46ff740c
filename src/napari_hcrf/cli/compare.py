"""`hcrf compare`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_hcrf.cli.exchange import Results
from napari_hcrf.errors import HcrfError

if TYPE_CHECKING:
    from napari_hcrf.review.agreement import Comparison


def compare(
    results: Results,
    as_json: Annotated[
        bool,
        typer.Option("--json", help="Print one JSON object for each slide and pair, and one for the whole."),
    ] = False,
) -> None:
    """Measure agreement between readers, and with the model, on what both have marked."""
    from napari_hcrf.review.agreement import compare_slide, summarise
    from napari_hcrf.store.result import find_results

    comparisons, failed = [], False
    for path in {path.resolve(): path for path in find_results(results)}.values():
        try:
            found = compare_slide(path)
        except HcrfError as error:
            failed = True
            line = {"result": str(path), "error": str(error)}
            typer.echo(json.dumps(line) if as_json else str(error), err=not as_json)
            continue
        comparisons += found
        for each in found:
            typer.echo(json.dumps(asdict(each)) if as_json else _slide_in_words(each))
    pairs = summarise(comparisons)
    if as_json:
        between_readers = [pair for pair in pairs if not pair["with_model"]]
        only = between_readers[0] if len(between_readers) == 1 else {}
        slides = len({each.result for each in comparisons})
        typer.echo(json.dumps({"slides": slides, **only, "pairs": pairs}))
    else:
        typer.echo("\n".join(map(_pair_in_words, pairs)) or "No slide has a reader's work to compare.")
    raise typer.Exit(int(failed))


def _slide_in_words(found: "Comparison") -> str:
    words = "no tumour where both have marked" if found.dice is None else f"Dice {found.dice:.2f}"
    if found.compared_area_mm2 is not None:
        words += f" ({found.compared_area_mm2:.2f} mm² compared"
        left = found.uncompared_tumour_area_mm2
        words += f"; {left:.2f} mm² of tumour only one has judged)" if left else ")"
    verdicts = " and ".join(verdict or "none" for verdict in found.verdicts)
    return f"{found.result}: {' and '.join(found.readers)}: {words}; verdicts {verdicts}."


def _pair_in_words(pair: dict[str, Any]) -> str:
    def figure(name: str) -> str:
        interval = pair[f"{name}_interval"]
        value = "undefined" if pair[name] is None else f"{pair[name]:.2f}"
        return value + (" (95% interval {:.2f} to {:.2f})".format(*interval) if interval else "")

    dice = f"mean Dice {figure('dice')} on {pair['slides_with_dice']} slide(s)"
    verdicts = f"{pair['verdicts_agreed']} of {pair['slides_with_verdicts']} verdicts agree"
    return f"{' and '.join(pair['readers'])}: {dice}; {verdicts}, kappa {figure('kappa')}."
