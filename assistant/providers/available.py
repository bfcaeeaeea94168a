"""Lists the site's models, and decides who may use each.

Each process keeps the admins' models in memory under the registry version, which triggers change
on any write to them.
"""

from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from django.conf import settings

from assistant.embedded.model import EMBEDDED_DEFAULT, NOT_NEEDED
from assistant.models.connected_model import KEY_PLACEHOLDER, ConnectedModel
from assistant.providers.environment import environment_models
from assistant.providers.model import (
    UNKNOWN_CONTEXT_TOKENS,
    ChatModel,
    default_added_tools,
    key_headers,
)
from assistant.providers.prices import price_list_entry, stated_price
from tools.encryption import UnusableSecret, require_decrypted
from tools.models import User
from tools.permissions import Rights, rights_of
from tools.registry.cache import current_version

NO_MODEL = ChatModel("", "openai-chat", "", problem="No model has been set up for you yet.")


class _Row(NamedTuple):
    model: ChatModel
    is_default: bool
    groups: frozenset[int] | None  # None means everyone.


def permitted_models(user: User) -> list[ChatModel]:
    """The models that this user may use right now. The first is their default."""
    return models_for(rights_of(user))


def models_for(rights: Rights) -> list[ChatModel]:
    """The chat models that a user with these rights may use, with their default first."""
    rows, groups = _rows(rights.version), set(rights.groups)
    return _in_order([row for row in rows if row.groups is None or row.groups & groups])


def all_models() -> list[ChatModel]:
    """All of the site's chat models, whoever may use them, with the default first."""
    return _in_order(_rows(current_version()))


def resolve(row: ConnectedModel) -> ChatModel:
    """Build a ChatModel, with its key and price, from a ConnectedModel, saved or not."""
    listed = price_list_entry(row.model, row.base_url)
    price = listed.price
    if row.input_price is not None and row.output_price is not None:
        cached = row.input_price if row.cached_price is None else row.cached_price
        price = stated_price(*map(Decimal, (row.input_price, cached, row.output_price)))
    model = ChatModel(
        name=row.name,
        wire=row.wire,
        id=row.model,
        base_url=row.base_url,
        options=row.options,
        context_tokens=row.context_tokens or listed.context_tokens or UNKNOWN_CONTEXT_TOKENS,
        takes_media=row.takes_images,
        added_tools=row.added_tools or default_added_tools(row.wire, row.model, row.base_url),
        price=price,
    )
    try:
        require_decrypted(row.base_url, row.headers, row.options)
        key = row.key()
    except UnusableSecret as error:
        return replace(model, problem=str(error))
    headers = {name: value.replace(KEY_PLACEHOLDER, key) for name, value in row.headers.items()}
    if not any(KEY_PLACEHOLDER in value for value in row.headers.values()):
        headers |= key_headers(row.wire, key)
    return replace(model, key=key, headers=headers)


def _in_order(rows: list[_Row]) -> list[ChatModel]:
    """Combine the admins' models with the environment's, in the order that users see.

    The admins' default comes first, then the environment's models, then the admins' others.

    The embedded model comes last if it is offered only because nothing else was set, and is left
    out if it was never downloaded because an admin connected another.
    """
    default = [row.model for row in rows if row.is_default]
    others = [row.model for row in rows if not row.is_default]
    if list(settings.TOOLCRIB_MODELS) == [EMBEDDED_DEFAULT]:
        embedded = [each for each in environment_models() if each.problem != NOT_NEEDED.message]
        return [*default, *others, *embedded]
    return [*default, *environment_models(), *others]


def _rows(version: UUID | None) -> list[_Row]:
    rows = _rows_at(version)
    if any(row.model.problem for row in rows):
        _rows_at.cache_clear()  # Putting back a lost encryption key changes no row.
    return rows


@lru_cache(maxsize=1)
def _rows_at(_version: UUID | None) -> list[_Row]:
    return [
        _Row(
            resolve(row),
            row.is_default,
            None if row.everyone else frozenset(group.pk for group in row.groups.all()),
        )
        for row in ConnectedModel.objects.filter(enabled=True).prefetch_related("groups")
    ]
