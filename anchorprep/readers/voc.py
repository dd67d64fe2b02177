"""Pascal VOC: a folder of XML files, or a split list that picks some of them."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from lxml import etree
from msgspec import Struct

from anchorprep import limits
from anchorprep.annotations import PhotoFault, ReadOptions, Source
from anchorprep.arrays import Array, Corners, Counts, Floats, Mask, joined, offsets_of, owners, positions, ranges, texts
from anchorprep.errors import InputError
from anchorprep.names import canonical, path_text, some_of
from anchorprep.photos.find import SPLIT_WORD, PhotoSearch, is_image, stem
from anchorprep.readers import foreign
from anchorprep.readers.parsed import Claim, Parsed, Skip, SourcePhotos, is_set, is_turned, numbers
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers

_FILES_PER_TASK = 400
_SIDECAR_BYTES = 1024  # within which a file names its root element
_SPLIT_NAME = re.compile(rf"({SPLIT_WORD})([\W\d_].*)?", re.IGNORECASE)
_ARRAY_COLUMNS = ("size", "counts", "corners", "difficult", "rotated")


def claim(folder: str, files: list[str]) -> Claim:
    xml_files = _annotation_files(folder, files)
    return Claim(xml_files, len(xml_files))


def _annotation_files(folder: str, files: list[str]) -> list[str]:
    return [name for name in files if is_xml(name) and not _is_sidecar(folder, name)]


def _is_sidecar(folder: str, name: str) -> bool:
    """GIS programs put a.jpg.aux.xml and a.tif.xml beside a photo. The latter form is also some tools' name for VOC."""
    if name.lower().endswith((".aux.xml", ".shp.xml")):
        return True
    if not name.lower().endswith((".tif.xml", ".tiff.xml")):
        return False
    with storage.open_binary(storage.join(folder, name)) as file:
        return b"<annotation" not in file.read(_SIDECAR_BYTES).lower()


def parse_folder(folder: str, files: list[str], claim: Claim, options: ReadOptions, workers: Workers) -> Parsed:
    return _parse(folder, folder, claim.files, None, options, workers)


def parse_file(path: str, options: ReadOptions, workers: Workers) -> Parsed | None:
    if is_xml(path):
        raise InputError(f"{path}: pass the folder that holds the XML files, or a split list")
    if not (near := annotations_near(path)):
        return None
    (folder, files), lines = near, storage.read_text(path, limits.LIST_FILE_BYTES).splitlines()
    entries = [line for line in map(str.strip, lines) if line]
    if 2 * len(files) < len(entries) and all(map(is_image, entries)):  # a YOLO list, and the XML files are strays
        return None
    return _parse(path, folder, files, lines, options, workers)


def is_xml(name: str) -> bool:
    return name[-4:].lower() == ".xml"


def annotations_near(split_list: str) -> tuple[str, list[str]] | None:
    """The Annotations folder near a list such as ImageSets/Main/train.txt, or the list's own; and its XML files."""
    folder = beside = storage.parent(split_list)
    for _ in range(3):
        names = storage.children(folder)
        places = [storage.join(folder, name) for name in names if name.lower() == "annotations"]
        if folder == beside and any(map(is_xml, names)):
            places.append(folder)
        for place in places:
            if files := _annotation_files(place, storage.walk(place)):
                return place, files
        folder = storage.parent(folder)
    return None


