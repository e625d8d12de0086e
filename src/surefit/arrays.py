"""Names for the types that every layer passes around, and the forms in which they are saved."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class SavedAs:
    """An annotation that tells pydantic to keep a value in JSON as the type `plain`."""

    plain: Any
    load: Callable[[Any], Any]
    dump: Callable[[Any], Any] = lambda value: value

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        dump = core_schema.plain_serializer_function_ser_schema(self.dump)
        plain = handler.generate_schema(self.plain)
        return core_schema.no_info_after_validator_function(self.load, plain, serialization=dump)


def _or(default: float) -> SavedAs:
    return SavedAs(float | None, lambda value: default if value is None else value)


# JSON has null for any figure that is not finite.
MaybeInfinite: TypeAlias = Annotated[float, _or(np.inf)]
MaybeUndefined: TypeAlias = Annotated[float, _or(np.nan)]
Floats: TypeAlias = Annotated[
    NDArray[np.float64],
    SavedAs(list[float | None], lambda values: np.array(values, float), np.ndarray.tolist),
]
Singles: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.intp]
Flags: TypeAlias = NDArray[np.bool_]
Numbers: TypeAlias = NDArray[Any]

EPSILON = float(np.finfo(float).eps)
