"""Read a slide's case from its file name."""

import re
import unicodedata
from pathlib import Path
from typing import Literal

Cut = Literal["accession", "1 part", "2 parts", "3 parts", "folder", "none"]

CUT_WORDS: dict[Cut, str] = {
    "accession": "By accession number",
    "1 part": "By the name's first part",
    "2 parts": "By the name's first two parts",
    "3 parts": "By the name's first three parts",
    "folder": "By folder",
    "none": "Each slide alone",
}

_GAP = r"[-_ .]"
_PART = re.compile(r"[^\W_]+")
# What cameras, scanners and scripts put before a counter or a date, and stains.
_NOT_A_LAB = r"(?!(?:img|im|dsc|pxl|pic|vid|wp|dji|roi|fov|fig|wsi|he|pas|ihc|x|y|z)(?![a-z]))"
_LAB = rf"{_NOT_A_LAB}[a-z]{{1,3}}"
_YEAR = r"(?:19|20)\d\d"
_BLOCK = rf"(?={_GAP}?[a-z]\d{{0,2}}(?![a-z\d]))"
_MONTH, _DAY = r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_NOT_A_DAY = rf"(?!(?:{_MONTH}{_DAY}|{_DAY}{_MONTH})(?!\d))"
_ACCESSION = re.compile(
    "|".join(
        f"(?:{form})(?!\\d)"
        for form in (
            rf"{_LAB}{_GAP}?(?:{_YEAR}|\d\d){_GAP}\d{{3,8}}",  # S26-1234, SP-2026-001234
            rf"{_LAB}{_GAP}?\d{{3,6}}{_GAP}(?:{_YEAR}|\d\d){_BLOCK}",  # H1234-26, before a block
            rf"(?:{_YEAR}|\d\d){_GAP}?{_LAB}{_GAP}?\d{{4,8}}",  # 26S01234
            rf"{_YEAR}{_GAP}{_NOT_A_DAY}\d{{4,8}}",  # 2026_001234
            rf"(?:{_YEAR}|\d\d){_GAP}\d{{4,8}}{_BLOCK}",  # 26-1234, before a block
            rf"{_LAB}{_GAP}?(?!{_YEAR}{_MONTH}{_DAY})\d{{5,10}}{_BLOCK}",  # S2601234, before a block
        )
    ),
    re.IGNORECASE,
)
_SUFFIX = re.compile(r"(?:\.ome)?\.[a-z][a-z\d]{1,7}$", re.IGNORECASE)


def stem_of(name: str) -> str:
    """A file name without its suffix. A number after a dot, as in `S26.1234`, is not a suffix."""
    return _SUFFIX.sub("", name)


def case_in_name(slide: Path, cut: Cut = "accession") -> str | None:
    """The case that a slide's path names when cut this way, or None if it names none.

    An accession number must start the name. Forms that could be a date or a counter are not taken, because
    joining two patients' slides is worse than leaving one patient's apart.
    """
    stem = unicodedata.normalize("NFC", stem_of(slide.name)).strip()
    if cut == "accession":
        found = _ACCESSION.match(stem)
        return found[0] if found else None
    if cut == "folder":
        return slide.parent.name or None
    if cut == "none":
        return None
    parts = list(_PART.finditer(stem))[: int(cut[0])]
    return stem[parts[0].start() : parts[-1].end()] if parts else None


def parts_of_name(name: str) -> tuple[str, ...]:
    """What `S26-1234` and `s26_1234` have in common."""
    return tuple(_PART.findall(name.casefold()))


def folded(name: str) -> str:
    """A name without its differences of capitals, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def natural_key(name: str) -> tuple[str, ...]:
    """A sort key that puts A2 before A10."""
    return tuple(part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold()))
