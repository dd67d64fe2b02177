"""Synthetic sets with the make-up of real ones. `python -m bench.inputs FOLDER SCALE` writes those not yet there."""

import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = [f"class {number}" for number in range(80)]
SIZES = [(640, 480), (640, 427), (480, 640), (500, 375), (612, 612)]
DENSE_SIZE = (2400, 3200)
SMALL, FOLDER, MEDIUM, LARGE = 200, 10_000, 5000, 118_287  # images
PHOTOS = 500


def scenes(count: int, boxes_per_image: float) -> Iterator[tuple[int, tuple[int, int], list[list[float]]]]:
    """Each image's number, size, and rows of class, x, y, w, h. Many boxes are small, as in COCO."""
    random = np.random.default_rng(count)
    for number in range(count):
        size, boxes = np.array(SIZES[number % len(SIZES)]), random.geometric(1 / boxes_per_image)
        sides = np.exp(random.normal(4.1, 1.05, (boxes, 1)) + random.normal(0, 0.38, (boxes, 2))).clip(3, size - 2)
        corner = random.random((boxes, 2)) * (size - 2 - sides) + 1
        classes = random.zipf(1.4, boxes) % len(CLASSES)
        yield number, tuple(size.tolist()), np.c_[classes, corner, sides].round(2).tolist()


def write_coco(path: Path, count: int) -> None:
    random = np.random.default_rng(0)
    points = random.lognormal(3, 0.65, 997).clip(3, 300).astype(int)
    outlines = [",".join(map(str, (random.random(2 * n) * 600).round(2).tolist())) for n in points]
    categories = [{"id": number, "name": name} for number, name in enumerate(CLASSES)]
    with path.open("w") as file:
        file.write(f'{{"categories":{json.dumps(categories)},"images":[')
        for number in range(count):
            width, height = SIZES[number % len(SIZES)]
            image = {"id": number, "file_name": f"{number:012d}.jpg", "width": width, "height": height, "license": 1}
            file.write("," * bool(number) + json.dumps(image | {"date_captured": "2020-01-01 00:00:00"}))
        file.write('],"annotations":[')
        written = 0
        for number, _, rows in scenes(count, 7.35):
            for kind, x, y, w, h in rows:
                file.write(
                    f'{"," * bool(written)}{{"segmentation":[[{outlines[written % len(outlines)]}]],"area":{w * h},'
                    f'"iscrowd":0,"image_id":{number},"bbox":[{x},{y},{w},{h}],"category_id":{kind:.0f},'
                    f'"id":{written + 1}}}'
                )
                written += 1
        file.write("]}")


