"""One tiny data set in each format, random larger ones, and the command line."""

import io
import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import anchorprep
from anchorprep.cli.main import main

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
PROGRAM = [sys.executable, "-m", "anchorprep"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}

SIZES = {"one": (400, 300), "two": (250, 500), "void": (64, 48)}
NAMES = ["ant", "bee", "grün"]
BOXES = [("one", "bee", 8, 12, 108, 92), ("one", "ant", 200, 150, 400, 300), ("two", "grün", 25, 50, 75, 450)]


def coco(sizes=SIZES, boxes=BOXES, names=NAMES):
    ids = {stem: number for number, stem in enumerate(sizes, 1)}
    return {
        "images": [{"id": ids[s], "file_name": f"{s}.jpg", "width": w, "height": h} for s, (w, h) in sizes.items()],
        "annotations": [
            {"id": n, "image_id": ids[stem], "category_id": names.index(name) + 1, "bbox": [x, y, X - x, Y - y]}
            for n, (stem, name, x, y, X, Y) in enumerate(boxes, 1)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(names, 1)],
    }


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def write_coco(document=None, path="set.json"):
    return write(path, json.dumps(document or coco(), ensure_ascii=False))


def with_extra(**fields):
    """The tiny set with one more annotation, second in the file."""
    document = coco()
    document["annotations"].insert(1, {"id": 50, "image_id": 1, "category_id": 1, "bbox": [3, 4, 30, 40]} | fields)
    return write_coco(document)


def write_images(folder, sizes=SIZES, suffix=".jpg", orientation=1):
    Path(folder).mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[0x0112] = orientation
    for stem, size in sizes.items():
        Image.new("L", size[::-1] if orientation > 4 else size).save(f"{folder}/{stem}{suffix}", exif=exif)


def write_voc(edit=str, sizes=SIZES, boxes=BOXES, origin=1, folder="voc/Annotations", suffix=".xml"):
    for stem, (w, h) in sizes.items():
        objects = "".join(
            f"<object><name>{name}</name><difficult>0</difficult><bndbox><xmin>{x + origin}</xmin>"
            f"<ymin>{y + origin}</ymin><xmax>{X}</xmax><ymax>{Y}</ymax></bndbox></object>\n"
            for image, name, x, y, X, Y in boxes
            if image == stem
        )
        size = f"<size><width>{w}</width><height>{h}</height></size>"
        write(
            f"{folder}/{stem}{suffix}",
            edit(f"<annotation><filename>{stem}.jpg</filename>\n{size}{objects}</annotation>"),
        )
    return folder.partition("/")[0]


def write_yolo(
    row="{} {} {} {} {}\n".format, sizes=SIZES, boxes=BOXES, labels="yolo/labels", images="yolo/images", names=NAMES
):
    for stem, (w, h) in sizes.items():
        rows = [
            row(NAMES.index(name), (x + X) / 2 / w, (y + Y) / 2 / h, (X - x) / w, (Y - y) / h)
            for image, name, x, y, X, Y in boxes
            if image == stem
        ]
        write(f"{labels}/{stem}.txt", "".join(rows))
    if images:
        write_images(images, sizes)
    if names:
        write("yolo/classes.txt", "\n".join(names))
    return "yolo"


def random_coco(images, seed=0):
    random = np.random.default_rng(seed)
    sizes = {f"{n:05d}": tuple(random.integers(300, 700, 2).tolist()) for n in range(images)}
    boxes = []
    for stem, size in sizes.items():
        for index in range(random.integers(9)):
            sides = np.minimum(np.exp(random.normal(4, 0.8) + random.normal(0, 0.3, 2)), np.subtract(size, 2))
            low = random.random(2) * (size - sides - 1)
            corners = np.r_[low, low + sides].round(2)
            for shift in (0, 0.25, 0.5, 0.75)[: 4 if index == 6 else 1]:  # near twins contest a slot
                boxes.append((stem, NAMES[random.integers(3)], *(corners + shift).round(2).tolist()))
    document = coco(sizes, boxes)
    for annotation in document["annotations"][::17]:
        annotation["iscrowd"] = 1
    return document


