"""A real Dask scheduler, two Dask workers and a moto S3 server, all on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import boto3
import pytest
from botocore.config import Config

from anchorprep import ShardDataset
from tests import support
from tests.support import ENVIRONMENT, snapshot, summary, write, write_photographed

ENCODE = ["-c", "retinanet", "--shard-size", "3", "--json", "-o"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Services:
    def __init__(self, stack, folder):
        self._stack, self._folder = stack, folder
        s3_port, scheduler_port = free_port(), free_port()
        self.scheduler, endpoint = f"tcp://127.0.0.1:{scheduler_port}", f"http://127.0.0.1:{s3_port}"
        inherited = {k: v for k, v in ENVIRONMENT.items() if not k.startswith("AWS_") and "proxy" not in k.lower()}
        self.environment = inherited | {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "DASK_TEMPORARY_DIRECTORY": str(folder),
        }
        self.serve("s3", "moto.server", "-H", "127.0.0.1", "-p", s3_port)
        local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        self.scheduler_process = self.serve("scheduler", "dask", "scheduler", "--port", scheduler_port, *local)
        self.worker_command = ("dask", "worker", self.scheduler, "--nthreads", 1, "--no-nanny", *local)
        self.workers = [self.serve(name, *self.worker_command) for name in ("first", "second")]
        wait_for(lambda: is_listening(s3_port) and self.log("scheduler").count("Register worker") == 2)
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        self.s3 = boto3.client(
            "s3", "us-east-1", endpoint_url=endpoint, config=Config(proxies={}, defaults_mode="legacy"), **keys
        )
        self.s3.create_bucket(Bucket="sets")

    def start(self, *command, **options):
        arguments = [sys.executable, "-m", "tests.loopback", *map(str, command)]
        process = self._stack.enter_context(subprocess.Popen(arguments, env=self.environment, text=True, **options))
        self._stack.callback(process.kill)
        return process

    def serve(self, name, *command):
        with open(self._folder / name, "w") as log:
            return self.start(*command, stdout=log, stderr=log, cwd=self._folder)

    def log(self, name):
        return (self._folder / name).read_text()

    def run(self, *arguments, code=0):
        process = self.start("anchorprep", *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        out, err = process.communicate(timeout=120)
        assert process.returncode == code, err
        return err if code else out

    def upload(self, prefix):
        for name, data in snapshot(".").items():
            self.s3.put_object(Bucket="sets", Key=f"{prefix}/{name}", Body=data)

    def download(self, prefix):
        listing = self.s3.list_objects_v2(Bucket="sets", Prefix=f"{prefix}/").get("Contents", [])
        keys = [entry["Key"] for entry in listing if not entry["Key"].endswith("/")]
        return {key[len(prefix) + 1 :]: self.s3.get_object(Bucket="sets", Key=key)["Body"].read() for key in keys}


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    with ExitStack() as stack:
        yield Services(stack, tmp_path_factory.mktemp("services"))


def large_source(images):
    document = support.random_coco(images)
    for annotation in document["annotations"]:
        annotation["segmentation"] = [[1.25] * (150_000 // images)]
    return support.write_coco(document)


@pytest.mark.parametrize("on_cluster", [True, False], ids=["dask", "processes"])
def test_s3_in_and_out_gives_the_same_bytes(services, on_cluster):
    names = [large_source(20), support.write_voc(), support.write_yolo()]
    services.upload(prefix := f"in {on_cluster}")
    summary("encode", *names, *ENCODE, "local", "-j", 1)
    sources, url = [f"s3://sets/{prefix}/{name}" for name in names], f"s3://sets/out-{on_cluster}"
    workers = ["--scheduler", services.scheduler] if on_cluster else ["-j", 2]
    services.run("encode", *sources, *ENCODE, url, *workers)
    assert services.download(f"out-{on_cluster}") == snapshot("local")
    assert json.loads(services.run("verify", url, "--against", *sources, "--json", *workers))["stale"] is False

    script = f"import anchorprep; print(anchorprep.ShardDataset({url!r})[25]['image_id'])"
    assert subprocess.check_output([sys.executable, "-c", script], env=services.environment, text=True) == "void\n"


def test_images_on_s3_and_dask_give_the_same_bytes(services):
    source = support.write_photographed(20)
    services.upload("photos")
    command = ("-c", "yolov3", "--size", 96, "--with-images", "--shard-size", 8, "-o")
    summary("encode", source, *command, "local", "-j", 1)
    services.run(
        "encode", f"s3://sets/photos/{source}", *command, "s3://sets/packed", "--scheduler", services.scheduler
    )
    assert services.download("packed") == snapshot("local")
    script = "import anchorprep; print(next(anchorprep.ShardDataset('s3://sets/packed').batches(20)).pixels.sum())"
    total = subprocess.check_output([sys.executable, "-c", script], env=services.environment)
    assert int(total) == ShardDataset("local").batch(range(20)).pixels.sum()


def test_an_s3_prefix_is_never_mixed(services, source):
    def encode(prefix, *flags, code):
        return services.run("encode", source, "-c", "yolov3", "-o", f"s3://sets/{prefix}", *flags, code=code)

    encode("gated", "--min-iou", 1, code=1)
    assert services.download("gated") == {}
    encode("gated", code=0)
    whole = services.download("gated")
    assert "new prefix" in encode("gated", "--overwrite", "--size", 608, code=2)

    services.s3.delete_object(Bucket="sets", Key="gated/manifest.json")
    assert "incomplete" in services.run("verify", "s3://sets/gated", code=1)
    assert "unfinished run" in encode("gated", code=2)
    encode("gated", "--overwrite", code=0)
    assert services.download("gated") == whole

    services.s3.put_object(Bucket="sets", Key="theirs/data/part-00000.parquet", Body=b"x")
    assert "did not write" in encode("theirs", "--overwrite", code=2)
    assert "s3://sets/absent.json" in services.run("kmeans", "s3://sets/absent.json", code=2)


def test_bad_input_is_reported_from_the_cluster(services):
    folder = support.write_voc(lambda text: text[:-5])
    assert "one.xml: malformed" in services.run("kmeans", folder, "--scheduler", services.scheduler, code=2)


def test_a_dask_worker_killed_mid_run(services):
    source = large_source(400)
    summary("encode", source, *ENCODE, "local", "-j", 1)
    process = services.start(
        "anchorprep", "encode", source, *ENCODE, "out", "--scheduler", services.scheduler, stderr=subprocess.PIPE
    )
    wait_for(lambda: os.path.exists("out/.staging/data/part-00005.parquet"))
    services.workers[0].kill()
    assert not Path("out/manifest.json").exists()
    assert "Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == 0 and snapshot("out") == snapshot("local")


def test_an_unchanged_data_set_on_s3_is_left_alone(services, source):
    command = ("encode", source, "-c", "yolov3", "--json", "-o", "s3://sets/rerun")
    assert [json.loads(services.run(*command))["up_to_date"] for _ in range(2)] == [False, True]


def test_images_are_reused_on_s3_and_with_dask(services):
    command = ("encode", os.path.abspath(write_photographed(20)), "-c", "yolov3", "--with-images", "--json", "-o")
    services.run(*command, "s3://sets/monday")
    again = services.run(
        *command, "s3://sets/tuesday", "--reuse", "s3://sets/monday", "--scheduler", services.scheduler
    )
    assert json.loads(again)["reused_images"] == 20 and services.download("tuesday") == services.download("monday")


def test_forked_workers_each_read_s3_with_a_client_of_their_own(services):
    pytest.importorskip("torch")
    services.run("encode", write_photographed(24), "-c", "yolov3", "--with-images", "-o", "s3://sets/forked")
    script = """
