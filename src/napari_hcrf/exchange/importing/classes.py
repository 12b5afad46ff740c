"""Which mark each class of a file becomes: by its known name, or by the user's choice."""

import re
from collections.abc import Collection, Mapping

from napari_hcrf.errors import ExchangeError, SettingsError
from napari_hcrf.exchange.importing.names import meaning, name_key
from napari_hcrf.review.known import Known
from napari_hcrf.store.stamps import Mark

Marks = Mapping[str, Mark | None]
"""By class. NONE leaves it out, and None is a question that nobody has answered."""

CHOICES = {
    "tumour": Mark.TUMOUR,
    "benign": Mark.BENIGN,
    "dysplasia": Mark.DYSPLASIA,
    "unsure": Mark.UNSURE,
    "skip": Mark.NONE,
}
"""The answers, as options and keywords spell them."""

_NOT_A_READERS = {Known.MODEL_TUMOUR: Mark.TUMOUR, Known.NOT_ANALYSED: Mark.NONE}


class UnknownClassError(ExchangeError):
    """Nobody has said what some of a file's classes mean. They are in `classes`."""

    classes: tuple[str, ...] = ()


def known_mark(label: str) -> Mark | None:
    known = meaning(label)
    if known is None:
        return None
    return _NOT_A_READERS[known] if known in _NOT_A_READERS else Mark(known)


def unanswered(marks: Marks) -> list[str]:
    return [label for label, mark in marks.items() if mark is None]


def chosen_marks(defaults: Marks, named: Mapping[Mark, Collection[str]]) -> dict[str, Mark | None]:
    """Naming a class to take sets the defaults aside: only what is named is taken. Skipping keeps them."""
    chosen: dict[str, Mark] = {}
    for mark, names in named.items():
        for name in [names] if isinstance(names, str) else names:
            if not (labels := classes_named(name, defaults)):
                raise SettingsError(f"The file has no class {name!r}. It has {listed(defaults) or 'none'}.")
            for label in labels:
                if chosen.setdefault(label, mark) != mark:
                    both = [word for word, each in CHOICES.items() if each in (mark, chosen[label])]
                    raise SettingsError(f"{label!r} cannot be both {' and '.join(both)}.")
    rest = dict.fromkeys(defaults, Mark.NONE) if any(chosen.values()) else defaults
    return {**rest, **chosen}


def classes_named(name: str, labels: Collection[str]) -> list[str]:
    """The class of that name in any case or spacing, or else the numbers in a range such as 1-20."""
    if name in labels:
        return [name]
    alike = [label for label in labels if name_key(label) == name_key(name)]
    if not alike and (ends := re.fullmatch(r"(\d{1,9})-(\d{1,9})", name_key(name))):
        numbers = (label for label in labels if re.fullmatch(r"\d{1,9}", label))
        return [label for label in numbers if int(ends[1]) <= int(label) <= int(ends[2])]
    return alike


def listed(labels: Collection[str], most: int = 20) -> str:
    """Quoted, so that a label cannot pass for a part of the sentence or steer a terminal."""
    more = [f"and {len(labels) - most} more"] if len(labels) > most else []
    return ", ".join([*(repr(label[:200]) for label in list(labels)[:most]), *more])
