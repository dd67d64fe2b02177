import os

import pytest
from hypothesis import HealthCheck, settings

from tests import support

# Albumentations and Hugging Face datasets would otherwise ask the network for news.
os.environ |= {"NO_ALBUMENTATIONS_UPDATE": "1", "HF_HUB_OFFLINE": "1"}
support.ENVIRONMENT |= {name: os.environ[name] for name in ("NO_ALBUMENTATIONS_UPDATE", "HF_HUB_OFFLINE")}

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as failed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def source():
    """A COCO file of 60 images, with crowds and with boxes that collide."""
    return support.write_coco(support.random_coco(60))
