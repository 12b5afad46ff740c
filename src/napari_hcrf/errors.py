"""Failures that a user can act on. Each message is a sentence that can be shown as it is."""


class HcrfError(Exception):
    """Base of every error that this package raises on purpose."""


class SettingsError(HcrfError, ValueError):
    """An option has a value that cannot be used."""


class SlideError(HcrfError):
    """An image cannot be opened, or has changed since it was opened."""


class UnreadableRegionError(SlideError):
    """Part of an open image cannot be decoded."""


class UnknownScaleError(SlideError):
    """The image states no believable pixel size, and none was given."""


class ModelError(HcrfError):
    """A model is missing, damaged or from a newer release."""


class DeviceError(HcrfError):
    """The device that was asked for is absent or computes wrong values."""


class ResultError(HcrfError):
    """A stored result cannot be read or written."""


class ExchangeError(HcrfError):
    """An export cannot be written, or an annotation file cannot be used."""