def _parse(
    source: str, folder: str, files: list[str], lines: list[str] | None, options: ReadOptions, workers: Workers
) -> Parsed:
    """`files` are the XML files within `folder`, and `lines` those of the split list, if the source is one."""
    folder = storage.absolute(folder)
    top = files[0].partition("/")[0]
    if top.lower() == "annotations" and all(name.startswith(f"{top}/") for name in files):
        folder, files = f"{folder}/{top}", [name[len(top) + 1 :] for name in files]
    paths, ids = [f"{folder}/{name}" for name in files], [path_text(name[:-4]) for name in files]
    if len(set(ids)) < len(ids):
        twice = next(image_id for image_id, following in zip(sorted(ids), sorted(ids)[1:]) if image_id == following)
        raise InputError(f"{folder}: two files have the image id {twice!r}; remove one")
    images = np.arange(len(ids)) if lines is None else _listed(source, lines, ids, folder)

    # Class names and the origin come from the whole folder and from the splits beside it, so that all agree.
    siblings = [] if options.classes and options.voc_origin is not None else _files_of_other_splits(folder)
    parts = workers.in_batches(parse_files, paths, _FILES_PER_TASK, "reading")
    parts += workers.in_batches(partial(parse_files, skip_faulty=True), siblings, _FILES_PER_TASK, "other splits")
    size, counts, corners, difficult, rotated = joined(parts, _ARRAY_COLUMNS).values()
    if corners.size and np.isnan(corners).all() and not rotated.any():
        raise InputError(
            f"{source}: no <object> has a <bndbox> with corners, so this XML is not Pascal VOC; convert it. "
            f"{foreign.WHAT_IS_READ}"
        )
    declared = list(chain.from_iterable(part.file_names for part in parts))
    names = list(chain.from_iterable(part.names for part in parts))
    classes = {name: index for index, name in enumerate(sorted(set(names) - {""}))}
    found = _origin(corners, size.repeat(counts, axis=1), rotated)
    origin = found if options.voc_origin is None else options.voc_origin
    corners[:2] -= origin * (corners[:2] <= corners[2:])  # an inverted box must stay one

    boxes, counts = ranges(offsets_of(counts)[images], counts[images]), counts[images]
    position = positions(counts)
    search = PhotoSearch(options.images, source if lines is None else folder, source)
    declared = [declared[row].replace("\\", "/").rpartition("/")[2] for row in images.tolist()]
    own_names = [
        posixpath.basename(ids[row]) + (name[len(stem(name)) :] or ".jpg")
        for row, name in zip(images.tolist(), declared)
    ]
    disagreement = f"{source}: its corners look 0-based, but are read as 1-based; see --voc-origin"
    parsed = Parsed(
        source=Source(source, "voc", origin, {}, [source, *paths, *siblings], declares_classes=False),
        class_names=list(classes),
        photos=SourcePhotos(search, own_names),
        image_id=texts(ids)[images],
        file_name=texts(own_names),
        label_file=texts(paths)[images],
        size=size[:, images],
        box_image=owners(counts),
        box_class=np.array([classes.get(name, -1) for name in names], np.int32)[boxes],
        box_id=position,
        record=position + 1,
        corners=corners.take(boxes, axis=1),
        ignored=difficult[boxes] & (not options.difficult),
        skip=rotated[boxes] * np.uint8(Skip.ROTATED),
        warnings=(disagreement,) if origin > found else (),
    )
    _with_photos(parsed, declared, search)
    return parsed


def _files_of_other_splits(folder: str) -> list[str]:
    """For val/, those of train/ and test/ beside it. Likewise for val/Annotations."""
    split, inner = folder, ""
    if not _SPLIT_NAME.fullmatch(split.rpartition("/")[2]):
        split, _, inner = folder.rpartition("/")
    above, _, own_name = split.rpartition("/")
    if not _SPLIT_NAME.fullmatch(own_name):
        return []
    try:
        others = [name for name in storage.children(above or "/") if _is_other_split(name, own_name, bool(inner))]
        places = [storage.join(above or "/", name, inner) for name in others]
        return [f"{place}/{name}" for place in places for name in _annotation_files(place, storage.walk(place))]
    except PermissionError:  # then they are not this user's splits
        return []


def _is_other_split(name: str, own_name: str, is_parent: bool) -> bool:
    """A parent folder's name says less than the annotations' own: test_x/ goes with train_x/, but not with test_y/."""
    own, other = _SPLIT_NAME.fullmatch(own_name), _SPLIT_NAME.fullmatch(name)
    return bool(own and other and name != own_name and (not is_parent or own[2] == other[2]))