import anchorprep, torch
batches = anchorprep.ShardDataset("s3://sets/forked").batches(2, flip=True)
alone = [batch.pixels.tobytes() for batch in batches]
batches.set_epoch(0)
loader = torch.utils.data.DataLoader(batches, batch_size=None, num_workers=2, multiprocessing_context="fork")
assert [batch.pixels.tobytes() for batch in loader] == alone
"""
    write("train.py", script)
    assert services.start("train").wait(120) == 0


def test_sigterm_leaves_nothing_in_the_prefix(services):
    command = ("encode", large_source(400), *ENCODE, "s3://sets/stopped", "--scheduler", services.scheduler)
    process = services.start("anchorprep", *command)
    wait_for(lambda: services.download("stopped"))
    process.terminate()
    assert process.wait(60) == 130
    time.sleep(1)  # for any task that still ran to write
    assert services.download("stopped") == {}


@pytest.fixture
def own_services(tmp_path_factory):
    """For a test that spoils them."""
    with ExitStack() as stack:
        yield Services(stack, tmp_path_factory.mktemp("own"))


def test_a_worker_without_anchorprep_is_refused(own_services, source):
    hide = "import sys; sys.modules['anchorprep'] = None"
    own_services.serve("third", *own_services.worker_command, "--preload", hide)
    wait_for(lambda: own_services.log("scheduler").count("Register worker") == 3)
    assert "cannot import it" in own_services.run("kmeans", source, "--scheduler", own_services.scheduler, code=2)


def test_the_scheduler_killed_mid_run(own_services):
    command = ("encode", large_source(400), *ENCODE, "out", "--scheduler", own_services.scheduler)
    process = own_services.start("anchorprep", *command, stderr=subprocess.PIPE)
    wait_for(lambda: os.path.exists("out/.staging/data/part-00005.parquet"))
    own_services.scheduler_process.kill()
    messages = process.communicate(timeout=60)[1]
    assert process.returncode == 2 and "lost the connection to the Dask scheduler" in messages
    assert "Traceback" not in messages
    assert not os.path.exists("out")
