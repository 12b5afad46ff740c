"""What the rest of the plugin asks of a kind of network."""

from abc import abstractmethod
from typing import TYPE_CHECKING

from napari_hcrf.hcrf.parameters import Strict
from napari_hcrf.models.hub import Download
from napari_hcrf.models.roles import Role

if TYPE_CHECKING:
    from napari_hcrf.models.network import Network


class Spec(Strict):
    """One network's entry in model.json.

    Two optional fields mean the same in every kind that has them. With `square_px`, the network sees each
    square of that side alone. With `signet`, it has a second head, for signet ring cells.
    """

    kind: str

    @property
    @abstractmethod
    def roles(self) -> tuple[Role, ...]:
        """Its outputs, in their order."""

    @abstractmethod
    def build(self, patch_px: int, cell_px: int) -> "Network":
        """Make the untrained network, for patches and cells of these sides in its own pixels.

        Import the network in here, so that reading model.json loads no torch.
        """

    @property
    def title(self) -> str:
        """Its name in progress bars and loss curves."""
        return self.kind

    @property
    def downloads(self) -> tuple[Download, ...]:
        """The files that it needs besides the model's folder. Their hashes are part of the model's."""
        return ()

    @property
    def least_weights(self) -> int:
        """A lower bound on the number of its stored weights, for a kind whose fields can ask for gigabytes.

        A folder that holds fewer is refused before anything is built.
        """
        return 0
