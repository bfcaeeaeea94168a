"""Reading bytes as text or as JSON, and writing JSON."""

import json
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

import jiter


class Decoded(NamedTuple):
    text: str
    encoding: str | None  # None if the bytes don't look like text.


def decode(data: bytes) -> Decoded:
    """Decode bytes of unknown encoding. Returns the text and the encoding that was guessed."""
    import chardet  # Here, so that commands which read no text start without it.

    era = chardet.EncodingEra.MODERN_WEB
    encoding = chardet.detect(data, encoding_era=era, max_bytes=len(data) + 1)["encoding"]
    return Decoded(data.decode(encoding or "utf-8", "replace"), encoding)


def compact(value: Any, *, ascii_only: bool = False, allow_nan: bool = True) -> str:
    """Write a value as JSON without spaces."""
    return json.dumps(value, ensure_ascii=ascii_only, allow_nan=allow_nan, separators=(",", ":"))


class InexactNumber(ValueError):
    """A JSON number has more digits than a float can hold."""


def parse_json(data: bytes) -> Any:
    """Parse JSON strictly: repeated keys, NaN and numbers that would round raise `ValueError`."""
    value = jiter.from_json(data, allow_inf_nan=False, catch_duplicate_keys=True)
    decimals: set[str] = set()
    json.loads(data, parse_float=decimals.add)  # Much quicker than walking the value.
    for number in decimals:
        if not _is_exact(number):
            raise InexactNumber(
                f"the number {number:.60} can't be sent exactly: "
                "write it with at most 15 digits, or as a string"
            )
    return value


def _is_exact(number: str) -> bool:
    """Whether a decimal number survives conversion to a float and back."""
    try:
        return Decimal(repr(float(number))) == Decimal(number)
    except InvalidOperation:  # An exponent past even a decimal's range.
        return False