def _origin(corners: Corners, size: Floats, rotated: Mask) -> int:
    """The devkit numbers whole pixels from 1. So a valid box that starts below 1, or mostly fractions, mean 0."""
    low, high = corners[:2], corners[2:]
    is_on_image = (high > low) & (high > 0) & ~((low >= size) & (size > 0))
    valid = corners[:, np.isfinite(corners).all(axis=0) & is_on_image.all(axis=0) & ~rotated]
    return 0 if (valid[:2] < 1).any() or 2 * np.count_nonzero(valid % 1) > valid.size else 1


def _listed(path: str, lines: list[str], ids: list[str], folder: str) -> Array:
    """A line may leave out the XML file's subfolder, as in annotations/xmls/, unless another has the same name."""
    bare_names = Counter(map(posixpath.basename, ids))
    rows = {
        canonical(posixpath.basename(each)): row
        for row, each in enumerate(ids)
        if bare_names[posixpath.basename(each)] == 1
    }
    rows |= {canonical(image_id): row for row, image_id in enumerate(ids)}
    listed: dict[int, None] = {}
    for number, line in enumerate(lines, 1):
        entry = canonical(line).replace("\\", "/")
        if entry not in rows and len(words := entry.rsplit(maxsplit=1)) == 2 and words[1] in ("-1", "0", "1", "+1"):
            entry = "" if words[1] == "-1" else words[0]
        if entry not in rows:
            entry = re.sub(r"(\s\d+){2,9}$", "", entry)  # further columns, such as a class and a breed
        if not entry:
            continue
        bare = entry.rpartition(".")[0] if is_image(entry) or is_xml(entry) else entry
        row = next((rows[name] for name in (entry, bare, bare.rpartition("/")[2]) if name in rows), None)
        if row is None:
            raise InputError(f"{path}, line {number}: {folder} has no XML file for {entry[:200]!r}; remove the line")
        listed[row] = None
    return np.array(list(listed), np.int64)


class VocFiles(Struct):
    file_names: list[str]  # (I,) as declared
    size: Floats  # (2, I)
    counts: Counts  # (I,)
    names: list[str]  # (N,)
    corners: Corners  # (4, N) as written
    difficult: Mask
    rotated: Mask


def parse_files(paths: Sequence[str], skip_faulty: bool = False) -> VocFiles:
    # huge_tree lets a text be over 10 MB, as an embedded image is. The file's own limit bounds it.
    parser = etree.XMLParser(
        resolve_entities=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        remove_blank_text=True,
        huge_tree=True,
    )
    names: list[str] = []
    file_names, sizes, counts, corners, difficult, rotated = [], [], [], [], [], []
    for path in paths:
        try:
            root = _root(path, parser)
        except InputError:
            if skip_faulty:
                continue
            raise
        file_name = width = height = None
        for element in root.iterchildren("filename", "size"):
            if element.tag == "filename":
                file_name = element.text
            else:
                size = {side.tag: side.text for side in element}
                width, height = size.get("width"), size.get("height")
        before = len(names)
        for element in root.iter("object"):
            name, flag, turned, boxes = "", None, False, []
            for child in element:  # not deeper: a <part> has a name and a box of its own
                tag = child.tag
                if tag == "name":
                    name = canonical(child.text or "")
                elif tag == "bndbox":
                    boxes.append({corner.tag: corner.text for corner in child})
                elif tag == "difficult":
                    flag = child.text
                elif tag == "robndbox":
                    turned = True
                elif tag == "attributes":
                    turned |= any(
                        is_turned(each.findtext("value")) for each in child if each.findtext("name") == "rotation"
                    )
            for box in boxes or [{}]:
                names.append(name)
                corners += [box.get("xmin"), box.get("ymin"), box.get("xmax"), box.get("ymax")]
                difficult.append(flag != "0" and flag is not None and is_set(flag))
                rotated.append(turned)
        file_names.append((file_name or "").strip())
        sizes += [width, height]
        counts.append(len(names) - before)
    return VocFiles(
        file_names,
        numbers(sizes).reshape(-1, 2).T,
        np.array(counts, np.int64),
        names,
        numbers(corners).reshape(-1, 4).T,
        np.array(difficult, bool),
        np.array(rotated, bool),
    )


