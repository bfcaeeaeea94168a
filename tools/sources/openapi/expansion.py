"""Refusing a document whose references stand for too much, before any of it is translated."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from django.conf import settings

from tools.errors import SourceError
from tools.sources.openapi.schemas import Unsupported
from tools.text import compact

_REFERENCE = re.compile(r'"\$ref":"([^"]*)"')


def check_expansion(inputs: Iterable[Any], lookup: Callable[[str], Any]) -> None:
    """Each of `inputs` is what one operation takes. Its tool gets a copy of all that it reaches."""

    @cache
    def weigh(reference: str) -> tuple[int, set[str]]:
        try:
            return _weigh(lookup(reference))
        except Unsupported:  # Its operations will be skipped, with this reason.
            return 0, set()

    total, limit = 0, settings.TOOLCRIB_MAX_EXPANDED_CHARACTERS
    for own, seen in map(_weigh, inputs):
        total += own
        queue = list(seen)
        for characters, references in map(weigh, queue):
            total += characters
            queue += references - seen
            seen |= references
        if total > limit:
            setting = "TOOLCRIB_MAX_EXPANDED_CHARACTERS"
            raise SourceError(f"Its $refs expand past the limit of {limit:,} ({setting}).")


def _weigh(node: Any) -> tuple[int, set[str]]:
    try:
        text = compact(node)
    except (TypeError, RecursionError):  # Not JSON, which translating reports.
        return 0, set()
    return len(text), set(_REFERENCE.findall(text))
