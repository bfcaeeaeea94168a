"""This site's rules for allauth: who may sign in, and which of its messages are shown."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.http import HttpRequest

from assistant.accounts.oidc import SINGLE_SIGN_ON_ONLY, refusal
from tools.models import User


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def pre_login(self, request: HttpRequest, user: User, **details: Any) -> Any:
        """Return a 403 page for a deactivated user, or for one who must use single sign-on.

        Every way of signing in passes here.
        """
        if not user.is_active:
            return refusal(request, "This account has been deactivated. Ask an admin.")
        if "sociallogin" in (details["signal_kwargs"] or {}):
            return None
        if user.uses_single_sign_on:
            return refusal(request, SINGLE_SIGN_ON_ONLY)
        if user.access_until:  # Single sign-on has since been turned off.
            user.access_until = None
            user.save(update_fields=["access_until"])
        return None

    def add_message(self, request: HttpRequest, level: int, *args: Any, **kwargs: Any) -> None:
        # The chat page shows no messages, so "Signed in" would turn up later, somewhere else.
        if request.path.startswith("/accounts/password/"):
            super().add_message(request, level, *args, **kwargs)
