from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from assistant.accounts.tokens import revoke
from assistant.models import Token
from tools.admin.base import BaseAdmin


@admin.register(Token)
class TokenAdmin(BaseAdmin[Token]):
    """The admin pages that list and revoke everyone's tokens.

    Admins can't create one, as that would let them act as its user.
    """

    list_display = ["name", "user", "scope", "created", "expires"]
    fields = ["name", "user", "scope", "assistant", "created", "expires"]
    readonly_fields = ["assistant"]
    list_select_related = ["user"]
    search_fields = ["name", "user__username"]

    def has_add_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        return False

    has_change_permission = has_add_permission

    def delete_model(self, request: HttpRequest, token: Token) -> None:
        revoke([token])

    def delete_queryset(self, request: HttpRequest, tokens: QuerySet[Token]) -> None:
        revoke(tokens)
