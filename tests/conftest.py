import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """Real slides, which are not part of the repository."""
    if not SHARED_DATA.is_dir():
        (pytest.fail if os.environ.get("HCRF_REQUIRE_DATA") else pytest.skip)(f"{SHARED_DATA} is absent")
    return SHARED_DATA


@pytest.fixture(autouse=True)
def hcrf_home(tmp_path, monkeypatch):
    """Keep every test out of the user's own results."""
    monkeypatch.setenv("HCRF_HOME", str(tmp_path / "home"))
    return tmp_path / "home"
