"""The picture formats, apart from the plots so that a wrong name is refused before any work."""

import os

from anchorprep.errors import InputError


def picture_format(path: str) -> str:
    suffix = os.path.splitext(path)[1].lower()[1:]
    if suffix not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise InputError(f"{path}: a picture's name must end in .png, .svg, .pdf or .jpg")
    return suffix
