from django.contrib import admin
from django.http import HttpRequest

from assistant.models import Token
from tools.admin.base import BaseAdmin


@admin.register(Token)
class TokenAdmin(BaseAdmin[Token]):
    """Deleting a token revokes it. Making one here would be a way to act as its user."""

    list_display = ["name", "user", "scope", "created", "expires"]
    fields = ["name", "user", "scope", "created", "expires"]
    list_select_related = ["user"]
    search_fields = ["name", "user__username"]

    def has_add_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        return False

    has_change_permission = has_add_permission
