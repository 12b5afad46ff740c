"""Asks for a pixel size, as µm/px or as magnification. It starts empty, as a default would be a guess."""

from dataclasses import replace

from magicgui.widgets import ComboBox, Container, LineEdit

from napari_hcrf.errors import SettingsError
from napari_hcrf.settings import MPP_AT_20X, Settings

MPP, MAGNIFICATION = "µm/px", "× objective"


class PixelSize(Container):
    def __init__(self) -> None:
        self.number = LineEdit(name="number", tooltip=f"20× is taken as {MPP_AT_20X} µm/px.")
        self.unit = ComboBox(name="unit", choices=(MPP, MAGNIFICATION))
        super().__init__(
            widgets=[self.number, self.unit], layout="horizontal", labels=False, name="pixel_size"
        )
        self.margins = 0, 0, 0, 0
        self.number.native.setPlaceholderText("Pixel size")

    def offer(self, settings: Settings) -> None:
        given = settings.magnification or settings.mpp
        self.number.value = "" if given is None else f"{given:.10g}"
        self.unit.value = MAGNIFICATION if settings.magnification else MPP

    def applied_to(self, settings: Settings) -> Settings:
        """The settings with what was typed, which overrides the file's size, or with none if nothing was."""
        typed = self.number.value.strip()
        settings = replace(settings, mpp=None, magnification=None, force_mpp=True)
        if not typed:
            return settings
        is_power = self.unit.value == MAGNIFICATION or typed[-1] in "xX×"
        try:
            number = float(typed.rstrip("xX×").replace(",", "."))
        except ValueError:
            raise SettingsError(
                f"“{typed}” is not a pixel size. Type a number such as 0.25, or 40x."
            ) from None
        return replace(settings, magnification=number) if is_power else replace(settings, mpp=number)
