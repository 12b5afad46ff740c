import pytest
import torch

from napari_hcrf.models.description import TrunkSpec, UNetSpec
from napari_hcrf.models.network import fold_batch_norm
from napari_hcrf.models.trunk import Trunk
from napari_hcrf.models.unet import UNet

NETWORKS = [
    lambda: Trunk(TrunkSpec(blocks=(1,), decoder_stages=1)),
    lambda: Trunk(TrunkSpec(blocks=(1, 1, 1), decoder_stages=1)),
    lambda: Trunk(TrunkSpec(blocks=(2, 2, 2), enlarge=2)),
    lambda: Trunk(TrunkSpec(blocks=(1, 1, 1, 1), decoder_stages=3)),
    lambda: UNet(UNetSpec(width=4, depth=3)),
]


@pytest.mark.parametrize("build", NETWORKS)
def test_no_output_depends_on_pixels_beyond_the_stated_reach(build):
    torch.manual_seed(0)
    network = build().eval()
    start = -(-network.reach_px // 32) * 32 + 32
    pixels = (torch.rand(4, 3, 32, 2 * start + 32) * 255).requires_grad_()
    network.on_grid(network(pixels), pixels.shape[-2:])[..., start : start + 32].sum().backward()
    used = pixels.grad.abs().sum((0, 1, 2)).nonzero()
    reach = max(start - used.min(), used.max() - (start + 31))
    assert network.reach_px - network.stride_px <= reach <= network.reach_px


@pytest.mark.parametrize("build", NETWORKS)
def test_folding_batch_norm_keeps_the_output(build):
    torch.manual_seed(0)
    network, pixels = build(), torch.rand(2, 3, 64, 64) * 255
    network(pixels)
    expected = network.eval()(pixels)
    fold_batch_norm(network)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.modules())
    torch.testing.assert_close(network(pixels), expected, atol=1e-4, rtol=1e-4)
