import threading
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest
from distributed import Client

from napari_hcrf.engine.batch import classify_file
from napari_hcrf.engine.cluster import classify_on_cluster, local_cluster
from napari_hcrf.geometry import Box
from napari_hcrf.settings import Settings
from napari_hcrf.slides.synthetic import write_synthetic
from napari_hcrf.store.result import Result


def maps_of(line):
    run = Result(line["result"]).current_run()
    return np.stack(run.maps(Box.of(run.layout.shape)))


def test_a_killed_worker_changes_no_result_and_nothing_listens_beyond_loopback(tmp_path, tiny_model):
    images = [
        str(write_synthetic(tmp_path / f"{n}.tif", (1200, 1600), 1.8, cancer=n != 1, seed=n // 2))
        for n in range(3)
    ]
    images.insert(1, str(tmp_path / "absent.tif"))
    settings = Settings(tiny_model, device="cpu", out=tmp_path / "cluster", tile_cells=2)
    with local_cluster(2, settings) as cluster, Client(cluster) as client:
        ours = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening = [
            each for process in ours for each in process.net_connections() if each.status == "LISTEN"
        ]
        assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
        victims = [worker.pid for worker in cluster.workers.values()]

        def kill_a_busy_worker():
            while len(list(settings.out.glob("*/runs/*/cells/c/*/*/*"))) < 5:
                time.sleep(0.01)
            psutil.Process(victims[0]).kill()

        killer = threading.Thread(target=kill_a_busy_worker, daemon=True)
        killer.start()
        lines = list(classify_on_cluster(images, settings, client.scheduler.address))
        assert not killer.is_alive()

    serial = [classify_file(image, replace(settings, out=tmp_path / "serial")) for image in images]
    assert [line.get("verdict") for line in lines] == ["abnormal", None, "normal", "abnormal"]
    for line, expected in zip(lines, serial, strict=True):
        assert line.keys() == expected.keys()
        if "error" not in line:
            assert line["score"] == pytest.approx(expected["score"], abs=1e-4)
            np.testing.assert_array_equal(maps_of(line), maps_of(expected))
