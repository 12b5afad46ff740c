"""Whether the fast path agrees with float32 on the test splits: `python benchmarks/agreement.py DATA...`."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from napari_hcrf.settings import Settings
from napari_hcrf_training.data.checks import load_split
from napari_hcrf_training.evaluation.evaluate import is_cleared, outcome
from napari_hcrf_training.observe import observe

if __name__ == "__main__":
    rows = []
    with tempfile.TemporaryDirectory() as store:
        for item in load_split([Path(folder) for folder in sys.argv[1:]], "test"):
            fast, exact = (
                observe(item, Settings(precision=each, out=Path(store))).found for each in ("auto", "float32")
            )
            one, other, precision = fast.attention, exact.attention, fast.run.provenance.precision
            lost = item.label == "abnormal" and is_cleared(fast) and not is_cleared(exact)
            rows.append(
                (2 * (one & other).sum(), one.sum() + other.sum(), outcome(fast) == outcome(exact), lost)
            )
    shared, sizes, same, lost = np.array(rows).T
    print(
        f"{precision}: Dice {shared.sum() / sizes.sum():.4f}; same verdict on {same.sum()} of {len(rows)}; ",
        end="",
    )
    print(f"{lost.sum()} cancers newly cleared")
