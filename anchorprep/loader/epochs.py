"""One epoch's batches for one rank. Each depends on the seed and its own position alone."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from anchorprep.arrays import Indices, Mask
from anchorprep.detector.placement import Size
from anchorprep.loader.batch import Augment, Batch, Draft
from anchorprep.loader.encoder import Encoder

_BATCHES_AHEAD = 2
_SIZES, _FLIPS, _AUGMENTATION = 1, 2, 3  # each draws from a random stream of its own


class Batched(Protocol):
    encoder: Encoder

    def __len__(self) -> int: ...

    def draft(self, index: Indices, size: Size | None, flips: Mask | None) -> Draft: ...


class Variation(NamedTuple):
    sizes: Sequence[Size]
    flip: bool
    augment: Augment | None


class Epoch(Iterator[Batch]):
    """An iterator that decodes ahead. It also has a length and can be indexed, which is what a DataLoader needs."""

    def __init__(
        self, dataset: Batched, steps: list[Indices], variation: Variation, seed: tuple[int, int], jobs: int
    ) -> None:
        self._dataset, self._steps, self._augment, self._seed, self._jobs = (
            dataset,
            steps,
            variation.augment,
            seed,
            jobs,
        )
        # Every rank draws the same sizes, as it has the same seed and as many steps.
        drawn = self._random(_SIZES).integers(len(variation.sizes) or 1, size=len(steps))
        self._sizes = [variation.sizes[each] if variation.sizes else None for each in drawn.tolist()]
        self._flips = self._random(_FLIPS).random(len(dataset)) < 0.5 if variation.flip else None
        self._running: Iterator[Batch] | None = None

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, step: int) -> Batch:
        return self._finish(step, self._draft(step).loaded())

    def __next__(self) -> Batch:
        if self._running is None:
            self._running = self._decoded_ahead() if self._jobs > 1 else map(self.__getitem__, range(len(self)))
        return next(self._running)

    def _decoded_ahead(self) -> Iterator[Batch]:
        """Threads only load pixels. `augment` runs on the caller's, in order, so it may have state of its own.

        There is no `with`. The garbage collector may close an abandoned epoch on any thread, where waiting for others
        can deadlock. Such an epoch's threads end by themselves once it is collected.
        """
        threads = ThreadPoolExecutor(self._jobs)
        drafts = map(self._draft, range(len(self)))
        started = ((draft, list(map(threads.submit, draft.loads()))) for draft in drafts)
        ahead = deque(islice(started, _BATCHES_AHEAD))
        for step in range(len(self)):
            draft, loads = ahead.popleft()
            ahead.extend(islice(started, 1))
            for load in reversed(loads):  # so that this thread wakes only once, as a rule
                load.result()
            yield self._finish(step, draft)
        threads.shutdown()

    def _draft(self, step: int) -> Draft:
        index = self._steps[step]
        return self._dataset.draft(index, self._sizes[step], None if self._flips is None else self._flips[index])

    def _finish(self, step: int, draft: Draft) -> Batch:
        randoms = (self._random(_AUGMENTATION, image) for image in self._steps[step].tolist())
        return draft.finish(self._dataset.encoder, self._augment, randoms)

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([*self._seed, *stream])
