"""Where an image and its new mask go in the copy. A name changes only if another image would share it."""

import itertools
from pathlib import PurePosixPath

from napari_hcrf.errors import ExchangeError
from napari_hcrf.exchange.relabelling.output import Output
from napari_hcrf.slides.formats import parts_of


def new_names(output: Output, name: str, label: str, suffix: str | None) -> tuple[str, str]:
    """The image's name and its mask's. `suffix` is that of the new mask, or None if the old one stays."""
    source = output.source
    entry = source.entries[name]
    image, old_mask = PurePosixPath(name), source.name_of(entry.mask)
    if source.index is None and label != entry.label:
        if parts_of(entry.image) or entry.image.suffix.lower() == ".dcm":
            raise ExchangeError(f"{image.name} is in several files, so it cannot move. Write an index.csv.")
        image = _folder_for(output, image, label) / image.name
    if suffix is None and str(image) == name:
        return name, old_mask
    like = PurePosixPath(old_mask or _first_mask(output, image))
    stem = PurePosixPath(like.name.removesuffix(".gz")).stem
    if suffix is not None and like.name.lower().endswith(suffix.lower()):
        suffix = like.name[-len(suffix) :]
    taken = {each.casefold() for each in output.taken_names(but=name)} - {name.casefold()}
    is_shared = source.uses[source.key_of(old_mask if source.index else name)] > 1
    if not is_shared:
        taken.discard(old_mask.casefold())
    if source.index is None:  # Masks are found by the image's stem, in any folder.
        others = (each for each in output.ledger.decisions if each.image != name)
        stems = {*source.uses, *(source.key_of(each.new_image) for each in others)}
        stems -= set() if is_shared else {source.key_of(name)}
    for number in itertools.count(1):
        ending = f"-{number}" * (number > 1)
        mask = str(like.with_name(f"{stem}{ending}{suffix}")) if suffix is not None else ""
        if source.index is not None:
            if mask.casefold() not in taken:
                return name, mask
            continue
        moved = str(image.with_stem(image.stem + ending))
        key = source.key_of(moved)
        # A stray mask, such as a normal image's blank one, could be found in place of the new one.
        strays = {each for each in taken if source.key_of(each.removesuffix(".gz")) == key} - {
            mask.casefold()
        }
        if key not in stems and moved.casefold() not in taken and (not strays or mask in ("", old_mask)):
            return moved, mask or old_mask
    raise AssertionError


def _first_mask(output: Output, image: PurePosixPath) -> str:
    """Beside the masks of the other images. In the papers' layout, those may lie beside their images."""
    source = output.source
    example = source.example.entry if source.example else None
    if example is None or example.mask is None:
        return f"masks/{image.stem}.png"
    is_beside = example.mask.parent == example.image.parent
    folder = image.parent if is_beside else PurePosixPath(source.name_of(example.mask)).parent
    return str(folder / f"{image.stem}.png")


def _folder_for(output: Output, image: PurePosixPath, label: str) -> PurePosixPath:
    """A folder of that class beside the image's own, named as the data set names it."""
    entries = output.source.entries
    folders = [PurePosixPath(name).parent for name, entry in entries.items() if entry.label == label]
    beside = [folder for folder in folders if folder.parent == image.parent.parent]
    return image.parent.with_name(next((folder.name for folder in (*beside, *folders)), label))
