"""Failures that a user of the training package can act on."""

from napari_hcrf.errors import HcrfError


class DataError(HcrfError):
    """A data set cannot be used as it is."""


class RecipeError(HcrfError):
    """A recipe is missing or invalid, or does not match the checkpoint that is there."""
