"""An evaluation in words for the terminal, and as one self-contained page."""

import base64
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from napari_hcrf.exchange.palette import COLOURS
from napari_hcrf.geometry import Box, centres
from napari_hcrf.hcrf.summary import RESEARCH_USE, VERDICT_WORDS
from napari_hcrf.models.catalogue import model_folder
from napari_hcrf.review.known import Known
from napari_hcrf_training.card import TRAINING_FILE
from napari_hcrf_training.data.truth import Label, Truth
from napari_hcrf_training.evaluation.evaluate import dice
from napari_hcrf_training.observe import Observation

_WORST = 4
_PICTURE_PX = 400


def stated(measure: dict[str, Any]) -> str:
    """A mean or a share, with its interval."""
    if measure["value"] is None:
        return "–"
    is_share = "count" in measure
    form = "{:.1%}" if is_share else "{:.3f}"
    interval = " ({} to {})".format(*map(form.format, measure["interval"])) if measure["interval"] else ""
    return (
        (f"{measure['count']}/{measure['of']}, " if is_share else "")
        + form.format(measure["value"])
        + interval
    )


def as_text(figures: dict[str, Any]) -> str:
    lines = [f"{figures['model']} on the {figures['split']} split, with 95% intervals"]
    for name, group in figures["segmentation"].items():
        lines.append(
            f"{name}, {group['images']} masks: Dice {stated(group['dice'])}, recall {stated(group['recall'])}"
        )
    for name, group in figures["verdicts"].items():
        shares = [f"{outcome} {stated(each)}" for outcome, each in group.items() if each.get("count")]
        lines.append(f"{name}: {'; '.join(shares)}")
    if figures["benign_slide_tissue_in_attention"] is not None:
        lines.append(
            f"Tissue of normal slides in the attention: {figures['benign_slide_tissue_in_attention']:.2%}; "
            f"of the median slide, {figures['median_benign_slide_in_attention']:.2%}"
        )
        lines.append(
            f"Normal slides with tissue that was not judged: {stated(figures['benign_slides_held_back'])}"
        )
    for name, group in figures.get("robustness", {}).items():
        lost = group["cancers_newly_cleared"]
        lines.append(f"{name}: unchanged {stated(group['unchanged'])}; {lost} cancers newly cleared")
    for key, title in (("degraded_cancers", "Cancer"), ("small_foci", "A focus of 0.05 mm²")):
        for name, group in figures.get(key, {}).items():
            counts = (f"{outcome} {group[outcome]['count']}" for outcome in ("abnormal", "missed", "cleared"))
            lines.append(f"{title}, {name}: of {group['cleared']['of']}, {', '.join(counts)}")
    return "\n".join(lines)


def as_html(figures: dict[str, Any], observations: Sequence[Observation], model: str) -> str:
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    return jinja2.Template(template, autoescape=True).render(
        figures=figures,
        stated=stated,
        verdicts=list(VERDICT_WORDS),
        research_use=RESEARCH_USE,
        charts=_charts(figures, model_folder(model) / TRAINING_FILE),
        worst=[
            (title, [(each, _picture(each)) for each in group])
            for title, group in _worst(observations)
            if group
        ],
    )


def _worst(observations: Sequence[Observation]) -> Iterator[tuple[str, list[Observation]]]:
    by_score = sorted(observations, key=lambda each: each.found.score or 0.0)
    cancers = [each for each in by_score if each.item.label == "abnormal"]
    yield "Cancers with the lowest scores", cancers[:_WORST]
    yield (
        "Normal images with the highest scores",
        [each for each in by_score[::-1] if each.item.label == "normal"][:_WORST],
    )
    yield "Lowest Dice", sorted((each for each in cancers if each.item.mask), key=dice)[:_WORST]


def _picture(observation: Observation) -> str:
    figure = Figure((3, 3))
    axes = figure.add_axes((0, 0, 1, 1))
    with observation.item.open() as slide:
        step = (max(max(slide.shape) / _PICTURE_PX, 1.0),) * 2
        box, found = Box.of(slide.shape_at(step)), observation.found
        axes.imshow(slide.read(box, step))
        rows, columns = centres(box, step, found.run.layout.step)
        outlines = [
            (
                found.attention.take(rows, 0, mode="clip").take(columns, 1, mode="clip"),
                COLOURS[Known.MODEL_TUMOUR],
            )
        ]
        if observation.item.mask:
            with closing(Truth(observation.item, slide)) as truth:
                outlines.append((truth.labels(box, step) == Label.TUMOUR, "black"))
    for mask, colour in outlines:
        axes.contour(
            np.arange(-1, box.right + 1),
            np.arange(-1, box.bottom + 1),
            np.pad(mask, 1),
            [0.5],
            colors=colour,
            linewidths=1,
        )
    axes.set_axis_off()
    return _embedded(figure, "jpeg")


def _charts(figures: dict[str, Any], training_file: Path) -> str:
    figure = Figure((11, 3.4), layout="constrained")
    roc, reliability, losses = figure.subplots(1, 3)
    roc.set(title=f"ROC (area {figures['auc']})", xlabel="1 − specificity", ylabel="Sensitivity")
    reliability.set(
        title=f"Calibration (Brier {figures['brier']})", xlabel="Score", ylabel="Share with cancer"
    )
    for axes, points, style in ((roc, figures["roc"], "-"), (reliability, figures["calibration"], "o-")):
        axes.plot((0, 1), (0, 1), ":", color="grey")
        if points:
            axes.plot(*points, style)
    losses.set(title="Training loss", xlabel="Share of training")
    if training_file.is_file():
        for name, curve in json.loads(training_file.read_bytes())["losses"].items():
            losses.plot(np.linspace(0, 1, len(curve)), curve, label=name.replace("$", r"\$"))
        losses.legend(fontsize=7)
    return _embedded(figure, "png")


def _embedded(figure: Figure, kind: str) -> str:
    saved = io.BytesIO()
    figure.savefig(saved, format=kind, dpi=110)
    return f"data:image/{kind};base64,{base64.b64encode(saved.getvalue()).decode()}"
