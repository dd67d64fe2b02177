"""Pascal VOC's XML files → columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from lxml import etree
from msgspec import Struct

from anchorprep import limits
from anchorprep.arrays import Corners, Counts, Floats, Mask
from anchorprep.errors import InputError
from anchorprep.names import canonical
from anchorprep.readers import foreign
from anchorprep.readers.parsed import is_set, is_turned, numbers
from anchorprep.runtime import storage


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
