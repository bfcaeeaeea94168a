"""The one place that decides which tools a user may use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from uuid import UUID

from django.db import connection

from tools.models import Assistant, Rule, Tool, User
from tools.registry.cache import Catalogue, catalogue

# One statement, so that the account, its groups and the registry are seen at the same instant.
_RIGHTS = """
    SELECT is_active AND (access_until IS NULL OR access_until > statement_timestamp()),
           tools_enabled,
           ARRAY(SELECT group_id FROM tools_user_groups WHERE user_id = tools_user.id),
           (SELECT version FROM tools_registryversion)
    FROM tools_user WHERE id = %s
"""


@dataclass(frozen=True, eq=False)
class Permitted:
    tools: Mapping[str, Tool] = field(default_factory=dict)  # By name, in name order.
    version: UUID | None = None
    tools_on: bool = False
    assistant: Assistant | None = None  # The one that was asked for, if the user may use it.

    @cached_property
    def tokens(self) -> int:
        """What sending every one of them would cost."""
        return sum(tool.tokens for tool in self.tools.values())


@dataclass(frozen=True)
class Rights:
    """A user's account and groups, and the registry's version, at one instant."""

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

    def tools(self, assistant_id: int | None = None) -> Permitted:
        """The tools, each carrying the rules that the user is under.

        A superuser has no implicit grants. An assistant narrows the tools, and one that is
        disabled, deleted or not the user's leaves none.
        """
        assistant = self.assistant(assistant_id)
        if not self.is_active or (assistant_id is not None and not assistant):
            return Permitted()
        if self.preference is False:
            return Permitted(assistant=assistant)
        registry = catalogue(self.version)
        return _views(registry)(
            frozenset(group for group in self.groups if group in registry.by_group),
            self.user_id if self.user_id in registry.by_user else None,
            tuple(rule for rule in registry.rules if rule.is_for(self.groups)),
            assistant,
        )


def rights_of(user: User) -> Rights:
    """Postgres is asked every time, never the `user` object, so a revocation holds at once."""
    with connection.cursor() as cursor:
        cursor.execute(_RIGHTS, [user.pk])
        return Rights(user.pk, *cursor.fetchone() or (False, None, [], None))


def permitted_tools(user: User, assistant_id: int | None = None) -> Permitted:
    """The tools that this user may use right now."""
    return rights_of(user).tools(assistant_id)


@lru_cache(maxsize=1)
def _views(registry: Catalogue) -> Callable[..., Permitted]:
    """Users with the same grants share one answer, which dies with this copy of the registry."""

    @cache
    def bound(tool: Tool, rules: tuple[Rule, ...]) -> Tool:
        own = tuple(rule for rule in rules if rule.covers(tool=tool.name, source=tool.source.name))
        return tool.under(own) if own else tool

    @lru_cache(maxsize=256)
    def view(
        groups: frozenset[int],
        user: int | None,
        rules: tuple[Rule, ...],
        assistant: Assistant | None,
    ) -> Permitted:
        ids = set().union(*(registry.by_group[group] for group in groups))
        if user is not None:
            ids |= registry.by_user[user]
        tools = {
            name: bound(tool, rules) if rules else tool
            for name, tool in registry.tools.items()
            if tool.pk in ids
            and (assistant is None or assistant.covers(tool=name, source=tool.source.name))
        }
        return Permitted(tools, registry.version, tools_on=True, assistant=assistant)

    return view
