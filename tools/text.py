"""Reading bytes as text or as JSON, and writing JSON."""

import json
from decimal import Decimal
from typing import Any, NamedTuple

import jiter


class Decoded(NamedTuple):
    text: str
    encoding: str | None  # None if the bytes don't look like text.


def decode(data: bytes) -> Decoded:
    """Read bytes whose encoding nobody stated. It is a guess, so say which one was taken."""
    import chardet  # Here, so that commands which read no text start without it.

    era = chardet.EncodingEra.MODERN_WEB
    encoding = chardet.detect(data, encoding_era=era, max_bytes=len(data) + 1)["encoding"]
    return Decoded(data.decode(encoding or "utf-8", "replace"), encoding)


def compact(value: Any, *, ascii_only: bool = False, allow_nan: bool = True) -> str:
    """JSON without spaces."""
    return json.dumps(value, ensure_ascii=ascii_only, allow_nan=allow_nan, separators=(",", ":"))


class InexactNumber(ValueError):
    """A float would round this number."""


def parse_json(data: bytes, *, depth: int = 200) -> Any:
    """JSON exactly as written. Repeated keys, NaN and rounded numbers raise `ValueError`."""

    def with_floats(value: Any, level: int) -> Any:
        if isinstance(value, Decimal):
            if Decimal(repr(float(value))) != value:
                raise InexactNumber(
                    f"the number {value!s:.60} can't be sent exactly: "
                    "write it with at most 15 digits, or as a string"
                )
            return float(value)
        if not isinstance(value, dict | list):
            return value
        if level == depth:
            raise ValueError(f"nested more than {depth} deep")
        if isinstance(value, list):
            return [with_floats(item, level + 1) for item in value]
        return {key: with_floats(item, level + 1) for key, item in value.items()}

    value = jiter.from_json(
        data, allow_inf_nan=False, catch_duplicate_keys=True, float_mode="decimal"
    )
    return with_floats(value, 0)
