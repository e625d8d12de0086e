"""What a pass is to make of each chunk, and what it must refuse to try."""

from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

from surefit.checks import as_count
from surefit.design.profile import Profile
from surefit.design.roles import NUMERIC_ROLES
from surefit.design.table import option
from surefit.errors import InputError, require_memory
from surefit.families import Family
from surefit.families.outputs import MultiGaussian
from surefit.options import DataOptions

# Of the covariance matrices of all folds. Merging and fitting hold several copies of them.
MOST_BYTES = 1e9
MOST_FOLDS = 1000


@dataclass(frozen=True, eq=False)
class Plan:
    """The arguments of `fit` that say how to read the data."""

    y: Any
    data: DataOptions
    folds: Any = None
    seed: int = 0
    has_shapes: bool = False  # curves are to be sought, on a sample
    # What one chunk cannot know, as learnt from an earlier pass:
    known: dict[str, Profile] = field(default_factory=dict)  # how to read these columns
    needed: tuple[str, ...] = ()  # columns to encode, however like names their labels look
    takes_all: bool = False  # into the sample
    spared: tuple[str, ...] = ()  # columns whose missing values drop no row

    @property
    def vectors(self) -> dict[str, Any]:
        """The arguments that may hold a value for each row."""
        options = {role: getattr(self.data, role) for role in NUMERIC_ROLES}
        return {"y": self.y, **options, "folds": self.folds}

    def with_vectors(self, given: dict[str, Any]) -> "Plan":
        options = self.vectors | given
        y, folds = options.pop("y"), options.pop("folds")
        return replace(self, y=y, data=replace(self.data, **options), folds=folds)

    def checked(self) -> "Plan":
        if isinstance(self.folds, Integral):
            require_room(0, as_count("folds", self.folds, 2))
        elif hasattr(self.folds, "get_n_splits") or (
            self.folds is not None and not hasattr(self.folds, "__len__")
        ):
            raise InputError(
                "A splitter needs the rows in memory. Give folds as a count, a column's name, or a "
                "label for each row."
            )
        return self

    @property
    def fold_count(self) -> int:
        """As far as it is known before the pass."""
        return int(self.folds) if isinstance(self.folds, Integral) else 1


def require_gaussian(family: Family | None) -> None:
    if family is not None and not (family.is_quadratic or isinstance(family, MultiGaussian)):
        raise InputError(
            f"The {family.name} family needs the rows, and moments serve only "
            f"{option('family', 'gaussian')}. Give `fit` the rows themselves, which may be a Dask "
            "collection or a memory map."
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
