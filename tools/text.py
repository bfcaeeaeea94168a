"""Turning bytes and JSON values into text."""

import json
from typing import Any, NamedTuple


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
