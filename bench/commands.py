"""Whole commands against peers that only load the same input. Imports nothing large: children inherit peak memory."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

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
        "`kmeans`": ours("kmeans", source),
        "`kmeans -c ssdlite`": ours("kmeans", source, "-c", "ssdlite"),
        "`kmeans -c model.cfg -o new.cfg`": ours(
            "kmeans", source, "-c", out.parent / "model.cfg", "-o", out / "new.cfg"
        ),
        "`check -c yolov3 --report`": ours("check", source, "-c", "yolov3", "--report", out / "report.html"),
        "`encode` again, with nothing to do": ours("encode", source, "-c", "yolov3", "-o", shards),
        "`verify --against`": ours("verify", shards, "--against", source),
        "`decode` to Parquet": ours("decode", shards, "-o", out / "targets.parquet"),
    }


def encode(source: Path, out: Path, preset: str, *flags: object) -> list[object]:
    return ours("encode", source, "-c", preset, *flags, "-o", out / preset, "--overwrite")


def whole_job(source: Path, out: Path, preset: str) -> Commands:
    others = {f"`{command} -c {preset}`": ours(command, source, "-c", preset) for command in ("kmeans", "check")}
    return {f"`encode -c {preset}`": encode(source, out, preset)} | others


def tables(inputs: Path, large: Path, voc: Path, scale: float, rounds: int) -> Iterator[tuple[str, Commands, int]]:
    out, small, few_rounds = inputs / "out", inputs / "small.json", min(rounds, 3)
    hotcoco = {"hotcoco, loading only": python("import hotcoco; hotcoco.COCO(sys.argv[1])", large)}
    title = f"Large COCO file ({large.stat().st_size / 1e6:.0f} MB)"
    yield title, hotcoco | main_job(large, out) | other_commands(large, out), rounds
    yield "The same file, RetinaNet", hotcoco | whole_job(large, out, "retinanet"), few_rounds
    yield "1,000 shelves of 150 to 700 boxes", whole_job(inputs / "shelves.json", out, "retinanet"), few_rounds
    crowds = {f"{n:,} boxes": encode(inputs / f"crowd-{n}.json", out, "tinyssd") for n in (2000, 20_000)}
    yield "`encode -c tinyssd` on one image", crowds, few_rounds
    numpy = {"`import numpy`": python("import numpy")}
    yield "Small COCO file (200 images)", numpy | main_job(small, out) | other_commands(small, out), rounds

    load_voc = "import globox; globox.AnnotationSet.from_pascal_voc(sys.argv[1])"
    load_yolo = (
        "import globox; root = Path(sys.argv[1]); "
        "globox.AnnotationSet.from_yolo_v5(root / 'labels', image_folder=root / 'images')"
    )
    for title, load, source in (("VOC", load_voc, voc), ("YOLO", load_yolo, inputs / "yolo-large")):
        yield f"Large {title} folder", {"globox, loading only": python(load, source)} | main_job(source, out), rounds

    epoch = (
        "import anchorprep; sum(1 for _ in anchorprep.ShardDataset(sys.argv[1]).batches(16, shuffle=True, flip=True))"
    )
    photos = {f"Scale {n}": (inputs / f"photos-{n}" / "coco.json", out / f"photos-{n}") for n in (1, 10)}
    packing = {name: encode(source, place, "yolov3", "--with-images") for name, (source, place) in photos.items()}
    yield "`encode --with-images` as the photos grow", packing, 1
    yield (
        "An epoch as the photos grow",
        {name: python(epoch, place / "yolov3") for name, (_, place) in photos.items()},
        1,
    )
    for name, (source, place) in photos.items():
        measure(encode(source.with_name("last-week.json"), place / "last-week", "yolov3", "--with-images"))
        weekly = encode(source, place, "yolov3", "--with-images", "--reuse", place / "last-week" / "yolov3")
        yield f"A week with 1% new photos, {name.lower()}", {"Afresh": packing[name], "`--reuse`": weekly}, few_rounds
    for name in main_job(large, out) if scale != 1 else ():
        sizes = {f"Scale {n:g}": main_job(inputs / f"large-{n:g}.json", out)[name] for n in (1, scale)}
        yield f"{name} as the input grows", sizes, 1
