"""Serializing JSON values for a path, query, header or form, in OpenAPI's parameter styles.

Those places can't hold every value: they have no null and no empty list, and a separator inside an
item reads as two items. Such a value is refused, since sending it would ask for something else.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from tools.errors import SourceError
from tools.text import compact

Placement = dict[str, Any]  # One argument's entry in a binding's "parameters".

_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


class Unsendable(SourceError):
    """Raised when an HTTP request can't carry the arguments without changing their meaning."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Not run: {reason}")
        self.reason = reason


def as_text(name: str, value: Any) -> str:
    """Format one argument value as text. Lists and objects become JSON, and null is refused."""
    if value is None:
        raise Unsendable(f"{name} holds null, which only JSON can carry. Leave it out.")
    if isinstance(value, float):
        # JSON Schema lets 7.0 and 1e3 pass as integers, but no router does.
        return f"{Decimal(repr(value)):f}".removesuffix(".0")
    return value if isinstance(value, str) else compact(value)


def refuse_if_empty(name: str, value: Any) -> None:
    if value in ([], {}):
        raise Unsendable(
            f"{name} is {compact(value)}, which would reach the service as no {name} at all. "
            "Give it a value, or leave it out if that is what you mean."
        )


def pairs(name: str, value: Any, placement: Placement) -> Iterator[tuple[str, str]]:
    """Yield one argument's keys and values for a query string or form, in its OpenAPI style."""
    style = placement.get("style", "form")
    if style == "json":
        yield name, compact(value)
        return
    refuse_if_empty(name, value)
    if not isinstance(value, dict | list):
        yield name, as_text(name, value)
    elif style == "deepObject":
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not re.fullmatch(r"[^\[\]]+", str(key)):
                raise Unsendable(f"a key in {name} can't be empty or hold a square bracket.")
            yield from pairs(f"{name}[{key}]", item, placement)
    elif not placement.get("explode", style == "form"):
        separator = _SEPARATORS.get(style, ",")
        yield name, separator.join(_items(name, value, separator=separator))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from pairs(key, item, {"style": "deepObject"} if isinstance(item, dict) else {})
    else:
        yield from ((name, as_text(name, item)) for item in value)


def path_segment(name: str, value: Any, placement: Placement) -> str:
    """Format one argument for the URL path, escaped so that it can't leave its segment."""
    style, explode = placement.get("style", "simple"), placement.get("explode", False)
    prefix = {"label": ".", "matrix": f";{quote(name)}="}.get(style, "")
    if explode and style == "matrix" and isinstance(value, dict):
        prefix = ";"
    separator = (explode and prefix) or _SEPARATORS.get(style, ",")
    value = compact(value) if style == "json" else value
    items = _items(name, value, separator=separator[0], keyed=explode)
    # Some servers decode %2F before they resolve dots, so those are refused even when escaped.
    if not any(items) or any(".." in re.split(r"[/\\;]", item) for item in items):
        raise Unsendable(f"{name} is part of the path, so it can't be empty or hold ..")
    safe = "=" if isinstance(value, dict) else ""
    return prefix + quote(separator, safe=",;=%").join(quote(item, safe=safe) for item in items)


def header_value(name: str, value: Any, placement: Placement) -> str:
    value = compact(value, ascii_only=True) if placement.get("style") == "json" else value
    text = ",".join(_items(name, value, separator=",", keyed=placement.get("explode", False)))
    if not (text and text.isascii() and text.isprintable() and text == text.strip()):
        raise Unsendable(f"{name} is a header, so it must be one line of ASCII, with no padding.")
    return text


def _items(name: str, value: Any, *, separator: str, keyed: bool = False) -> list[str]:
    """Flatten a value to the strings that `separator` will join. Refuse any that contains it.

    An object gives `key=value` strings if `keyed`, and otherwise keys and values in turn.
    """

    def item(part: Any, reserved: str = separator) -> str:
        text = as_text(name, part)
        if isinstance(part, dict | list) or any(mark in text for mark in reserved):
            raise Unsendable(
                f"the items of {name} are sent with {separator!r} between them, "
                f"so none can hold {reserved!r}, a list or an object."
            )
        return text

    refuse_if_empty(name, value)
    if isinstance(value, list):
        return [item(part) for part in value]
    if not isinstance(value, dict):
        return [as_text(name, value)]
    if keyed:
        return [f"{item(key, separator + '=')}={item(part)}" for key, part in value.items()]
    return [item(part) for pair in value.items() for part in pair]
