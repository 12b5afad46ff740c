"""The JSON documents of a result, and the one way to read and write them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from napari_hcrf.errors import ResultError
from napari_hcrf.files import patiently, write_text
from napari_hcrf.geometry import Pair, Shape
from napari_hcrf.hcrf.summary import Summary
from napari_hcrf.slides.slide import ScaleSource
from napari_hcrf.store.region import Region


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    NEWEST: ClassVar[int] = 1
    format_version: int = NEWEST


class SlideRecord(Record):
    """result.json: which slide this is, and which run is shown."""

    NEWEST: ClassVar[int] = 2
    format_version: int = NEWEST
    name: str
    path: str | None
    """Where the slide was last opened; None for an array."""
    fingerprint: str
    shape: Shape
    origin: Shape = (0, 0)
    """The corner of the scanned area, in the file's uncropped pixels."""
    orientation: int | None = None
    """The EXIF orientation that was applied to the stored pixels. Not recorded in version 1."""
    scenes: tuple[tuple[int, int, int, int], ...] = ()
    spacing_um: Pair | None
    scale_source: ScaleSource | None
    current_run: str | None = None
    """The run that was finished or chosen last. In version 1, the one that was started last."""
    imported: tuple[str, ...] = ()
    """The annotation files that were imported, which no export may replace."""


class Provenance(BaseModel):
    """How a run was made."""

    model_config = ConfigDict(frozen=True)

    software: str
    started: datetime
    slide_fingerprint: str
    spacing_um: Pair
    scale_source: ScaleSource | None
    model: str
    model_hash: str
    device: str
    precision: str
    colour: str = "as stored, no ICC profile applied"


class Layout(BaseModel):
    """The grid that predictions are stored on. Its corner is the slide's."""

    model_config = ConfigDict(frozen=True)

    mpp: float
    step: Pair
    """Level-0 pixels per grid pixel, down and across."""
    shape: Shape
    tile_px: int
    cell_px: int
    """Side of a CPEL patch."""
    field_cells: int
    scales: tuple[str, ...]
    detectors: tuple[str, ...] = Field(default_factory=lambda fields: fields.get("scales", ()))
    """In version 1, each scale was one."""
    threshold: float
    """The model's own attention threshold."""


class Request(BaseModel):
    """One question put to a run: the whole image or a region. It has no summary until it is finished."""

    model_config = ConfigDict(frozen=True)

    region: Region | None
    summary: Summary | None = None


class RunRecord(Record):
    """run.json."""

    NEWEST: ClassVar[int] = 3
    format_version: int = NEWEST
    provenance: Provenance
    layout: Layout
    requests: tuple[Request, ...] = ()
    """Oldest first."""
    tiles: tuple[Shape, ...] | None = None
    """The corners of the tiles that finished requests rest on. Not recorded before version 3."""


AnyRecord = TypeVar("AnyRecord", bound=Record)


def load(kind: type[AnyRecord], path: Path) -> AnyRecord:
    try:
        fields = json.loads(patiently(path.read_bytes))
        if Record.model_validate(fields).format_version > kind.NEWEST:
            raise ResultError(f"{path.parent} was written by a newer napari-hcrf. Upgrade to open it.")
        return kind.model_validate(fields)
    except OSError as error:
        raise ResultError(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise ResultError(f"{path} is damaged.") from error


def save(record: Record, path: Path) -> None:
    with writing(path.parent):
        # pydantic's own JSON cannot hold a path whose bytes are not UTF-8.
        write_text(path, json.dumps(record.model_dump(mode="json"), separators=(",", ":")))


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Turn a full disk or a read-only folder into a sentence."""
    try:
        yield
    except OSError as error:
        raise ResultError(f"Cannot write to {folder}: {error.strerror or error}.") from error
