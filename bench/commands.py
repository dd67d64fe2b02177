"""Whole commands against peers that only load the same input. Imports nothing large: children inherit peak memory."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from anchorprep.cli import options

PRESETS = options.PRESETS.split(", ")
DENSE_DETECTORS = ["yolov3", "retinanet", "faster-rcnn", "atss"]
Commands = dict[str, list[object]]


def python(code: str, *arguments: object) -> list[object]:
    return [sys.executable, "-c", f"import sys; from pathlib import Path; {code}", *arguments]


def ours(*arguments: object) -> list[object]:
    return [sys.executable, "-m", "anchorprep", *arguments]


def measure(command: list[object]) -> tuple[float, float]:
    """Seconds, and the peak MB of the largest process."""
    if "encode" in command and "--overwrite" in command:  # or it would find its work done
        shutil.rmtree(command[command.index("-o") + 1], ignore_errors=True)
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        messages = process.stderr.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}\n{messages}")
    return time.perf_counter() - start, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def compare(title: str, commands: Commands, rounds: int) -> None:
    """Runs alternate, after a warm-up. Each ratio is the median over rounds, to the first command's time."""
    runs = [[measure(command) for command in commands.values()] for _ in range(rounds + 1)][1:]
    print(f"\n### {title}\n\n| Work | Seconds | Time ÷ first row | Peak MB |\n|---|--:|--:|--:|")
    for column, name in enumerate(commands):
        seconds, ratio = median(run[column][0] for run in runs), median(run[column][0] / run[0][0] for run in runs)
        print(f"| {name} | {seconds:.2f} | {ratio:.2f} | {max(run[column][1] for run in runs):,.0f} |", flush=True)


def main_job(source: Path, out: Path) -> Commands:
    return {
        "`kmeans -c yolov3`": ours("kmeans", source, "-c", "yolov3"),
        "`encode -c yolov3`": ours("encode", source, "-c", "yolov3", "-o", out / "shards", "--overwrite"),
        "`anchorprep.read`": python("import anchorprep; anchorprep.read(sys.argv[1])", source),
    }


def other_commands(source: Path, out: Path) -> Commands:
    shards = out / "shards"
    return {
        "`kmeans -c yolov3 --jobs 1`": ours("kmeans", source, "-c", "yolov3", "--jobs", 1),
        "`kmeans --sweep 1-12`": ours("kmeans", source, "--sweep", "1-12"),
        "`check -c yolov3`": ours("check", source, "-c", "yolov3"),
        "`check -c yolov3 --report`": ours("check", source, "-c", "yolov3", "--report", out / "report.html"),
        "`check -c yolov3 --val`, the same file twice": ours("check", source, "-c", "yolov3", "--val", source),
        "`kmeans -c model.cfg -o new.cfg`": ours(
            "kmeans", source, "-c", out.parent / "model.cfg", "-o", out / "new.cfg"
        ),
        "`encode` again, with nothing to do": ours("encode", source, "-c", "yolov3", "-o", shards),
        "`verify`": ours("verify", shards),
        "`verify --against`": ours("verify", shards, "--against", source),
        "`decode`": ours("decode", shards, "-o", out / "decoded.json"),
        "`export`": ours("export", shards, "--to", "darknet"),
    }


def dense_job(source: Path, out: Path, *detector: object) -> Commands:
    shown, shards = " ".join(map(str, detector)), out / "other"
    return {
        f"`encode -c {shown}`": ours("encode", source, "-c", *detector, "-o", shards, "--overwrite"),
        "`verify --against`": ours("verify", shards, "--against", source),
        "`kmeans`": ours("kmeans", source, "-c", *detector),
        "`check`": ours("check", source, "-c", *detector),
    }


def tables(inputs: Path, large: Path, voc: Path, scale: float, rounds: int) -> Iterator[tuple[str, Commands, int]]:
    out, small = inputs / "out", inputs / "small.json"
    numpy = {"`import numpy`": python("import numpy")}
    hotcoco = {"hotcoco, loading only": python("import hotcoco; hotcoco.COCO(sys.argv[1])", large)}
    yield (
        f"Large COCO file ({large.stat().st_size / 1e6:.0f} MB)",
        hotcoco | main_job(large, out) | other_commands(large, out),
        rounds,
    )
    slow = {"pycocotools, loading only": python("from pycocotools.coco import COCO; COCO(sys.argv[1])", large)}
    slow |= {
        f"`encode -c {name}`": ours("encode", large, "-c", name, "-o", out / "other", "--overwrite") for name in PRESETS
    }
    yield "The same file, every preset", hotcoco | slow, 1
    yield (
        "The same file, fitting every preset",
        hotcoco | {f"`kmeans -c {name}`": ours("kmeans", large, "-c", name) for name in PRESETS},
        min(rounds, 3),
    )
    yield "The same file, RetinaNet", hotcoco | dense_job(large, out, "retinanet"), min(rounds, 3)

    for title, name in (
        ("100 shelves of 150 to 700 boxes", "shelves"),
        ("1,000 shelves", "shelves-10"),
        ("10 crowds of 20,000 boxes", "crowds"),
    ):
        for detector in DENSE_DETECTORS + ["tinyssd --size 1280"] * (name != "crowds"):  # it refuses those
            yield title, dense_job(inputs / f"{name}.json", out, *detector.split()), 1

    show = {"`show`": ours("show", out / "shards", 1, "-o", out / "picture.png")}
    yield "Small COCO file (200 images)", numpy | main_job(small, out) | other_commands(small, out) | show, rounds

    load_voc = "import globox; globox.AnnotationSet.from_pascal_voc(sys.argv[1])"
    load_yolo = (
        "import globox; root = Path(sys.argv[1]); "
        "globox.AnnotationSet.from_yolo_v5(root / 'labels', image_folder=root / 'images')"
    )
    for title, load, source in (
        ("Large VOC folder", load_voc, voc),
        ("Small VOC folder (200 images)", load_voc, inputs / "voc-small"),
        ("Large YOLO folder (10,000 images)", load_yolo, inputs / "yolo-large"),
        ("Small YOLO folder (200 images)", load_yolo, inputs / "yolo-small"),
    ):
        yield title, {"globox, loading only": python(load, source)} | main_job(source, out) | numpy, rounds

    if scale != 1:
        for name in main_job(large, out):
            sizes = {f"Scale {n:g}": main_job(inputs / f"large-{n:g}.json", out)[name] for n in (1, scale)}
            yield f"{name} as the input grows", sizes, min(rounds, 3)
        sizes = {
            f"Scale {n:g}": ours(
                "encode", inputs / f"large-{n:g}.json", "-c", "retinanet", "-o", out / "other", "--overwrite"
            )
            for n in (1, scale)
        }
        yield "`encode -c retinanet` as the input grows", sizes, 1
