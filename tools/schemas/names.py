"""Names that every provider accepts, for tools and for their arguments."""

import hashlib
import re
import unicodedata
from collections.abc import Container

MAX_LENGTH = 64


def portable_name(name: str, *, also: str = "") -> str:
    """Make a name of at most 64 ASCII letters, digits, _, - and the characters in `also`."""
    refused = rf"[^a-zA-Z0-9_{re.escape(also)}-]+"
    if 0 < len(name) <= MAX_LENGTH and not re.search(refused, name):
        return name
    unaccented = "".join(
        c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c)
    )
    plain = re.sub(refused, "_", unaccented).strip("_")
    if 0 < len(plain) <= MAX_LENGTH:
        return plain
    return f"{plain[: MAX_LENGTH - 9] or 'name'}_{_digest(name)}"


def free_name(name: str, *, taken: Container[str], salt: str) -> str:
    """Make a name unique among those `taken`, if need be by appending a hash of `salt`."""
    while name in taken:
        salt = _digest(salt)
        name = f"{name[: MAX_LENGTH - 9]}_{salt}"
    return name


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
