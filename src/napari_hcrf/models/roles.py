"""The outputs that a network can give."""

from typing import Literal

Role = Literal["pixel", "patch", "classifier", "signet pixel", "signet patch", "signet classifier"]
Head = tuple[Role, Role, Role]
"""The pixel, patch and classifier roles that look for one kind of cancer."""
CARCINOMA: Head = "pixel", "patch", "classifier"
SIGNET: Head = "signet pixel", "signet patch", "signet classifier"
