"""What the kinds that learn from end to end, on crops, have in common."""

from collections.abc import Sequence

from torch import nn

from napari_hcrf_training.fitting import compute
from napari_hcrf_training.fitting.dense import DenseTraining
from napari_hcrf_training.fitting.kinds.fitter import Fitted, Fitter
from napari_hcrf_training.fitting.ranges import measure_ranges


class DenseFitter(Fitter[Fitted]):
    def train_on_crops(self, backbone: Sequence[nn.Module] = ()) -> DenseTraining:
        """Train the network, and measure its ranges for int8. `backbone` learns at `backbone_rate`."""
        chips = self.hcrf_chips()
        with self.stages.bars(self.name) as show:
            training = DenseTraining(self.network, self.stages.recipe, self.scale, chips, backbone)
            self.stages.losses[self.name] = training.run(self.checkpoint, show)
            if not compute.rank():
                measure_ranges(self.network, [batch.pixels for batch in training.examples(4)])
        return training
