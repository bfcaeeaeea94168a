from typing import Any

from drf_spectacular.authentication import SessionScheme
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import SessionAuthentication, TokenAuthentication
from rest_framework.exceptions import APIException, AuthenticationFailed
from rest_framework.request import Request

from assistant.accounts.tokens import TokenRefused, authenticate
from assistant.models import Token
from tools.models import User


class BearerAuthentication(TokenAuthentication):
    keyword, scope = "Bearer", Token.Scope.API

    def authenticate_credentials(self, key: str) -> tuple[User, Token]:
        try:
            token = authenticate(key, scope=self.scope)
        except TokenRefused as error:
            raise AuthenticationFailed(str(error)) from None
        return token.user, token


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class, name, priority = BearerAuthentication, "token", 1

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class SomeoneElseSignedIn(APIException):
    status_code = 412
    default_detail = "Someone else has signed in since this tab was opened, so it can do nothing."


class PageAuthentication(SessionAuthentication):
    """Session authentication that refuses a tab which was opened as another user.

    All of a browser's tabs share its cookies, so each tab names its user in a header.
    """

    def authenticate(self, request: Request) -> tuple[Any, Any] | None:
        found, shown = super().authenticate(request), request.headers.get("X-Toolcrib-User")
        if found and shown and shown != str(found[0].pk):
            raise SomeoneElseSignedIn
        return found


class PageScheme(SessionScheme):  # type: ignore[no-untyped-call]
    target_class = "assistant.api.authentication.PageAuthentication"
