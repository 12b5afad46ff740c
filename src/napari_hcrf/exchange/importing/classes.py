"""Which of a file's classes mean tumour, and which benign."""

import re
from collections.abc import Collection, Mapping

from napari_hcrf.errors import SettingsError
from napari_hcrf.store.stamps import Mark

_TUMOUR = r"tumou?rs?|\w*carcinoma\w*|cancer(s|ous)?|malignan\w+|metasta\w+|abnormal|signet"
_BENIGN = r"benign|normal|healthy|negative|exclusions?"
_NEGATED = rf"(no|non|not|negative for|free of) ?({_TUMOUR})|({_TUMOUR}) free"
_NEITHER = (
    r"stroma|bed|margins?|adjacent|peri|para|pre|suspicious|suspected|possible|uncertain|no|non|not|"
    r"necrosis|immune|lymph\w*|inflamm\w+|fat|muscle|mucosa|vessels?|\w*plasia|adenoma|gastritis|"
    r"arte?i?facts?|ignore|other|tissue ?$|analysed"
)


def guess(label: str) -> Mark | None:
    """What a label plainly says: NONE for something else or a doubt, and None when it says nothing."""
    # In QuPath's "Tumor: Negative", the second part is a stain's intensity.
    words = " ".join(re.findall(r"[^\W\d_]+", re.sub(r": ?Negative$", "", label[:200]).casefold()))

    def says(pattern: str) -> bool:
        return re.search(rf"\b({pattern})\b", words) is not None

    if "?" in label:
        return Mark.NONE
    if says(_NEGATED):
        return Mark.BENIGN
    if says(_BENIGN):
        return Mark.NONE if says(_TUMOUR) or says("no|non|not") else Mark.BENIGN
    if says(_TUMOUR):
        return Mark.NONE if says(_NEITHER.replace("tissue ?$|", "")) else Mark.TUMOUR
    return Mark.NONE if says(_NEITHER + "|tissue") else None


def default_marks(labels: Collection[str], any_class: bool) -> dict[str, Mark]:
    """In a file that has no classes and whose names say nothing, whatever was outlined is tumour."""
    guesses = {label: guess(label) for label in labels}
    if not any_class and all(mark is None for mark in guesses.values()):
        return dict.fromkeys(labels, Mark.TUMOUR)
    return {label: mark or Mark.NONE for label, mark in guesses.items()}


def chosen_marks(
    defaults: Mapping[str, Mark], tumour: Collection[str], benign: Collection[str]
) -> dict[str, Mark]:
    """Naming any class sets the defaults aside: only what is named is taken."""
    if not tumour and not benign:
        return dict(defaults)
    marks = dict.fromkeys(defaults, Mark.NONE)
    for mark, names in ((Mark.TUMOUR, tumour), (Mark.BENIGN, benign)):
        for name in names:
            alike = [label for label in defaults if label.casefold() == name.strip().casefold()]
            if not alike:
                raise SettingsError(f"The file has no class {name!r}. It has {listed(defaults)}.")
            for label in [name] if name in defaults else alike:
                if marks[label] not in (Mark.NONE, mark):
                    raise SettingsError(f"{label!r} cannot be both tumour and benign.")
                marks[label] = mark
    return marks


def listed(labels: Collection[str], most: int = 20) -> str:
    """Quoted, so that a label cannot pass for a part of the sentence or steer a terminal."""
    more = [f"and {len(labels) - most} more"] if len(labels) > most else []
    return ", ".join([*(repr(label[:60]) for label in list(labels)[:most]), *more])
