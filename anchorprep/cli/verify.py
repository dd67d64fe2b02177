"""Check an encoded folder against its manifest and, on request, against its sources."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import UNSET
from typer import Argument, Option

from anchorprep.cli import text
from anchorprep.cli.options import AsJson, WorkerOptions
from anchorprep.errors import InputError
from anchorprep.shards.verify import Unreadable, Verified, verify

EXAMPLES = ["verify shards --against train.json"]


def run(
    *,
    folder: Annotated[str | None, Argument(metavar="DIR", help="An encoded folder.")] = None,
    against: Annotated[
        list[str] | None,
        Option(metavar="SOURCE...", help="Also tell what has changed in these, or else the AP ceiling."),
    ] = None,
    images: Annotated[
        str | None, Option(metavar="DIR", help="Where the photos are, as it was given to encode.")
    ] = None,
    as_json: AsJson = False,
    working: WorkerOptions,
) -> None:
    sources = list(against or [])
    if folder is None and len(sources) < 2:
        raise InputError("give the encoded folder, as in `anchorprep verify shards --against train.json`")
    folder = folder or sources.pop()  # in `--against a.json shards`, the option has taken the folder too
    with working.workers() as workers:
        result = verify(folder, sources, images, workers)
    text.finish(result, as_json, _lines(result, folder), result.failed)


def _lines(result: Verified | Unreadable, folder: str) -> Iterator[str]:
    if isinstance(result, Verified) and result.changes:
        yield from text.changes(result.changes)
    if isinstance(result, Verified) and not result.failed:
        yield f"{folder} is sound: {text.count(result.images, 'image')}, {text.count(result.targets, 'target')}"
        if result.ap is not UNSET:
            yield f"It is up to date. Predicting it perfectly scores AP {result.ap:.4f}, AP50 {result.ap50:.4f}"
