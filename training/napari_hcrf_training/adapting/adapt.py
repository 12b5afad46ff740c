"""Make an adapted model, and show what adapting does on corrections that are held aside."""

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from napari_hcrf.errors import ModelError
from napari_hcrf.models.catalogue import model_folder
from napari_hcrf.models.devices import choose_device
from napari_hcrf.models.kinds.trunk.network import Trunk
from napari_hcrf.models.model import Model
from napari_hcrf.settings import Device, Settings
from napari_hcrf_training.adapting import sites as table
from napari_hcrf_training.adapting.adapter import fit_adapter
from napari_hcrf_training.adapting.memory import SITES, load_memories, save_memories
from napari_hcrf_training.card import write_card
from napari_hcrf_training.data.chips import Chips
from napari_hcrf_training.data.item import Item
from napari_hcrf_training.errors import DataError
from napari_hcrf_training.evaluation.measures import rounded, segmentation_measures
from napari_hcrf_training.fitting.fit import publish, refuse_existing
from napari_hcrf_training.fitting.kinds import FITTERS
from napari_hcrf_training.observe import observe
from napari_hcrf_training.recipe import Schedule

_HELD_ASIDE = slice(2, None, 5)
_CHIP_PX = 256


def adapt(
    name: str, items: Sequence[Item], out: Path, device: Device, on_progress: Callable[[float], object]
) -> dict[str, Any]:
    """Write a model that is adapted to these corrections, and give its measures before and after.

    The measures come from a trial without every fifth masked field; the model written learns from all.
    """
    refuse_existing(out)
    folder = model_folder(name)
    memories, original = load_memories(folder), Model.load(folder).to(choose_device(device))
    items = [item for item in items if item.kind in ("marked", "reviewed", "normal")]
    held = [item for item in items if item.mask][_HELD_ASIDE]
    torch.manual_seed(0)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=out.parent) as scratch:
        work = Path(scratch)
        sites = _sites(original, items, work, on_progress)
        held_numbers = torch.tensor([items.index(item) for item in held], dtype=torch.long)
        if held:
            rest = {
                scale: each.where(~torch.isin(each.owners.cpu(), held_numbers))
                for scale, each in sites.items()
            }
            _adapted(original, rest, memories, out.name).save(work / "trial")
        on_progress(0.7)
        before, after = (
            _measure(held, Settings(str(each), device=device, out=work / "results"))
            for each in (folder, work / "trial")
        )
        on_progress(0.85)
        model = _adapted(original, sites, memories, out.name)
        model.save(work / "model")
        save_memories(
            {scale: _with_new(each, sites.get(scale)) for scale, each in memories.items()}, work / "model"
        )
        origin = f"It is {original.description.name}, adapted to the corrections below. "
        write_card(
            work / "model", model.description, [replace(item, split="train") for item in items], origin
        )
        publish(work / "model", out)
    return {"model": str(out), "before": before, "after": after, "held_aside": len(held)}


def _sites(
    model: Model, items: Sequence[Item], work: Path, on_progress: Callable[[float], object]
) -> dict[str, table.Sites]:
    found, scales = {}, model.description.scales
    for number, scale in enumerate(scales):
        usable = [item for item in items if item.coarsest_mpp <= scale.max_mpp]
        trunk, parts = _trunk(model, scale.name), []
        chip_px = _CHIP_PX + -_CHIP_PX % trunk.stride_px
        cutting = Schedule(steps=1, shares={}, chip_px=chip_px, chips_per_image=100)
        chips = Chips(
            usable, model.description.mpp / scale.zoom, cutting, work / str(number), scale.source_mpp
        )
        for part in table.collect(trunk, chips):
            parts.append(part)
            on_progress(0.6 * (number + len(parts) / len(chips)) / len(scales))
        if parts:
            sites = table.joined(parts)
            owners = torch.tensor([items.index(item) for item in usable], device=sites.owners.device)
            sites = sites._replace(owners=owners[sites.owners])
            # A finer scale that stands alone looks for cells that most tumour lacks. It only keeps its finds.
            found[scale.name] = (
                sites.where((sites.tumour == 0) | (sites.logits[:, 0] > 0))
                if number and scale.weight is None
                else sites
            )
    if not any(len(each.tumour) for each in found.values()):
        raise DataError(
            "The corrections cover no tissue that this model can read, so there is nothing to learn."
        )
    return found


def _adapted(
    original: Model, sites: dict[str, table.Sites], memories: dict[str, torch.Tensor], name: str
) -> Model:
    sites = {scale: each for scale, each in sites.items() if len(each.tumour)}
    scales = tuple(
        scale.model_copy(update={"networks": (scale.networks[0].model_copy(update={"adapted": True}),)})
        if scale.name in sites
        else scale
        for scale in original.description.scales
    )
    description = original.description.model_copy(update={"name": name[:100], "scales": scales})
    model = Model(description).to(next(original.parameters()).device).eval()
    model.load_state_dict(original.state_dict(), strict=False)
    for scale, each in sites.items():
        threshold = description.threshold_for([scale])
        cut = math.log(threshold / (1 - threshold))
        fit_adapter(
            _trunk(model, scale), each, memories[scale], cut, is_first=_trunk(original, scale).adapter is None
        )
    return model


def _trunk(model: Model, scale: str) -> Trunk:
    """The one network of a scale, if its kind can adapt."""
    spec, *others = next(each for each in model.description.scales if each.name == scale).networks
    if others or not FITTERS[spec.kind].can_adapt:
        raise ModelError(
            f"The model {model.description.name} cannot be adapted: each scale must be one trunk."
        )
    return cast(Trunk, model.networks(scale)[0])


def _with_new(memory: torch.Tensor, sites: table.Sites | None) -> torch.Tensor:
    """The memory with a sample of the corrected sites added, so that the next adaptation keeps this one."""
    if sites is None:
        return memory
    return torch.cat([memory, sites.features[torch.randperm(len(sites.features))[: SITES // 8]].cpu()])


def _measure(items: Sequence[Item], settings: Settings) -> dict[str, float | None]:
    """Dice and the share of false alarms, over all the items' known pixels together."""
    counts = np.zeros(4, int)
    for observation in (observe(item, settings) for item in items):
        counts += observation.confusion()
    found = segmentation_measures(counts)
    has_tumour = np.isfinite(found["recall"])
    return {
        "dice": rounded(found["dice"]) if has_tumour else None,
        "false_alarm_share": rounded(1 - found["specificity"]),
    }
