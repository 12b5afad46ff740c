"""Every decision on a data set: the record that its copy is made to match, and the table of changes."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from napari_hcrf.exchange.table import as_cell
from napari_hcrf.files import replacing
from napari_hcrf.review.draft import Start
from napari_hcrf.store.records import Record

Choice = Literal["keep", "model", "both", "edit", "undecided"]


class Decision(BaseModel):
    """Paths are from the data set's folder. The last decision on an image is the one in force."""

    model_config = ConfigDict(frozen=True)

    image: str
    """Its name in the source."""
    choice: Choice
    reader: str
    time: str
    how: str
    old_label: str
    label: str
    new_image: str
    old_mask: str = ""
    mask: str = ""
    stored: str = ""
    """The file beside the ledger that holds the mask, unless it is the source's."""
    classes: str = ""
    """The mask_classes of the row whose format a first mask took."""
    added_mm2: float | None = None
    removed_mm2: float | None = None
    model: str = ""
    model_hash: str = ""
    threshold: float | None = None


class Ledger(Record):
    source: str
    decisions: tuple[Decision, ...] = ()
    carried_out: int = 0
    """How many of them the files are known to match."""
    starts: dict[str, Start] = Field(default_factory=dict)
    """What the edit of an image starts from, where that is not its old mask."""


_COLUMNS = (
    *("image", "in_force", "choice", "how", "mask_changed", "label_changed", "old_label", "label", "reader"),
    *(
        "time",
        "added_mm2",
        "removed_mm2",
        "new_image",
        "old_mask",
        "mask",
        "model",
        "model_hash",
        "threshold",
    ),
)


def in_force(decisions: Iterable[Decision]) -> dict[str, Decision]:
    latest = {decision.image: decision for decision in decisions}
    return {image: decision for image, decision in latest.items() if decision.choice != "undecided"}


def write_table(path: Path, decisions: tuple[Decision, ...]) -> None:
    standing = in_force(decisions)
    # Excel takes a file for UTF-8 only if it starts with a byte order mark.
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(_COLUMNS)
        for each in decisions:
            answers = {
                "in_force": standing.get(each.image) is each,
                "mask_changed": bool(each.stored),
                "label_changed": each.label != each.old_label,
            }
            row = vars(each) | {name: "yes" if answer else "no" for name, answer in answers.items()}
            writer.writerow(as_cell(row[column]) for column in _COLUMNS)
