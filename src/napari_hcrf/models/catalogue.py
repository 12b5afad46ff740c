"""Find a model's folder and read its description, without loading torch."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from napari_hcrf.errors import ModelError, SettingsError
from napari_hcrf.models.description import FORMAT_VERSION, Description
from napari_hcrf.models.hub import file_sha256
from napari_hcrf.settings import home

DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
CARD_FILE = "README.md"
SHIPPED = Path(__file__).parent / "shipped"

_MAX_DESCRIPTION_BYTES = 1 << 20


def model_names() -> list[str]:
    """The shipped models, then the user's own."""
    return list(_named())


def model_folder(model: str) -> Path:
    """The folder of a model that is given by name or by path."""
    folder = _named().get(model, Path(model))
    if not (folder / DESCRIPTION_FILE).is_file():
        choices = ", ".join(model_names())
        raise SettingsError(f"There is no model {model}. Give {choices}, or a folder that hcrf-train wrote.")
    return folder


def read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION_FILE
    try:
        if path.stat().st_size > _MAX_DESCRIPTION_BYTES:
            raise ModelError(f"{path} is too large to be a model's description.")
        fields = json.loads(path.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise ModelError(f"The model in {folder} needs a newer napari-hcrf.")
        return Description.model_validate(fields)
    except ValidationError as error:
        raise ModelError(f"{path} is not a valid model description: {first_fault(error)}.") from error
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise ModelError(f"{path} is damaged.") from error


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".lstrip(": ")


def model_hash(folder: Path) -> str:
    """One hash of the description, the trained weights, and the frozen weights that are downloaded."""
    own = [file_sha256(path) for path in _needed_files(folder)]
    downloaded = [download.sha256 for spec in read_description(folder).specs for download in spec.downloads]
    return hashlib.sha256(bytes.fromhex("".join(own + downloaded))).hexdigest()


def model_stamp(folder: Path) -> tuple[tuple[int, ...], ...]:
    """The files' sizes and times, which change whenever the hash does and are far quicker to take."""
    statuses = (path.stat() for path in _needed_files(folder))
    return tuple((each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in statuses)


def _needed_files(folder: Path) -> Iterator[Path]:
    for name in (DESCRIPTION_FILE, WEIGHTS_FILE):
        if not (folder / name).is_file():
            raise ModelError(f"The model in {folder} has no {name}.")
        yield folder / name


def _named() -> dict[str, Path]:
    named: dict[str, Path] = {}
    for root in (SHIPPED, home() / "models"):
        for path in sorted(root.glob(f"[!.]*/{DESCRIPTION_FILE}")):
            named.setdefault(path.parent.name, path.parent)
    return named
