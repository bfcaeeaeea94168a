"""Secrets that are stored in clear, as part of a URL's path or in a model's header.

A file has `${NAME}` in their place. Webhooks and hosted MCP servers often take their key this way.
"""

import re

from assistant.configuration.mistakes import Mistake, at
from assistant.configuration.variables import Slot, Variables
from assistant.models.connected_model import KEY_PLACEHOLDER
from tools.credentials.recognition import is_secret

_VARIABLE = re.compile(r"\$\{([^}]*)\}")
_URL = re.compile(r"((?:\w+://[^/?]*)?)([^?]*)(.*)", re.DOTALL)  # The origin may be absent.
# A long run of letters with digits among them, or a UUID.
_RANDOM = re.compile(r"(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{16,}|[\da-f]{8}(-[\da-f]{4}){4}", re.I)


def hide_in_path(url: str, label: str, variables: Variables) -> str:
    """The URL, with a variable for each part of its path that came from one or looks like a key."""
    origin, parts, query = _split(url)
    shown = []
    for position, part in enumerate(parts):
        slot = _path_slot(label, origin, parts[:position])
        is_hidden = variables.knows(slot) or _RANDOM.search(part)
        shown.append(_reference(slot, variables) if is_hidden else part)
    return f"{origin}{'/'.join(shown)}{query}"


def fill_path(url: str, label: str, variables: Variables, *, stored: str) -> str:
    """The reverse of `hide_in_path`. A stored key is kept only if the rest of its path is."""
    (origin, parts, query), (old_origin, old_parts, _) = _split(url), _split(stored)
    is_same = (origin, len(parts)) == (old_origin, len(old_parts)) and all(
        new == old or _VARIABLE.fullmatch(new) for new, old in zip(parts, old_parts, strict=True)
    )
    for position, part in enumerate(parts):
        slot = _path_slot(label, origin, parts[:position])
        if variable := _VARIABLE.fullmatch(part):
            kept = old_parts[position] if is_same else ""
            parts[position] = variables.read(variable[1], slot, stored=kept)
            if re.search(r"[/?#]", parts[position]):
                raise Mistake("A variable's value can't hold /, ? or #. Use one for each part.")
        else:
            is_new = old_parts[position : position + 1] != [part]
            variables.written_out(slot, is_new_secret=is_new and bool(_RANDOM.search(part)))
    if _VARIABLE.search(filled := f"{origin}{'/'.join(parts)}{query}"):
        raise Mistake("A variable can only be a whole part of the path, as in /hooks/${KEY}/send.")
    return filled


def hide_headers(headers: dict[str, str], slot: Slot, variables: Variables) -> dict[str, str]:
    return {
        name: _reference(slot.part(name), variables)
        if variables.knows(slot.part(name)) or _is_secret_header(name, value)
        else value
        for name, value in headers.items()
    }


def fill_headers(
    headers: dict[str, str], slot: Slot, variables: Variables, *, stored: dict[str, str]
) -> dict[str, str]:
    filled = dict(headers)
    for name, value in headers.items():
        with at(name):
            if variable := _VARIABLE.fullmatch(value):
                kept = stored.get(name, "")
                filled[name] = variables.read(variable[1], slot.part(name), stored=kept)
            elif _VARIABLE.search(value.replace(KEY_PLACEHOLDER, "")):
                raise Mistake("A variable can only be the whole value.")
            else:
                is_new_secret = value != stored.get(name) and _is_secret_header(name, value)
                variables.written_out(slot.part(name), is_new_secret=is_new_secret)
    return filled


def _is_secret_header(name: str, value: str) -> bool:
    """Only the name is judged, since values such as anthropic-beta's look like keys."""
    return KEY_PLACEHOLDER not in value and is_secret(name, "")


def _reference(slot: Slot, variables: Variables) -> str:
    return f"${{{variables.name_for(slot)}}}"


def _split(url: str) -> tuple[str, list[str], str]:
    _, origin, path, query, *_ = _URL.split(url, maxsplit=1)
    return origin, path.split("/"), query


def _path_slot(label: str, origin: str, before: list[str]) -> Slot:
    return Slot(f"{label} part {len(before)}", origin + "/".join(before))
