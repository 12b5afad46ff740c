"""Blind reading: what is kept from a reader until they have given their own verdict on a slide."""

from typing import Literal

Blind = Literal["off", "readers", "all"]

BLIND_WORDS: dict[Blind, str] = {
    "off": "Not blind",
    "readers": "Blind to other readers",
    "all": "Blind to other readers and the model",
}


def withholds_readers(blind: Blind, own_verdict: str | None) -> bool:
    return blind != "off" and own_verdict is None


def withholds_model(blind: Blind, own_verdict: str | None) -> bool:
    return blind == "all" and own_verdict is None
