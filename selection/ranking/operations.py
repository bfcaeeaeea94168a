"""Infers a tool's action, subject and identifiers from its name, method and path."""

import re
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from selection.ranking import text


class Action(IntEnum):
    """The kind of thing that a tool does to a record."""

    GET = 0
    LIST = 1
    CREATE = 2
    UPDATE = 3
    DELETE = 4
    OTHER = 5


# How people ask for each action, whatever it acts on. A message is compared with these by meaning,
# so they serve every language that the embedding model reads.
PHRASES = {
    Action.GET: "show me the details of it; what is its status?; how is that one doing?; "
    "who owns this?; is it done yet?; get one by its id",
    Action.LIST: "list all of them; which ones are there?; what do we have?; search for it; "
    "find the ones about this; show me the recent ones; any new ones?; how many are there?",
    Action.CREATE: "create a new one; add one; make a new one called this; set up a new one; "
    "start one; post this; send it",
    Action.UPDATE: "change it to this; rename it; update it; edit that; set it to that value; "
    "mark it as done; turn it off; move it there; assign it to her; close it",
    Action.DELETE: "delete it; remove that; get rid of it; take it off; undo it; "
    "we don't need it any more",
}
_VERBS = {
    verb: action
    for action, verbs in {
        Action.GET: "get show fetch retrieve read view check describe",
        Action.LIST: "list search find query lookup browse",
        Action.CREATE: "create add new make post insert send open start submit upload",
        Action.UPDATE: "update edit set change modify patch put rename replace move",
        Action.DELETE: "delete remove destroy drop clear revoke cancel",
    }.items()
    for verb in verbs.split()
}
_BY_METHOD = {"PUT": Action.UPDATE, "PATCH": Action.UPDATE, "DELETE": Action.DELETE}
_IDENTIFIERS = frozenset(text.terms("id gid uuid guid uri pk slug sha number key"))
_PLACEHOLDER = re.compile(r"\{([^}]*)\}")
_DESCRIBED_AS_ID = re.compile(r"(?i)\b(ids?|identifiers?|uris?)\b")
_SEARCHES = frozenset(["search", "find", "lookup", "query"])
_OWN = frozenset(["me", "self", "whoami", "myself"])
_USER = frozenset(text.terms("user account"))


class Identifier(NamedTuple):
    """An argument that identifies a record, such as `film_id`, which may need looking up first."""

    thing: frozenset[str]  # The terms for what it identifies.
    required: bool
    collection: str = ""  # If it is part of a path, the path before it.


class ToolOperation(NamedTuple):
    """What a tool does, to which kind of record, and which identifiers a call requires."""

    action: Action
    nouns: tuple[str, ...]  # The words of its name, less the verbs.
    path: str  # With {} for each placeholder. Empty unless it is an HTTP operation.
    takes: tuple[Identifier, ...]  # The required ones first.
    required: frozenset[frozenset[str]]  # The things whose identifiers it must be given.
    about: frozenset[str]  # The terms for what it reads. Empty for a write.
    finds: frozenset[str]  # Those of them that it returns without being given their identifiers.
    searches: bool  # Whether it finds things by a text.

    @property
    def identifiers(self) -> int:
        """The number of identifiers that a call of the tool requires."""
        return max(self.path.count("{"), len(self.required))


def operation_of(name: str, schema: Mapping[str, Any], binding: Mapping[str, Any]) -> ToolOperation:
    """Infer a tool's action, subject and identifiers from its name, schema and HTTP route."""
    route = str(binding.get("path", "")).partition("?")[0].rstrip("/")
    path = _PLACEHOLDER.sub("{}", route)
    words = text.words(name) or [name]
    nouns = [word for word in words if word not in _VERBS and word not in text.STOP_WORDS]
    action = _action(words, str(binding.get("method", "")), path)
    named = _record_terms(" ".join(nouns))
    takes = _identifiers(schema, route, named)
    searches = action == Action.LIST and not _SEARCHES.isdisjoint(words)
    finds = set((_record_terms(path) or named)[-1:] if action == Action.LIST else ())
    if searches:  # A general search is told what to find by a required choice.
        required = (text.parameters(schema).get(key, {}) for key in text.required(schema))
        finds.update(text.terms(" ".join(map(text.choices, required))))
    if action == Action.GET and not takes:  # The one of its kind, such as the caller's account.
        finds.update(named[-1:], () if _OWN.isdisjoint([*words, *text.words(path)]) else _USER)
    return ToolOperation(
        action=action,
        nouns=tuple(dict.fromkeys(nouns or words)),
        path=path,
        takes=takes,
        required=frozenset(each.thing for each in takes if each.required),
        about=frozenset([*named, *finds] if action <= Action.LIST else ()),
        finds=frozenset(finds),
        searches=searches,
    )


def _action(words: list[str], method: str, path: str) -> Action:
    """Classify a tool as get, list, create, update, delete or other, by its method and name."""
    named = [_VERBS[word] for word in words if word in _VERBS]
    plural = words[-1].endswith("s") or path.endswith("s")
    if method in ("GET", "HEAD"):
        many = (plural or Action.LIST in named) and not path.endswith("}")
        return Action.LIST if many else Action.GET
    # APIs use POST and PUT for anything, so there the name knows better.
    if method in ("PATCH", "DELETE") or not named or (method and named[0] == Action.GET):
        return _BY_METHOD.get(method, Action.OTHER)
    many = plural or Action.LIST in named
    return Action.LIST if named[0] == Action.GET and many else named[0]


def _identifiers(schema: Mapping[str, Any], route: str, named: list[str]) -> tuple[Identifier, ...]:
    """List the identifiers that a tool takes: those in its path, last first, then the others."""
    found, placeholders = [], list(_PLACEHOLDER.finditer(route))
    for place in reversed(placeholders):
        above = _PLACEHOLDER.sub("{}", route[: place.start()]).rstrip("/")
        thing = _record_terms(place[1])[-1:] if text.terms(place[1])[1:] else []
        found.append(Identifier(frozenset(thing or _record_terms(above)[-1:]), True, above))
    in_path = {place[1] for place in placeholders}
    for name, about in text.parameters(schema).items():
        if name not in in_path:
            thing = _identified_record(name, about, named)
            found.append(Identifier(frozenset(thing), name in text.required(schema)))
    distinct: dict[frozenset[str], Identifier] = {}
    for each in sorted(found, key=lambda each: not each.required):
        distinct.setdefault(each.thing, each)
    return tuple(each for each in distinct.values() if each.thing)


def _identified_record(parameter: str, about: Mapping[str, Any], named: list[str]) -> list[str]:
    """Return the terms for the record that a parameter identifies: "film" for `film_id`.

    A parameter such as `title` identifies nothing. A bare `id` identifies the nouns of the tool's
    name that the parameter's description repeats, or else all of them. The name's first word is
    often the service's, so repeating that one doesn't count.
    """
    description, own = str(about.get("description", ""))[:100], _record_terms(parameter)
    if own[-1:] == ["token"]:
        return ["token"]
    if _IDENTIFIERS.isdisjoint(text.terms(parameter)[-1:]):
        is_id = _DESCRIBED_AS_ID.search(description) or about.get("type") == "integer"
        return own[-1:] if is_id else []
    return own[-1:] or [term for term in text.terms(description) if term in named[1:]] or named


def _record_terms(name: str) -> list[str]:
    """Split a name or path into search terms, leaving out words such as "id" and "key"."""
    return [term for term in text.terms(name) if term not in _IDENTIFIERS]