def write_shelves(path: Path, count: int) -> None:
    """Rows of like products, 150 to 700 to a photo, as in SKU-110K."""
    random, photos = np.random.default_rng(0), []
    for _ in range(count):
        rows = random.integers(8, 15)
        columns = random.integers(150 // rows + 1, 700 // rows + 1)
        cell = np.divide(DENSE_SIZE, (columns, rows))
        corner = np.indices((columns, rows)).reshape(2, -1).T * cell + random.random((rows * columns, 2)) * cell / 10
        photos.append(np.c_[corner, cell * random.uniform(0.6, 0.9, corner.shape)])
    write_dense(path, photos)


def write_crowd(path: Path, boxes: int) -> None:
    """Small heads in one photo. 20,000 are the most that anchorprep takes."""
    random = np.random.default_rng(0)
    sides = random.lognormal(2.8, 0.35, (1, boxes, 1)) * [1, 1.2]
    write_dense(path, np.concatenate([random.random(sides.shape) * (DENSE_SIZE - sides), sides], axis=2))


def write_photos(folder: Path, count: int) -> None:
    """JPEG files with about the detail of real photos, and their COCO file. Last week's lacks 1% of them."""
    folder.mkdir()
    write_coco(folder / "coco.json", count)
    random = np.random.default_rng(0)
    for number, (width, height), _ in scenes(count, 1):
        if number < 4 * len(SIZES):
            layers = (
                random.integers(256, size=(height // cell, width // cell, 3), dtype=np.uint8) for cell in (64, 16, 3)
            )
            smooth = [np.asarray(Image.fromarray(layer).resize((width, height), Image.BICUBIC)) for layer in layers]
            photo = Image.fromarray(np.average(smooth, axis=0, weights=(6, 3, 1)).astype(np.uint8))
            photo.save(folder / f"{number:012d}.jpg", quality=92)
        else:
            copied = (folder / f"{number % (4 * len(SIZES)):012d}.jpg").read_bytes()
            (folder / f"{number:012d}.jpg").write_bytes(copied + b"%d" % number)  # no two files have one hash
    document = json.loads((folder / "coco.json").read_text())
    images = [image for position, image in enumerate(document["images"]) if position % 100 != 50]
    ids = {image["id"] for image in images}
    boxes = [box for box in document["annotations"] if box["image_id"] in ids]
    (folder / "last-week.json").write_text(json.dumps(document | {"images": images, "annotations": boxes}))


def write_dense(path: Path, photos: Iterable[np.ndarray]) -> None:
    document = {"categories": [{"id": 1, "name": "thing"}], "images": [], "annotations": []}
    for number, boxes in enumerate(photos):
        document["images"].append({"id": number, "width": DENSE_SIZE[0], "height": DENSE_SIZE[1]})
        document["annotations"] += [
            {"image_id": number, "category_id": 1, "bbox": box} for box in boxes.round(2).tolist()
        ]
    path.write_text(json.dumps(document))


def write_cfg(path: Path, convolutions: int) -> None:
    """A darknet file with the heads of YOLOv4-tiny."""
    anchors = "10,14, 23,27, 37,58, 81,82, 135,169, 344,319"
    head = f"[convolutional]\nfilters=255\n[yolo]\nanchors={anchors}\nclasses=80\nnum=6\n"
    body = "[convolutional]\nstride=2\n" * 5 + "[convolutional]\n" * convolutions
    path.write_text(f"[net]\nwidth=416\nheight=416\n{body}{head}mask=3,4,5\n[upsample]\n{head}mask=1,2,3\n")


def write_voc(folder: Path, count: int) -> None:
    folder.mkdir()
    for number, (width, height), rows in scenes(count, 2.7):
        objects = "".join(
            f"\t<object>\n\t\t<name>{CLASSES[int(kind)]}</name>\n\t\t<pose>Unspecified</pose>\n"
            f"\t\t<truncated>0</truncated>\n\t\t<difficult>0</difficult>\n\t\t<bndbox>\n\t\t\t<xmin>{x:.0f}</xmin>\n"
            f"\t\t\t<ymin>{y:.0f}</ymin>\n\t\t\t<xmax>{x + w:.0f}</xmax>\n\t\t\t<ymax>{y + h:.0f}</ymax>\n"
            "\t\t</bndbox>\n\t</object>\n"
            for kind, x, y, w, h in rows
        )
        size = f"<size><width>{width}</width><height>{height}</height><depth>3</depth></size>"
        (folder / f"{number}.xml").write_text(
            f"<annotation>\n\t<folder>set</folder>\n\t<filename>{number}.jpg</filename>\n\t{size}\n{objects}</annotation>"
        )


def write_yolo(folder: Path, count: int) -> None:
    photos = {size: io.BytesIO() for size in SIZES}
    for size, file in photos.items():
        Image.new("L", size).save(file, "JPEG")
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    for number, (width, height), rows in scenes(count, 7.35):
        (folder / f"images/{number}.jpg").write_bytes(photos[width, height].getvalue())
        lines = (
            f"{kind:.0f} {(x + w / 2) / width:.6f} {(y + h / 2) / height:.6f} {w / width:.6f} {h / height:.6f}\n"
            for kind, x, y, w, h in rows
        )
        (folder / f"labels/{number}.txt").write_text("".join(lines))


def main(folder: Path, scale: float) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    sets: dict[str, tuple[Callable[[Path, int], None], int]] = {
        "small.json": (write_coco, SMALL),
        "medium.json": (write_coco, MEDIUM),
        "large-1.json": (write_coco, LARGE),
        f"large-{scale:g}.json": (write_coco, round(LARGE * scale)),
        "shelves.json": (write_shelves, 1000),
        "crowd-2000.json": (write_crowd, 2000),
        "crowd-20000.json": (write_crowd, 20_000),
        "photos-1": (write_photos, PHOTOS),
        "photos-10": (write_photos, 10 * PHOTOS),
        "model.cfg": (write_cfg, 100),
        "voc-large": (write_voc, FOLDER),
        "yolo-large": (write_yolo, FOLDER),
    }
    for name, (write, count) in sets.items():
        if not (folder / name).exists():
            draft = folder / f"draft-{np.random.default_rng().integers(10**9)}"
            write(draft, count)
            draft.rename(folder / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
