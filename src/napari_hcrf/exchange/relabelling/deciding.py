"""Turn a reader's choice into a new mask and label, and store them."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.datasets.entry import LABELS
from napari_hcrf.exchange.importing.mask_image import MASK_SUFFIXES
from napari_hcrf.exchange.relabelling.ledger import Choice, Decision
from napari_hcrf.exchange.relabelling.mask_images import MaskImages
from napari_hcrf.exchange.relabelling.naming import new_names
from napari_hcrf.exchange.relabelling.old_mask import OldMask
from napari_hcrf.exchange.relabelling.outline_files import OutlineFiles
from napari_hcrf.exchange.relabelling.output import Output
from napari_hcrf.exchange.relabelling.source import Source
from napari_hcrf.files import replacing
from napari_hcrf.geometry import Box, Pair, Step, on_grid
from napari_hcrf.review.draft import ReadMarks, Start
from napari_hcrf.review.known import Known
from napari_hcrf.review.planes import Plane
from napari_hcrf.review.predictions import Predictions
from napari_hcrf.store import records
from napari_hcrf.store.corrections import Corrections
from napari_hcrf.store.database import now
from napari_hcrf.store.run import Run
from napari_hcrf.store.stamps import Mark

STARTS: dict[Choice, Start] = {"keep": "old", "undecided": "old", "model": "model", "both": "both"}
"""What each choice takes. An edit may start from any."""

_HOW: dict[tuple[Start, bool], str] = {
    ("old", False): "the old mask, kept by the reader",
    ("model", False): "the model's outline, accepted by the reader",
    ("both", False): "the old mask and the model's outline, accepted by the reader",
    ("old", True): "the old mask, edited by the reader",
    ("model", True): "the model's outline, edited by the reader",
    ("both", True): "the old mask and the model's outline, edited by the reader",
}
_TILE_PX = 2048
_MOST_MISREAD = 0.002
"""The share of a mask that may read back otherwise, as a JPEG's edges do."""


def model_refusal(old: OldMask, run: Run | None) -> str:
    """Why the model's outline cannot be used for this image; empty if it can."""
    summary, spacing_um = run.summary() if run else None, old.slide.spacing_um
    if spacing_um is None:
        return "This image has no pixel size. Give one under the list of images."
    if run is None or summary is None or run.lost_tiles:
        return "The model has not finished this image."
    if not np.allclose(run.provenance.spacing_um, spacing_um):
        return "The model has not finished this image at the data set's pixel size."
    return (
        "" if summary.is_assessable else "The model cannot assess this image, so it has no outline to take."
    )


def undecide(output: Output, name: str, reader: str) -> Decision:
    """Put the image back as the source has it."""
    decision = _unchanged(output.source, name, "undecided", reader, "the decision was taken back")
    output.add(decision)
    return decision


def decide(
    output: Output,
    old: OldMask,
    choice: Choice,
    own: Corrections,
    run: Run | None = None,
    threshold: float = 0.5,
    start: Start = "old",
) -> Decision:
    """Store a choice. Only "edit" takes the reader's `own` marks, which it lays over `start`."""
    name = output.source.name_of(old.entry.image)
    start, is_edited = STARTS.get(choice, start), choice == "edit" and bool(own.boxes())
    decision = _unchanged(output.source, name, choice, own.reader, _HOW[start, is_edited])
    if start != "old" or is_edited:
        if refusal := old.fault or (start != "old" and model_refusal(old, run)):
            raise ExchangeError(refusal)
        used = run if start != "old" else None
        changes = _changes(output, old, start, own if is_edited else None, used, threshold)
        decision = decision.model_copy(update=changes)
    output.add(decision)
    return decision


def _unchanged(source: Source, name: str, choice: Choice, reader: str, how: str) -> Decision:
    label, mask = source.entries[name].label, source.name_of(source.entries[name].mask)
    same = {"old_label": label, "label": label, "new_image": name, "old_mask": mask, "mask": mask}
    return Decision.model_validate(
        dict(image=name, choice=choice, reader=reader, time=now(), how=how, **same)
    )


