"""Values that are known by a name and their parameters: families and penalties."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, ClassVar

from surefit.arrays import SavedAs
from surefit.errors import InputError


class Named:
    """A frozen dataclass whose fields are its parameters."""

    name: ClassVar[str]

    def parameters(self) -> dict[str, Any]:
        """The arguments that make this value."""
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


def saved_by_name(kinds: Mapping[str, type[Named]]) -> SavedAs:
    """As a name and parameters. Loading can then make nothing but one of `kinds`."""

    def load(record: dict[str, Any]) -> Named:
        if not isinstance(record.get("name"), str) or record["name"] not in kinds:
            raise ValueError(f"nothing is named {record.get('name')!r}")
        return kinds[record["name"]](**record.get("parameters", ()))

    def dump(value: Named) -> dict[str, Any]:
        if kinds.get(value.name) is not type(value):
            raise InputError(
                f"{type(value).__name__} is not part of surefit, and loading a model runs no code, "
                "so this model cannot be saved. Pickle `model.without_data()` instead."
            )
        return {"name": value.name, "parameters": value.parameters()}

    return SavedAs(dict[str, Any], load, dump)
