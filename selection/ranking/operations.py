"""Infers a tool's action, subject and identifiers from its name, method and path."""

import re
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from selection.ranking import text


class Action(IntEnum):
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
_IDENTIFIERS = frozenset(text.terms("id gid uuid guid uri pk slug sha number token key"))
_PLACEHOLDER = re.compile(r"\{[^}]*\}")


class ToolOperation(NamedTuple):
    action: Action
    nouns: tuple[str, ...]  # The words of its name, less the verbs.
    path: str  # With {} for each placeholder. Empty unless it is an HTTP operation.
    identifies: tuple[str, ...]  # As terms, the things whose identifiers it takes.

    @property
    def collection(self) -> str:
        return self.path.removesuffix("/{}")

    @property
    def identifiers(self) -> int:
        """How many identifiers a call of the tool must be given."""
        return max(self.path.count("{"), len(self.identifies))

    @property
    def parents(self) -> list[str]:
        """The prefixes of the operation's path, shortest first."""
        return [self.path[: slash.start()] for slash in re.finditer("(?<=.)/", self.path)]


def operation_of(name: str, schema: Mapping[str, Any], binding: Mapping[str, Any]) -> ToolOperation:
    path = _PLACEHOLDER.sub("{}", str(binding.get("path", "")).partition("?")[0]).rstrip("/")
    words = text.words(name) or [name]
    nouns = [word for word in words if word not in _VERBS and word not in text.STOP_WORDS]
    action = _action(words, str(binding.get("method", "")), path)
    return ToolOperation(
        action, tuple(dict.fromkeys(nouns or words)), path, _identified(schema, nouns)
    )


def _action(words: list[str], method: str, path: str) -> Action:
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


def _identified(schema: Mapping[str, Any], nouns: list[str]) -> tuple[str, ...]:
    """List the things whose identifiers a tool requires: "film" for `film_id`.

    A bare `id` is taken to identify the first noun of the tool's name.
    """
    things = []
    for parameter in text.parameters(schema):
        *thing, last = text.terms(parameter) or [""]
        if last in _IDENTIFIERS and parameter in schema.get("required", []):
            things += thing[-1:] or text.terms(" ".join(nouns))[:1]
    return tuple(dict.fromkeys(things))
