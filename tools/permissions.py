"""The one place that decides which tools a user may use."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import NamedTuple
from uuid import UUID

from django.db import connection

from tools.models import Assistant, Rule, Tool, User
from tools.registry.cache import Catalogue, catalogue

# One statement, so that the account, its groups and the registry are seen at the same instant.
_RIGHTS = """
    SELECT id,
           is_active AND (access_until IS NULL OR access_until > statement_timestamp()),
           tools_enabled,
           ARRAY(SELECT group_id FROM tools_user_groups WHERE user_id = tools_user.id),
           (SELECT version FROM tools_registryversion)
    FROM tools_user WHERE id = ANY(%s)
"""


@dataclass(frozen=True, eq=False)
class Permitted:
    """The tools that one user may use, at one version of the registry."""

    tools: Mapping[str, Tool] = field(default_factory=dict)  # By name, in name order.
    version: UUID | None = None
    tools_on: bool = False
    assistant: Assistant | None = None  # The one that was asked for, if the user may use it.

    @cached_property
    def tokens(self) -> int:
        """The estimated tokens of all these tools' schemas."""
        return sum(tool.tokens for tool in self.tools.values())


@dataclass(frozen=True)
class Rights:
    """A snapshot of a user's account status and groups, from which their tools are worked out."""

    user_id: int
    is_active: bool
    preference: bool | None  # For using tools. None means that the user never chose.
    groups: list[int]
    version: UUID | None

    @property
    def assistants(self) -> list[Assistant]:
        enabled = catalogue(self.version).assistants if self.is_active else ()
        return [one for one in enabled if one.is_for(self.groups)]

    def assistant(self, id: int | None) -> Assistant | None:
        return None if id is None else next((a for a in self.assistants if a.pk == id), None)

    def assistant_named(self, name: str) -> Assistant | None:
        return next((one for one in self.assistants if one.name == name), None)

    def tools(self, assistant_id: int | None = None) -> Permitted:
        """The tools that the user may use, each carrying the rules that apply to them.

        A superuser has no implicit grants. An assistant narrows the tools, and one that is
        disabled, deleted or not the user's leaves none.
        """
        if scope := self._scope(assistant_id):
            return _views(scope.registry)(scope)
        return Permitted(assistant=self.assistant(assistant_id))

    def tool(self, name: str, assistant_id: int | None = None) -> Tool | None:
        """The named tool if the user may use it, found without listing all their tools."""
        scope = self._scope(assistant_id)
        tool = scope.registry.tools.get(name) if scope else None
        return scope.narrow([tool], Tool.under).get(name) if scope and tool else None

    def _scope(self, assistant_id: int | None) -> "_Scope | None":
        """Gather the grants, rules and assistant that apply to the user. None if tools are off."""
        if not self.is_active or self.preference is False:
            return None
        registry = catalogue(self.version)  # Only once: a second look may find a later one.
        assistant = next((one for one in registry.assistants if one.pk == assistant_id), None)
        if assistant_id is not None and not (assistant and assistant.is_for(self.groups)):
            return None
        return _Scope(
            registry,
            frozenset(group for group in self.groups if group in registry.by_group),
            self.user_id if self.user_id in registry.by_user else None,
            tuple(rule for rule in registry.rules if rule.is_for(self.groups)),
            assistant,
        )


def rights_of_each(user_ids: Collection[int]) -> dict[int, Rights]:
    """Fetch each user's current account status and groups in one query, by user id."""
    if not user_ids:
        return {}
    with connection.cursor() as cursor:
        cursor.execute(_RIGHTS, [list(user_ids)])
        found = {row[0]: Rights(*row) for row in cursor.fetchall()}
    return {id: found.get(id) or Rights(id, False, None, [], None) for id in user_ids}


def rights_of(user: User) -> Rights:
    return rights_of_each([user.pk])[user.pk]


def permitted_tools(user: User, assistant_id: int | None = None) -> Permitted:
    """The tools that this user may use right now."""
    return rights_of(user).tools(assistant_id)


class _Scope(NamedTuple):
    """The grants, rules and assistant that decide a user's tools. It serves as a cache key."""

    registry: Catalogue
    groups: frozenset[int]  # Only those that have grants.
    user: int | None  # Only if they have grants of their own.
    rules: tuple[Rule, ...]
    assistant: Assistant | None

    def narrow(
        self, tools: Collection[Tool], under: Callable[[Tool, tuple[Rule, ...]], Tool]
    ) -> dict[str, Tool]:
        """Filter tools to the permitted ones, by name, attaching their rules with `under`."""
        registry, groups, user, rules, assistant = self
        grants = [registry.by_group[group] for group in groups]
        grants += [] if user is None else [registry.by_user[user]]
        ungranted = {tool.id for tool in tools}.difference(*grants)

        permitted = {}
        for tool in tools:
            if tool.id in ungranted or (assistant and not assistant.applies_to(tool)):
                continue
            own = tuple(rule for rule in rules if rule.applies_to(tool))
            if not any(rule.withholds(tool) for rule in own):
                permitted[tool.name] = under(tool, own) if own else tool
        return permitted


@lru_cache(maxsize=1)
def _views(registry: Catalogue) -> Callable[[_Scope], Permitted]:
    """Return a cached function that lists a scope's permitted tools in this registry snapshot."""
    under = cache(Tool.under)

    @lru_cache(maxsize=256)
    def view(scope: _Scope) -> Permitted:
        tools = scope.narrow(registry.tools.values(), under)
        return Permitted(tools, registry.version, tools_on=True, assistant=scope.assistant)

    return view
