"""The input formats. Each has a folder here, whose `reader` module loads only when it is needed."""

import os
from collections.abc import Callable
from importlib import import_module

from anchorprep.errors import InputError
from anchorprep.readers.parsed import Parsed, ReadOptions
from anchorprep.runtime import storage
from anchorprep.runtime.workers import Workers

FOLDER, ANY_FILE = "/", "*"
# Format → the suffixes of its sources. The first whose `parse` gives a result has the source.
FORMATS = {
    "voc": (FOLDER, ".txt", ".xml"),
    "yolo": (FOLDER, ".txt", ".yaml", ".yml"),
    "coco": (ANY_FILE,),
}

# The source, the files below it if it is a folder, options and workers → its content, or None if it is another's
Parser = Callable[[str, list[str] | None, ReadOptions, Workers], Parsed | None]


def parse(path: str, options: ReadOptions, workers: Workers) -> Parsed:
    suffix = FOLDER if storage.is_folder(path) else os.path.splitext(path)[1].lower()
    if options.split and suffix not in (".yaml", ".yml"):
        raise InputError(f"{path}: --split chooses within a data YAML; for other sources, pass the split's own path")
    with storage.naming(path):
        files = storage.walk(path) if suffix == FOLDER else None
        for name, suffixes in FORMATS.items():
            if suffix in suffixes or ANY_FILE in suffixes:
                parser: Parser = import_module(f"{__package__}.{name}.reader").parse
                if parsed := parser(path, files, options, workers):
                    return parsed
    raise InputError(f"{path}: holds no annotations")
