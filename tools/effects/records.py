"""Reading a service's records: their names, and their fields in the form that a write takes."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from django.utils.text import Truncator

from tools.text import json_start

NAME_CHARACTERS = 160
_NAME_KEYS = ("title", "subject", "summary", "full_name", "display_name", "displayName", "name")
_LOGIN_KEYS = ("login", "username")
_OTHER_NUMBERS = ("number", "iid", "index")  # A write may mean one of these where it seems an id.
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


class Unsure(Exception):
    """Raised when a value can't be read from a service's answer with certainty."""


def parse(text: str) -> Any:
    """Parse the JSON in a tool's result, ignoring text around it. May raise `Unsure`."""
    try:
        return json.JSONDecoder().raw_decode(text, json_start(text))[0]
    except (ValueError, RecursionError):
        raise Unsure from None


def kind_of(name: str) -> str:
    """The last word of a name, in the singular and without "id": `label` for `labelIds`."""
    words = [word.lower() for word in _WORD.findall(name) if word.lower() not in ("id", "ids")]
    return re.sub(r"ies$", "y", words[-1]).removesuffix("s") if words else ""


def is_id_name(name: str) -> bool:
    return [word.lower() for word in _WORD.findall(name)[-1:]] in (["id"], ["ids"])


def unwrapped(answer: Any) -> Mapping[str, Any]:
    """Return the record in an answer, removing a wrapper like `{"data": {…}}`. {} if none."""
    if not isinstance(answer, dict):
        return {}
    inner = [value for value in answer.values() if isinstance(value, dict)]
    is_wrapper = len(inner) == 1 and len(answer) <= 3 and "id" not in answer
    return inner[0] if is_wrapper and not name_of(answer) else answer


def name_of(record: Mapping[str, Any]) -> str | None:
    """A record's display name, taken from a field such as `title` or `name`, or None."""
    places = (record, record.get("fields"), record.get("attributes"))
    for fields in (place for place in places if isinstance(place, dict)):
        for key in (*_NAME_KEYS, *_LOGIN_KEYS):
            if isinstance(name := fields.get(key), str) and name.strip():
                return Truncator(" ".join(name.split())).chars(NAME_CHARACTERS)
    return None


def records_in(value: Any, kind: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yield (kind, object) for each object with an id. A nested one's kind comes from its key."""
    if isinstance(value, list):
        for item in value:
            yield from records_in(item, kind)
    elif isinstance(value, dict):
        if isinstance(value.get("id"), int | str):
            yield kind, value
        for key, inner in value.items():
            is_envelope = "id" not in value and key in ("data", "items", "results", "values")
            yield from records_in(inner, kind if is_envelope else kind_of(key))


def is_known_by_id(record: Mapping[str, Any], argument: str) -> bool:
    """Whether the argument surely refers to the record's `id`, not its `number` or `iid`."""
    return is_id_name(argument) or not any(key in record for key in _OTHER_NUMBERS)


def present_value(answer: Any, argument: str, given: Any, schema: Any) -> Any:
    """Read a record's current value for an argument, in the form of `given`. May raise `Unsure`.

    A record holds whole objects where a write takes their ids or logins.
    """
    plain = re.sub(r"_?([iI]d)(s?)$", r"\2", argument) if is_id_name(argument) else argument
    for record in (answer, unwrapped(answer)):
        for key in (argument, plain) if isinstance(record, dict) else ():
            if key in record and record[key] is unwrapped(answer) and isinstance(given, dict):
                fields = schema.get("properties", {}) if isinstance(schema, dict) else {}
                # The argument is the record itself, of which a write sets only the fields given.
                return {
                    k: present_value(record[key], k, v, fields.get(k)) for k, v in given.items()
                }
            if key in record:
                return _in_form_of(record[key], argument, given, schema)
    raise Unsure


def _in_form_of(value: Any, argument: str, given: Any, schema: Any) -> Any:
    schema = schema if isinstance(schema, dict) else {}
    if isinstance(given, list):
        if not isinstance(value, list | None):
            raise Unsure
        sample = given[0] if given else None
        return [_in_form_of(item, argument, sample, schema.get("items")) for item in value or ()]
    if isinstance(given, dict):  # Whole, since the new object may replace all of it.
        if not isinstance(value, dict | None):
            raise Unsure
        return value
    wanted = {"string": str, "integer": int}.get(str(schema.get("type"))) if given is None else None
    wanted = wanted or type(given)
    if isinstance(value, dict):
        return _reference_to(value, argument, wanted)
    is_number = {type(value), wanted} == {int, float}
    is_alike = value is None or given is None or type(value) is wanted or is_number
    if isinstance(value, list) or not is_alike:
        raise Unsure
    return value


def _reference_to(record: Mapping[str, Any], argument: str, wanted: type) -> Any:
    """Return the record's id, login or name, whichever an argument of the wanted type takes."""
    keys: tuple[str, ...] = ()
    if is_id_name(argument) or (wanted is int and is_known_by_id(record, argument)):
        keys = ("id",)
    elif wanted is str and not isinstance(record.get("id"), str):
        keys = _LOGIN_KEYS if record.keys() & {"slug", "key", "code"} else (*_LOGIN_KEYS, "name")
    for key in keys:
        if type(record.get(key)) is wanted:
            return record[key]
    raise Unsure
