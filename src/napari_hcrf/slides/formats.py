"""Tell a file's format from its first bytes, since names are often wrong."""

import os
from contextlib import suppress
from pathlib import Path

# Files with these suffixes are slides whatever they show.
SCANNER_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide")
SUFFIXES = (
    *SCANNER_SUFFIXES,
    *(".dcm", ".czi", ".tif", ".tiff", ".btf", ".tf2", ".tf8", ".zarr", ".png", ".jpg", ".jpeg", ".bmp"),
)
# Indexes of other files, or a database. An .mrxs file is itself a JPEG thumbnail.
NAMED_BY_SUFFIX = (".mrxs", ".vms", ".vmu", ".svslide")
SIGNATURES = {
    "tiff": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "png": (b"\x89PNG",),
    "jpeg": (b"\xff\xd8\xff",),
    "bmp": (b"BM",),
    "czi": (b"ZISRAWFILE",),
}
ZARR_METADATA = ("zarr.json", ".zattrs", ".zgroup", ".zarray")


def kind_of(path: Path) -> str | None:
    """A key of SIGNATURES, "dicom", "scanner", "zarr", or "folder" for any other folder."""
    if path.is_dir():
        return "zarr" if any((path / name).is_file() for name in ZARR_METADATA) else "folder"
    if not path.is_file():
        return None
    if path.suffix.lower() in NAMED_BY_SUFFIX:
        return "scanner"
    try:
        with path.open("rb") as file:
            head = file.read(132)
    except OSError:
        return None
    if head[128:] == b"DICM":
        return "dicom"
    return next((kind for kind, starts in SIGNATURES.items() if head.startswith(starts)), None)


def parts_of(slide: Path) -> list[Path]:
    """What lies beside a slide and holds its pixels: MIRAX's folder, or the files that a VMS index names."""
    if slide.suffix.lower() == ".mrxs":
        return [slide.with_suffix("")]
    if slide.suffix.lower() in (".vms", ".vmu"):
        with suppress(OSError):
            values = {line.partition(b"=")[2].strip() for line in slide.read_bytes().splitlines()}
            return [path for path in listing(slide.parent) if os.fsencode(path.name) in values]
    return []


def listing(folder: Path) -> list[Path]:
    """A folder's entries without hidden ones, such as the `._` twins that macOS leaves on shared drives."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
