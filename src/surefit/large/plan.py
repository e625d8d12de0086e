"""What a pass is to make of each chunk, and what it must refuse to try."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any

from surefit.design.table import option
from surefit.errors import InputError, require_memory
from surefit.families import Family, Gaussian

if TYPE_CHECKING:
    from surefit.large.accumulator import Accumulator

# Of the covariance matrices of all folds. Merging and fitting hold several copies of them.
MOST_BYTES = 1e9
MOST_FOLDS = 1000
# The fields of a plan that may hold a value for each row.
VECTORS = ("y", "weights", "offset", "folds")


@dataclass(frozen=True, eq=False)
class Plan:
    """The arguments of `fit` that say how to read the data."""

    y: Any = None
    weights: Any = None
    offset: Any = None
    folds: Any = None
    missing: str = "error"
    drop: Any = None
    categorical: Any = None
    seed: int = 0
    family: Family | None = field(default_factory=Gaussian)  # None if the response is to say
    # What one chunk cannot know, as learnt from an earlier pass:
    text: dict[str, str] = field(default_factory=dict)  # columns that are not numbers, and why
    empty: tuple[str, ...] = ()  # columns with no value in any chunk

    @property
    def fold_count(self) -> int:
        """As far as it is known before the pass."""
        return int(self.folds) if isinstance(self.folds, Integral) else 1


class Stream(ABC):
    """Rows that can be read in chunks, more than once if need be."""

    name: str | None = None

    @abstractmethod
    def accumulate(self, plan: Plan) -> "Accumulator":
        """One pass."""


def require_gaussian(family: Family | None) -> None:
    if family is not None and not family.is_quadratic:
        raise InputError(
            f"The {family.name} family needs the rows in memory: moments, Dask collections and "
            f"streamed files serve only {option('family', 'gaussian')}. Give one file, frame "
            "or array, which may be a memory map."
        )


def require_room(terms: int, folds: int) -> None:
    if folds > MOST_FOLDS:
        raise InputError(
            f"Moments are kept for at most {MOST_FOLDS:,} folds. Use fewer, such as 10."
        )
    each = f" in {folds} folds" if folds > 1 else ""
    require_memory(
        f"The moments of {terms:,} columns{each}",
        8 * folds * (terms + 1) ** 2,
        f"Use fewer columns{' or folds' if each else ''}, or fit the rows themselves: in memory, "
        "or as a memory map of int8 or float32.",
        MOST_BYTES,
    )
