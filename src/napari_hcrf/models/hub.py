"""Download published weights. This is the only module that reaches the network for a model.

A request names the file and nothing else: it carries no token and no telemetry.
"""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from napari_hcrf.errors import ModelError

_PRIVATE = ("HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_XET")
"""Xet is a second client with telemetry of its own, which stays on if the process has used it before."""
_downloading = threading.Lock()


class Download(NamedTuple):
    """A file on huggingface.co, pinned by its commit and by its content."""

    repository: str
    revision: str
    sha256: str
    file: str = "model.safetensors"


def fetch(download: Download) -> Path:
    """The file in the hub's cache, with its content checked. It is downloaded if it is missing or damaged."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, revision, sha256, file = download
    # A cache that was filled from `main` can hold the same content under another commit.
    cached = [try_to_load_from_cache(repository, file, revision=each) for each in (revision, "main")]
    for path in cached:
        if isinstance(path, str) and file_sha256(Path(path)) == sha256:
            return Path(path)
    try:
        if isinstance(cached[0], str):  # Even a forced download would leave this link to the wrong file.
            Path(cached[0]).unlink(missing_ok=True)
        with _privately():
            path = hf_hub_download(
                repository,
                file,
                revision=revision,
                token=False,
                headers={"user-agent": "napari-hcrf"},
                force_download=any(isinstance(each, str) for each in cached),
            )
    except Exception as error:  # the hub's errors share no base with those of its HTTP client
        raise ModelError(
            f"This model needs {repository} from huggingface.co, which could not be downloaded. "
            "Connect to the internet once, or use the gastric model, which works offline."
        ) from error
    if file_sha256(Path(path)) != sha256:
        raise ModelError(
            f"The download of {repository} is not the file that this model was made with, so it is not used. "
            "Try again, without a proxy or a mirror if you use one."
        )
    return Path(path)


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _privately() -> Iterator[None]:
    """Turn the hub's telemetry off, then put the user's own settings back.

    The hub reads the variables of these names only when it is imported, which may have been long before.
    """
    from huggingface_hub import constants

    with _downloading:
        before = {name: getattr(constants, name, False) for name in _PRIVATE}
        vars(constants).update(dict.fromkeys(_PRIVATE, True))
        try:
            yield
        finally:
            vars(constants).update(before)
