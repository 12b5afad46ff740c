"""What was concluded about a slide or a region, and the words for it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Verdict = Literal["abnormal", "normal", "review", "not-assessable"]
FlawName = Literal["blurred", "faded", "compressed", "inked"]

RESEARCH_USE = "Research use only. Not for diagnosis."
NOT_LOOKED_FOR = "Dysplasia, lymphoma, and stromal and neuroendocrine tumours are not looked for."

VERDICT_WORDS: dict[Verdict, str] = {
    "abnormal": "Carcinoma detected",
    "normal": "No carcinoma detected",
    "review": "Needs review",
    "not-assessable": "Not assessable",
}

REASON_WORDS = {
    "carcinoma-found": "At least one field looks like carcinoma.",
    "nothing-found": "No field looks like carcinoma.",
    "uncertain-score": "The score lies between the limits for normal and abnormal.",
    "suspicious-region": "The score is low, but a region looks like carcinoma.",
    "cannot-clear": "Nothing was found, but this model is not reliable enough to clear a slide.",
    "too-coarse": "The image is too coarse to rule out carcinoma.",
    "wrong-pixel-size": "The size of the cells contradicts the pixel size, so carcinoma cannot be ruled out.",
    "further-pictures": "Nothing was found, but the file holds more than was analysed.",
    "too-little-tissue": "Nothing was found, but there is too little tissue to rule out carcinoma.",
    "partly-blurred": "Nothing was found, but some tissue is out of focus.",
    "partly-faded": "Nothing was found, but some tissue is too faded to judge.",
    "partly-compressed": "Nothing was found, but compression has spoilt some of the tissue.",
    "partly-inked": "Nothing was found, but ink or another colour covers some tissue.",
    "no-tissue": "No tissue was found.",
    "not-h-and-e": "This does not look like an H&E section.",
    "blurred": "The tissue is out of focus.",
    "faded": "The stain is too faded to judge.",
    "compressed": "Compression has spoilt the image.",
    "inked": "Ink or another colour covers the tissue.",
    "unreadable": "Parts of the image could not be read.",
}


FLAW_WORDS: dict[FlawName, str] = {
    "blurred": "out of focus",
    "faded": "faded",
    "compressed": "spoilt by compression",
    "inked": "under ink",
}


def attention_word(verdict: Verdict) -> str:
    """What to call the attention's area, which a slide can have without being called abnormal."""
    return "Tumour" if verdict == "abnormal" else "Suspicious"


class FieldScore(BaseModel):
    """One field: its box in level-0 pixels (top, left, bottom, right), and its calibrated score."""

    model_config = ConfigDict(frozen=True)

    box: tuple[int, int, int, int]
    score: float


class Unjudged(BaseModel):
    """The tissue that one flaw kept from being judged."""

    model_config = ConfigDict(frozen=True)

    flaw: FlawName
    area_mm2: float
    boxes: tuple[tuple[int, int, int, int], ...]
    """They cover it, in level-0 pixels (top, left, bottom, right)."""


class Summary(BaseModel):
    model_config = ConfigDict(frozen=True)

    verdict: Verdict
    reason: str
    """A key of REASON_WORDS."""
    score: float | None = None
    """0 to 1, higher is more likely cancer; None when not assessable."""
    cpel: Literal["abnormal", "normal"] | None = None
    """The plain CPEL call of the field that leans most to abnormal."""
    cpel_sums: tuple[float, float] | None = None
    """That field's sums of log probabilities: normal, then abnormal."""
    tumour_area_mm2: float | None = None
    """The model's attention at its own threshold, without corrections; None when not assessable."""
    tissue_area_mm2: float = 0.0
    unreadable_area_mm2: float = 0.0
    unjudged: tuple[Unjudged, ...] = ()
    """Largest first."""
    scales: tuple[str, ...] = ()
    """Names of the model's scales that ran."""
    scales_skipped: tuple[str, ...] = ()
    """Names of those that the image is too coarse for."""
    scope: Literal["image", "region"] = "image"
    fields: tuple[FieldScore, ...] = ()
    """Scored fields, worst first: the worst of those that start in each quarter of a field."""
    further_pictures: tuple[str, ...] = ()
    """Names of what else the file holds that may show tissue, and was not analysed."""
    apparent_mpp: float | None = None
    """The pixel size that the cells suggest, in µm; None unless it contradicts the one that was used."""

    @property
    def is_assessable(self) -> bool:
        return self.verdict != "not-assessable"

    @property
    def unjudged_area_mm2(self) -> float:
        return sum((part.area_mm2 for part in self.unjudged), 0.0)

    @property
    def further_pictures_note(self) -> str | None:
        """The sentence that names the pictures that were not analysed."""
        return f"Not analysed: {'; '.join(self.further_pictures)}." if self.further_pictures else None

    @property
    def pixel_size_note(self) -> str | None:
        if self.apparent_mpp is None:
            return None
        return f"Check the pixel size: the cells suggest about {self.apparent_mpp:.2g} µm/px."

    @property
    def notes(self) -> tuple[str, ...]:
        """The sentences to show beside the reason, whatever the verdict."""
        return tuple(note for note in (self.pixel_size_note, self.further_pictures_note) if note)

    def passed_over(self) -> dict[str, Any]:
        """The notes and their facts, as the JSON output gives them."""
        return {
            "further_pictures": list(self.further_pictures),
            "apparent_mpp": self.apparent_mpp,
            "notes": list(self.notes),
        }
