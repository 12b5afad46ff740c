"""Run the CUDA tests, then time the CUDA path: `python benchmarks/gpu.py [SLIDE]`.

The slide should be at 1 µm/px; by default one with 200 mm² of tissue is generated.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from baselines import engine_seconds, plain_loop, resnet18_model

import napari_hcrf
from napari_hcrf.machine import cores
from napari_hcrf.slides.synthetic import write_synthetic


def main(scratch):
    if not torch.cuda.is_available():
        sys.exit("There is no CUDA device.")
    tests = Path(__file__).parents[1] / "tests/models/test_cuda.py"
    status = subprocess.run([sys.executable, "-m", "pytest", "-q", tests], check=False).returncode

    slide = sys.argv[1] if sys.argv[1:] else write_synthetic(scratch / "slide.tif", (16_500, 19_500), seed=1)
    print(f"{torch.cuda.get_device_name()}, {cores()} cores, torch {torch.__version__}")
    area = napari_hcrf.classify(slide, out=scratch / "results").tissue_area_mm2
    print(f"gastric, {area:.0f} mm² of tissue, once loaded: {engine_seconds(slide):.2f} s")
    ours = engine_seconds(slide, model=resnet18_model(scratch / "resnet18", slide))
    print(f"ResNet-18 through the engine: {ours:.2f} s")
    for workers in (0, 4, cores()):
        seconds, patches = plain_loop(slide, "cuda", workers)
        print(f"Loop, {workers} workers, {patches} patches: {seconds:.2f} s, {seconds / ours:.1f}× ours")
    return status


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