def write_photographed(count, suffix=".png"):
    """Black photos of several sizes in images/, each with one nearly white box."""
    random = np.random.default_rng(count)
    sizes = {f"p{n}": tuple(random.integers(100, 240, 2).tolist()) for n in range(count)}
    boxes = []
    Path("images").mkdir(exist_ok=True)
    for stem, size in sizes.items():
        low = random.integers(5, 40, 2)
        corners = [*low.tolist(), *(low + random.integers(30, 55, 2)).tolist()]
        photo = Image.new("RGB", size)
        photo.paste((255, 230, 200), corners)
        photo.save(f"images/{stem}{suffix}")
        boxes.append((stem, NAMES[len(boxes) % 3], *corners))
    document = coco(sizes, boxes)
    for image in document["images"]:
        image["file_name"] = image["file_name"].replace(".jpg", suffix)
    return write_coco(document)


def write_deep(tops):
    """A 16-bit photo in images/ for each top value, with a black half."""
    Path("images").mkdir(exist_ok=True)
    sizes = {f"d{n}": (64, 64) for n in range(len(tops))}
    for stem, top in zip(sizes, tops):
        Image.fromarray(np.full((64, 2), [0, top], np.uint16).repeat(32, axis=1)).save(f"images/{stem}.png")
    return write_coco(coco(sizes, [(stem, "ant", 32, 0, 64, 64) for stem in sizes]))


def white_box(pixels):
    y, x = np.nonzero(pixels[..., 0] > 180)
    return [x.min(), y.min(), x.max() + 1, y.max() + 1]


def clusters(counts, spread=0.05, name="ant", path="set.json", seed=0):
    """A COCO file with so many boxes round each (width, height), each alone in an image of 416 × 416."""
    return _write_alone(_scattered(counts, spread, name, seed), path)


def two_classes(ants, bees):
    return _write_alone(_scattered(ants, 0.05, "ant", 0) + _scattered(bees, 0.05, "bee", 1), "set.json")


def _scattered(counts, spread, name, seed):
    random = np.random.default_rng(seed)
    sides = np.array([shape for shape, count in counts.items() for _ in range(count)]).reshape(-1, 2)
    sides = (sides * random.lognormal(0, spread, sides.shape)).clip(max=410)
    low = random.random(sides.shape) * (415 - sides)
    return [(name, *corners) for corners in np.c_[low, low + sides].round(2).tolist()]


def _write_alone(boxes, path):
    sizes = {str(image): (416, 416) for image in range(len(boxes))}
    return write_coco(coco(sizes, [(image, *box) for image, box in zip(sizes, boxes)]), path)


def boxes_of(annotations):
    names = annotations.file_name.repeat(annotations.box_count)
    return sorted(
        (Path(name).stem, annotations.classes[index], *corners)
        for name, index, corners in zip(names, annotations.box_class, annotations.box_xyxy.round(3).tolist())
    )


def assert_reads(source, boxes=BOXES, skipped=None, repaired=None, images=3, images_folder=None, **options):
    annotations = anchorprep.read(source, images=images_folder, **options)
    assert boxes_of(annotations) == sorted(boxes)
    assert annotations.skipped.counts() == (skipped or {})
    assert annotations.repaired == (repaired or {})
    assert len(annotations.image_id) == images
    return annotations


def assert_refused(source, pattern, **options):
    with pytest.raises(anchorprep.InputError, match=pattern):
        anchorprep.read(source, **options)


def run(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        code = main(list(map(str, arguments)))
    return SimpleNamespace(code=code, out=out.getvalue(), err=err.getvalue())


def summary(*arguments):
    result = run(*arguments, "--json")
    assert result.code == 0, result.err
    return json.loads(result.out)


def refusal(*arguments):
    result = run(*arguments)
    assert (result.code, result.out) == (2, "")
    return result.err


def rows_of(folder):
    return pq.read_table(Path(folder, "data")).to_pylist()


def snapshot(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
