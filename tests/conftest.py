import pytest
from hypothesis import HealthCheck, settings

from tests import support

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def source():
    """A COCO file of 60 images, with crowds and with boxes that collide."""
    return support.write_coco(support.random_coco(60))
