"""Tracing a call's values to earlier messages, results and files, and finding names for ids."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, NamedTuple
from uuid import UUID

from tools.effects import records
from tools.effects.reads import kind_of_argument, kind_of_results
from tools.models import Call, Channel, StoredItem, Tool
from tools.permissions import Permitted
from tools.results import storage
from tools.text import json_start

MOST_RESULTS, MOST_CHARACTERS = 1000, 20_000_000  # The newest are read, up to either.
SHORTEST_TRACED, PASSAGE_MARGIN = 3, 120
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|https?://[^\s<>\"')\]]*[\w/]")


class Provenance(NamedTuple):
    """Where an argument's value came from: the user, a result's field, free text or the model."""

    origin: Literal["user", "field", "text", "model"]
    passage: str = ""
    found_in: str = ""


class _Seen(NamedTuple):
    """The content of one earlier tool result or file."""

    name: str
    content: Any  # Parsed JSON, or else text.
    tool: Tool | None = None
    arguments: Mapping[str, Any] = {}


def scalars_in(value: Any, pointer: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the JSON pointer and value of each string, number, boolean and null in a JSON value."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from scalars_in(inner, f"{pointer}/{key.replace('~', '~0').replace('/', '~1')}")
    elif isinstance(value, list):
        for place, inner in enumerate(value):
            yield from scalars_in(inner, f"{pointer}/{place}")
    else:
        yield pointer, value


class Evidence:
    """A searchable view of the user's messages and a workspace's results and files, loaded once.

    Without a workspace, it knows only the look-ups that are added to it.
    """

    def __init__(
        self,
        workspace_id: UUID | None,
        *,
        typed: Sequence[str],
        permitted: Permitted,
        quoted: Sequence[str] = (),
    ) -> None:
        self._workspace_id, self._permitted = workspace_id, permitted
        self._typed = "\n".join(typed).lower()
        self._quoted = [_Seen("the client's history", list(quoted))] if quoted else []
        self._traced: dict[str, Provenance] = {}

    def provenance(self, value: Any, tool: Tool) -> Provenance:
        """Find where one scalar argument value of a call to the tool came from."""
        text = str(value).strip().lower()
        if text not in self._traced:
            self._traced[text] = self._trace(text)
        found = self._traced[text]
        is_choice = isinstance(value, bool | None) or text in _choices_of(tool)
        return Provenance("model") if found.origin == "text" and is_choice else found

    def name_of(
        self, write: Tool, arguments: Mapping[str, Any], argument: str, id: Any
    ) -> str | None:
        """The display name of the record with this id, or None if unknown or ambiguous."""
        key = (write.source_id, kind_of_argument(write, argument), str(id))
        names = {
            records.name_of(record)
            for record, scope in self._records.get(key, ())
            if records.is_known_by_id(record, argument)
            and all(arguments.get(name, value) == value for name, value in scope.items())
        } - {None, str(id)}
        return names.pop() if len(names) == 1 else None

    def add_look_up(self, tool: Tool, arguments: Mapping[str, Any], answer: Any) -> None:
        """Index the records that a look-up returned, so that their ids can be shown as names.

        A look-up is never reported as the place that an argument's value came from.
        """
        _index(self._records, _Seen(tool.name, answer, tool, arguments))

    def _trace(self, text: str) -> Provenance:
        if _find_word(text, self._typed) >= 0:
            return Provenance("user")
        if text in self._fields:
            return Provenance("field")
        for part in dict.fromkeys([text, *_ADDRESS.findall(text[:100_000])]):
            is_known = part in self._fields or _find_word(part, self._typed) >= 0
            if is_known or len(part) < SHORTEST_TRACED:
                continue
            for name, whole, lowered in self._texts:
                if (at := _find_word(part, lowered)) >= 0:
                    start, end = max(0, at - PASSAGE_MARGIN), at + min(len(part), 200)
                    before, after = whole[start:at], whole[at : end + PASSAGE_MARGIN]
                    passage = before.rpartition("\0")[2] + after.partition("\0")[0]
                    return Provenance("text", passage.strip(), name)
        return Provenance("model")

    @cached_property
    def _fields(self) -> set[str]:
        """The set of all scalar values in earlier results, as lower-case text."""
        values = (value for seen in self._seen for _, value in scalars_in(seen.content))
        return {str(value).strip().lower() for value in values}

    @cached_property
    def _texts(self) -> list[tuple[str, str, str]]:
        """List (name, text, lower-case text) for each result, with its strings joined by NUL."""
        seen = self._seen + self._quoted
        strings = ((v for _, v in scalars_in(s.content) if isinstance(v, str)) for s in seen)
        joined = ("\0".join(dict.fromkeys(each)) for each in strings)
        return [(s.name, text, text.lower()) for s, text in zip(seen, joined, strict=True)]

    @cached_property
    def _records(self) -> dict[tuple[int, str, str], list[Any]]:
        index: dict[tuple[int, str, str], list[Any]] = defaultdict(list)
        for seen in self._seen:
            _index(index, seen)
        return index

    @cached_property
    def _seen(self) -> list[_Seen]:
        found, room = [], MOST_CHARACTERS
        for name, text, tool, arguments in self._stored():
            content: Any = text
            with suppress(records.Unsure):
                content = [text[: json_start(text)], records.parse(text)]
            found.append(_Seen(name, content, tool, arguments))
            if (room := room - len(text)) < 0:
                break
        return found

    def _stored(self) -> Iterator[tuple[str, str, Tool | None, Mapping[str, Any]]]:
        """Yield (name, text, tool, arguments) for the workspace's files and newest results."""
        if self._workspace_id is None:
            return
        items = {str(item.pk): item for item in storage.items_in(self._workspace_id)}
        for item in items.values():
            if item.kind == StoredItem.Kind.FILE and item.sources:
                yield item.name, _text_of(item), None, {}
        answered = Call.objects.filter(
            workspace=self._workspace_id, state__in=[Call.State.DONE, Call.State.FAILED]
        )
        answered = answered.exclude(source_name="").exclude(channel=Channel.LOOK_UP)
        answered = answered.only("name", "arguments", "result", "stored").order_by("-created")
        for call in answered[:MOST_RESULTS].iterator(50):
            ids = (e["id"] for e in call.stored if (e["role"], e["kind"]) == ("returned", "result"))
            whole = items.get(next(ids, ""))
            tool = self._permitted.tools.get(call.name)
            yield call.name, _text_of(whole) if whole else call.result, tool, call.arguments or {}


