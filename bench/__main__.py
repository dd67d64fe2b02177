"""Prints Markdown tables. Compare only figures from one run."""

import os
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path

from bench.commands import compare, tables

parser = ArgumentParser(prog="python -m bench", description=__doc__)
parser.add_argument("--folder", type=Path, default=Path("build/bench"), help="for generated inputs and for output")
parser.add_argument("--scale", type=float, default=1, help="also time an input this many times as large, such as 10")
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--large", type=Path, help="your own COCO file, in place of the large generated one")
parser.add_argument("--medium", type=Path, help="your own COCO file for the Python interfaces")
parser.add_argument("--voc", type=Path, help="your own folder of XML files, in place of the large generated one")
parser.add_argument("--photos", type=Path, help="your own annotations, with their photos, for the loader")
options = parser.parse_args()

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # installed packages have their bytecode
subprocess.run([sys.executable, "-m", "bench.inputs", options.folder, str(options.scale)], check=True)
large, voc = options.large or options.folder / "large-1.json", options.voc or options.folder / "voc-large"
for table in tables(options.folder, large, voc, options.scale, options.rounds):
    compare(*table)
medium = options.medium or options.folder / "medium.json"
library = [sys.executable, "-m", "bench.library", medium, large, options.folder / "out"]
loader = [
    sys.executable,
    "-m",
    "bench.loader",
    options.photos or options.folder / "photos-1/coco.json",
    options.folder / "out",
]
for command in (library, loader):
    subprocess.run(command, check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