def _root(path: str, parser: Any) -> Any:
    try:
        root = etree.fromstring(storage.read_bytes(path, limits.ANNOTATION_FILE_BYTES).lstrip(), parser)
    except etree.XMLSyntaxError as error:
        fix = "save it as UTF-8, or declare its encoding" if "encoding" in error.msg.lower() else "mend or remove it"
        raise InputError(f"{path}: malformed XML ({error.msg}); {fix}") from None
    doctype = root.getroottree().docinfo.internalDTD
    if doctype is not None and (doctype.entities() or next(root.iter(etree.Entity), None) is not None):
        raise InputError(f"{path}: XML entities are never expanded; write their values in place and drop the DOCTYPE")
    if root.tag.startswith("{"):
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
    if root.tag == "annotations":
        raise foreign.refusal(path, foreign.CVAT_XML)
    if root.tag.lower() != "annotation":
        raise InputError(f"{path}: not Pascal VOC: the root is <{root.tag}>, not <annotation>; move it elsewhere")
    return root


def _with_photos(parsed: Parsed, declared: list[str], search: PhotoSearch) -> None:
    """Settle the file names where the XML files leave them in doubt, which takes the photos.

    For 0001.xml, the photo is 0001.jpg if that exists, as in the devkit. <filename> is often stale, and comes second.
    """
    own_names, folders = parsed.file_name.tolist(), [image_id.rpartition("/")[0] for image_id in parsed.image_id]
    doubtful = [row for row, name in enumerate(own_names) if name != declared[row]]
    names, found = own_names.copy(), search.find(own_names, folders) if doubtful else None
    if found and (unfound := [row for row in doubtful if declared[row] and not isinstance(found[row], str)]):
        for row in unfound:
            names[row] = declared[row]
        found = search.find(names, folders)

    if groups := list(_files_by_class(parsed, names)):
        found = found or search.find(names, folders)
        for row in (row for group in groups if not any(isinstance(found[row], str) for row in group) for row in group):
            folders[row] = ""  # a folder for each class, none of which has a photo of its own
        found = search.find(names, folders)
        _merge(parsed, groups, names, found)

    if found:
        uses = Counter(photo for row, photo in enumerate(found) if row not in parsed.same_photo)
        for row in doubtful:
            if (
                isinstance(photo := found[row], str)
                and uses[photo] > 1
                and names[row] != own_names[row]
                and row not in parsed.same_photo
            ):
                found[row] = PhotoFault("no_image", "missing, and <filename> names another's photo", own_names[row])
            elif isinstance(photo, str):
                parsed.file_name[row] = path_text(posixpath.basename(photo))
    parsed.photos = SourcePhotos(search, names, folders, found)


def _files_by_class(parsed: Parsed, names: list[str]) -> Iterator[list[int]]:
    """Some sets have an XML file for each class of a photo: files that agree on name and size, and share no class."""
    if len(set(names)) == len(names):
        return
    by_name = defaultdict(list)
    for row, name in enumerate(names):
        by_name[name].append(row)
    starts = parsed.box_image.searchsorted(range(len(names) + 1))
    for rows in by_name.values():
        classes = [kind for row in rows for kind in set(parsed.box_class[starts[row] : starts[row + 1]].tolist())]
        sizes = {parsed.size[:, row].tobytes() for row in rows}
        if len(rows) > 1 and len(sizes) == 1 and len(set(classes)) == len(classes):
            yield rows


def _merge(parsed: Parsed, groups: list[list[int]], names: list[str], found: list[str | PhotoFault]) -> None:
    """Read apart, each of a photo's files would teach the others' objects as background."""
    merged, apart = [], []
    for first, *others in groups:
        if not any(isinstance(found[row], str) for row in (first, *others)):
            apart.append(names[first])
        elif all(found[row] == found[first] for row in others):
            parsed.same_photo |= dict.fromkeys(others, first)
            merged.append(names[first])
    if merged:
        parsed.warnings += (f"{parsed.source.path}: merged the several XML files of {some_of(merged)}",)
    if apart:
        parsed.warnings += (
            f"{parsed.source.path}: several XML files name {some_of(apart)}, and are read as separate images; "
            "if they share a photo, pass --images DIR so that they are merged",
        )
