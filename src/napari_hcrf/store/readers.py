"""Readers' names. All that a person stores belongs to one reader."""

import getpass
import unicodedata

from napari_hcrf.errors import SettingsError

_LONGEST = 100


def reader_name(given: str | None = None) -> str:
    """The name as it is stored and shown; the login if none is given."""
    name = " ".join(unicodedata.normalize("NFC", _login() if given is None else given).split())
    if not 0 < len(name) <= _LONGEST or any(unicodedata.category(each) in ("Cc", "Cs") for each in name):
        raise SettingsError(f"A reader's name must be 1 to {_LONGEST} printable characters.")
    return name


def reader_key(name: str) -> str:
    """What two spellings of one reader's name have in common."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # An account with no name must still be able to save.
        return "unknown"
