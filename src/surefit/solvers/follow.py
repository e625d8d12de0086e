"""Advance any number of paths over the same data, checking them all in each pass over it."""

from collections.abc import Sequence

import numpy as np

from surefit.solvers.track import Track
from surefit.threads import parallel_map


def advance(tracks: Sequence[Track], stop: int) -> None:
    """Solve each track's lambdas before index `stop`. The tracks have one scanner."""
    while busy := [t for t in tracks if not t.ended and t.done < min(stop, len(t.lambdas))]:
        proposals = parallel_map(lambda track: track.propose(stop), busy)
        checks = [
            (track, rows) for track, rows in zip(busy, proposals, strict=True) if rows is not None
        ]
        if checks:
            matrix = busy[0].scanner.matrix
            assert matrix is not None
            gradients = matrix.screen(np.concatenate([rows for _, rows in checks]))
            blocks = np.split(
                gradients, np.cumsum([len(rows) for _, rows in checks[:-1]], dtype=int)
            )
            reviews = [(track, block) for (track, _), block in zip(checks, blocks, strict=True)]
            parallel_map(lambda review: review[0].review(review[1]), reviews, gradients.size)