def _text_of(item: StoredItem) -> str:
    try:
        is_result = item.kind == StoredItem.Kind.RESULT
        return storage.read_bytes(item).decode() if is_result else item.text
    except OSError:  # It has expired since it was listed, or is missing from storage.
        return ""


def _index(index: dict[tuple[int, str, str], list[Any]], seen: _Seen) -> None:
    """Add a result's records to the index by source, kind and id, with the read's arguments."""
    if seen.tool:
        required = seen.tool.input_schema.get("required", ())
        scope = {name: value for name, value in seen.arguments.items() if name in required}
        for kind, record in records.records_in(seen.content, kind_of_results(seen.tool)):
            index[seen.tool.source_id, kind, str(record["id"])].append((record, scope))


def _choices_of(tool: Tool) -> set[str]:
    """All the enum values in the tool's input schema, in lower case."""
    offered = (v for pointer, v in scalars_in(tool.input_schema) if "/enum/" in pointer)
    return {str(value).lower() for value in offered}


def _find_word(needle: str, text: str) -> int:
    """The index of the first whole-word occurrence of `needle` in `text`, or -1."""
    at = text.find(needle) if needle else -1
    while at >= 0:
        end = at + len(needle)
        is_joined = re.fullmatch(r"(?s).?\w|\w[.@-]", text[max(0, at - 2) : at])
        if not is_joined and not re.match(r"[.@-]?\w", text[end : end + 2]):
            return at
        at = text.find(needle, at + 1)
    return -1
