import pytest

from napari_hcrf.hcrf.parameters import Limits
from napari_hcrf.hcrf.summary import FLAW_WORDS, REASON_WORDS
from napari_hcrf.hcrf.verdict import Findings, decide


@pytest.mark.parametrize(
    ("found", "verdict", "reason"),
    [
        (Findings(0.05), "normal", "nothing-found"),
        (Findings(0.8), "abnormal", "carcinoma-found"),
        (Findings(0.2), "review", "uncertain-score"),
        (Findings(0.05, score_with_flawed=0.3), "review", "suspicious-region"),
        (Findings(0.05, confident_area_mm2=0.5), "review", "suspicious-region"),
        (Findings(0.05, too_coarse=True), "review", "too-coarse"),
        (Findings(0.5, too_coarse=True), "review", "uncertain-score"),
        (Findings(0.9, too_coarse=True), "abnormal", "carcinoma-found"),
        (Findings(0.05, unreadable=True), "not-assessable", "unreadable"),
        (Findings(0.9, unreadable=True), "abnormal", "carcinoma-found"),
        (Findings(0.05, score_with_flawed=0.99), "review", "suspicious-region"),
        *((Findings(0.05, flaw=flaw, unjudged_share=0.1), "review", f"partly-{flaw}") for flaw in FLAW_WORDS),
        *((Findings(0.05, flaw=flaw, unjudged_share=0.7), "not-assessable", flaw) for flaw in FLAW_WORDS),
        (Findings(0.9, flaw="inked", unjudged_share=0.7), "abnormal", "carcinoma-found"),
        (Findings(None, flaw="blurred", unjudged_share=1.0), "not-assessable", "blurred"),
        (Findings(0.9, unfit="not-h-and-e"), "not-assessable", "not-h-and-e"),
        (Findings(0.05, tissue_area_mm2=0.07), "review", "too-little-tissue"),
        (Findings(0.9, tissue_area_mm2=0.07), "abnormal", "carcinoma-found"),
        (Findings(0.05, further_pictures=True), "review", "further-pictures"),
        (Findings(0.9, further_pictures=True), "abnormal", "carcinoma-found"),
        (Findings(0.05, wrong_pixel_size=True), "review", "wrong-pixel-size"),
        (Findings(0.5, wrong_pixel_size=True), "review", "wrong-pixel-size"),
        (Findings(0.9, wrong_pixel_size=True), "abnormal", "carcinoma-found"),
        (Findings(None), "not-assessable", "no-tissue"),
    ],
)
def test_verdicts(found, verdict, reason):
    assert decide(found, Limits(normal_below=0.2, abnormal_from=0.8)) == (verdict, reason)
    assert reason in REASON_WORDS


def test_a_model_that_cannot_clear_never_says_normal():
    assert decide(Findings(0.0), Limits(can_clear=False)) == ("review", "cannot-clear")
    assert decide(Findings(0.0, too_coarse=True), Limits(can_clear=False)) == ("review", "cannot-clear")
