"""The one place that decides which tools a user may use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from uuid import UUID

from django.db import connection

from tools.models import Tool, User
from tools.registry.cache import Catalogue, catalogue

# One statement, so that the account, its groups and the registry are seen at the same instant.
_STANDING = """
    SELECT is_active, tools_enabled,
           ARRAY(SELECT group_id FROM tools_user_groups WHERE user_id = tools_user.id),
           (SELECT version FROM tools_registryversion)
    FROM tools_user WHERE id = %s
"""


@dataclass(frozen=True, eq=False)
class Permitted:
    tools: Mapping[str, Tool] = field(default_factory=dict)  # By name, in name order.
    version: UUID | None = None
    tools_on: bool = False

    @cached_property
    def tokens(self) -> int:
        """What sending every one of them would cost."""
        return sum(tool.tokens for tool in self.tools.values())


def permitted_tools(user: User) -> Permitted:
    """The tools that this user may use right now. A superuser has no implicit grants.

    Postgres is asked every time, never the `user` object, so a revocation holds from the next call.
    """
    with connection.cursor() as cursor:
        cursor.execute(_STANDING, [user.pk])
        is_active, preference, groups, version = cursor.fetchone() or (False, None, [], None)
    # None means that the user never chose. Only an explicit False opts out.
    if not is_active or preference is False:
        return Permitted()
    registry = catalogue(version)
    granted_groups = frozenset(group for group in groups if group in registry.by_group)
    return _views(registry)(granted_groups, user.pk if user.pk in registry.by_user else None)


@lru_cache(maxsize=1)
def _views(registry: Catalogue) -> Callable[[frozenset[int], int | None], Permitted]:
    """Users with the same grants share one answer, which dies with this copy of the registry."""

    @lru_cache(maxsize=256)
    def view(groups: frozenset[int], user: int | None) -> Permitted:
        ids = set().union(*(registry.by_group[group] for group in groups))
        if user is not None:
            ids |= registry.by_user[user]
        tools = {name: tool for name, tool in registry.tools.items() if tool.pk in ids}
        return Permitted(tools, registry.version, tools_on=True)

    return view
