"""`python -m napari_hcrf_training`, which is also what `torchrun -m` starts."""

from napari_hcrf_training.cli import main

main()