def _changes(
    output: Output, old: OldMask, start: Start, own: Corrections | None, run: Run | None, threshold: float
) -> dict[str, Any]:
    source, draft = output.source, old.draft(start)
    calls = Plane(Predictions(run), threshold).read if run else None

    def new(box: Box, step: Step) -> np.ndarray:
        return draft.marks(box, step, calls, own.marks if own else None)

    format, name = _format(source, old), source.name_of(old.entry.image)
    step = format.step_for(old.slide.shape)
    pairs = _pairs(old.marks, new, old, step)
    holds = {after for _, after in pairs}
    label = _label(source, old, start, holds)
    summary = run.summary() if run and own is None else None
    if summary and summary.verdict != "normal" and label != old.entry.label and Mark.TUMOUR not in holds:
        raise ExchangeError("The model outlines nothing here, but does not call the image normal.")
    is_changed = any(before != format.held(np.array(after)) for before, after in pairs)
    is_written = is_changed and (Mark.TUMOUR in holds or (label != "abnormal" and old.entry.mask is not None))
    suffix = format.suffix_for(old) if is_written else None
    changes: dict[str, Any] = dict(
        zip(("new_image", "mask"), new_names(output, name, label, suffix), strict=True)
    )
    if suffix is not None:
        changes["stored"] = f"{len(output.ledger.decisions) + 1}{suffix}"
        like = old if old.entry.mask else source.example or old
        if like is not old and source.index and like.entry.classes:
            changes["classes"] = source.index.rows[like.entry.line]["mask_classes"]
        with records.writing(output.work), replacing(output.work / changes["stored"]) as scratch:
            format.write(scratch, old, new)
            _check(scratch, old, like, lambda box, step: format.held(new(box, step)), step)
    if old.slide.spacing_um:
        pixel_mm2 = math.prod(step) * math.prod(old.slide.spacing_um) / 1e6
        for column, side in (("removed_mm2", 0), ("added_mm2", 1)):
            moved = (count for pair, count in pairs.items() if pair[side] == Mark.TUMOUR != pair[1 - side])
            changes[column] = sum(moved) * pixel_mm2
    if run is not None:
        made = run.provenance
        changes |= {"model": made.model, "model_hash": made.model_hash, "threshold": threshold}
    return changes | {"label": label}


def _label(source: Source, old: OldMask, start: Start, holds: set[int]) -> str:
    """The label follows the mask. But a mask that never showed the tumour cannot be emptied of it."""
    label = old.entry.label
    if Mark.TUMOUR in holds or (label == "abnormal" and not old.has_tumour and start != "model"):
        return "abnormal"
    doubts = [LABELS[known] for known in (Known.DYSPLASIA, Known.UNSURE) if known in holds]
    if label in ("abnormal", "normal") and doubts:
        return doubts[0]
    return source.label_without_tumour if label == "abnormal" else label


def _format(source: Source, old: OldMask) -> MaskImages | OutlineFiles:
    like = old if old.entry.mask else source.example
    if not (_is_image(like) if like else source.index):
        return OutlineFiles(like)
    images = MaskImages(like)
    if Mark.TUMOUR not in images.values:
        images.borrow_tumour(MaskImages(source.example) if _is_image(source.example) else None)
    return images


def _is_image(old: OldMask | None) -> bool:
    return bool(old and old.entry.mask and old.entry.mask.suffix.lower() in MASK_SUFFIXES)


def _pairs(first: ReadMarks, second: ReadMarks, old: OldMask, step: Pair) -> Counter[tuple[int, int]]:
    """How many pixels have each pair of marks."""
    counts = np.zeros(len(Mark) ** 2, np.int64)
    for box in on_grid(Box.of(old.slide.shape), step).tiles(_TILE_PX):
        both = first(box, step) * np.uint8(len(Mark)) + second(box, step)
        counts += np.bincount(both.ravel(), minlength=len(counts))
    return Counter({divmod(pair, len(Mark)): count for pair, count in enumerate(counts.tolist()) if count})


def _check(path: Path, old: OldMask, like: OldMask, meant: ReadMarks, step: Pair) -> None:
    """Read the new mask as training will, and refuse one that would not mean what was chosen."""
    back = OldMask(replace(old.entry, mask=path, classes=like.entry.classes), old.slide)
    if back.fault:
        raise ExchangeError(
            f"The new mask would be refused by training. {back.fault.replace(path.name, 'It')}"
        )
    pairs = _pairs(meant, back.marks, old, step)
    wrong = sum(count for pair, count in pairs.items() if pair.count(Mark.TUMOUR) == 1)
    if wrong > _MOST_MISREAD * pairs.total() or back.has_tumour != any(a == Mark.TUMOUR for a, _ in pairs):
        raise ExchangeError("The format of this data set's masks cannot hold the new one.")
