"""The fitted and chosen numbers of the method. They are part of a model's description."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]
Slope = Annotated[float, Field(ge=0)]
"""Never negative, so that more evidence cannot lower a score."""
Radius = Annotated[int, Field(ge=0, le=32)]


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Smoothing(Strict):
    """Radii are in grid pixels."""

    mrf_coupling: Share = 0.1
    mrf_iterations: Radius = 2
    closing_px: Radius = 1
    hole_px: Radius = 0
    opening_px: Radius = 1

    @property
    def reach_px(self) -> int:
        """How far a pixel's value can travel."""
        return self.mrf_iterations + 2 * self.closing_px + 3 * self.hole_px + 2 * self.opening_px


class Calibration(Strict):
    """A detector's log odds of cancer in a field, as a line through `cpel.evidence`."""

    focus: Slope = 0.0
    cpel: Slope = 1.0
    attention: Slope = 0.0
    intercept: float = 0.0

    @property
    def slopes(self) -> tuple[float, float, float]:
        return self.focus, self.cpel, self.attention


class Limits(Strict):
    """Where verdicts change."""

    normal_below: Share = 0.2
    abnormal_from: Share = 0.8
    confident_from: Share = 0.9
    """Attention at least this probable is confident."""
    confident_area_mm2: Annotated[float, Field(gt=0)] = 0.01
    """A field with this much confident attention is never cleared."""
    least_area_mm2: Annotated[float, Field(ge=0)] = 0.1
    """Less tissue than this shows too little architecture to be cleared."""
    can_clear: bool = True
    """False for a model that is known to miss cancers: it says `review` where it would say `normal`."""
