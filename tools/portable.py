"""A tool's schema in a form that every provider accepts, and the way back for its arguments."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Portable:
    schema: dict[str, Any]

    def restore(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The model's arguments under the names that the full schema uses."""
        return arguments


def make_portable(schema: dict[str, Any], *, hidden: Collection[str] = ()) -> Portable:
    return Portable({"type": "object"} | schema)


def optional_fields(schema: dict[str, Any]) -> dict[str, Any]:
    """The arguments that can be hidden, each with what the model reads of it."""
    required = schema.get("required", [])
    return {name: s for name, s in schema.get("properties", {}).items() if name not in required}
