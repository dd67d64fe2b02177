"""The choice of region, with the look-up replaced: nothing here uses the network."""

import pytest

from anchorprep.runtime import s3


def unreachable(bucket):
    raise OSError("no route")


@pytest.mark.parametrize(
    ("look_up", "endpoint", "region"),
    [
        (lambda bucket: "eu-west-3", None, "eu-west-3"),
        (unreachable, None, "us-west-2"),
        (lambda bucket: "eu-west-3", "http://127.0.0.1:9000", "us-west-2"),
    ],
)
def test_a_bucket_on_aws_has_its_own_region(monkeypatch, look_up, endpoint, region):
    monkeypatch.setenv("AWS_REGION", "us-west-2")
    monkeypatch.setattr("pyarrow.fs.resolve_s3_region", look_up)
    assert s3._region("sets", endpoint) == region
