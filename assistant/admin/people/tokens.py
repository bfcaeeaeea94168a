from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from oauth2_provider import admin as toolkit

from assistant.accounts.tokens import revoke
from assistant.models import Token
from tools.admin.base import BaseAdmin

# OAuth grants are listed here as tokens. The toolkit's own pages could edit what stands for them.
admin.site.unregister(
    [
        toolkit.application_model,
        toolkit.grant_model,
        toolkit.access_token_model,
        toolkit.refresh_token_model,
        toolkit.id_token_model,
    ]
)


@admin.register(Token)
class TokenAdmin(BaseAdmin[Token]):
    """The admin pages that list and revoke everyone's tokens.

    Admins can't create one, as that would let them act as its user.
    """

    list_display = ["name", "user", "scope", "created", "expires"]
    fields = ["name", "user", "scope", "assistant", "granted_to", "created", "expires"]
    readonly_fields = ["assistant", "granted_to"]
    list_select_related = ["user"]
    search_fields = ["name", "user__username"]

    def has_add_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        return False

    has_change_permission = has_add_permission

    def delete_model(self, request: HttpRequest, token: Token) -> None:
        revoke([token])

    def delete_queryset(self, request: HttpRequest, tokens: QuerySet[Token]) -> None:
        revoke(tokens)
