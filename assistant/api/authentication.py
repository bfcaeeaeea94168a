from django.utils import timezone
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed

from assistant.models import Token
from tools.models import User


class BearerAuthentication(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, None]:
        valid = {"tokens__digest": Token.digest_of(key), "tokens__expires__gt": timezone.now()}
        try:
            return User.objects.get(is_active=True, **valid), None
        except User.DoesNotExist:
            raise AuthenticationFailed("The token is unknown, revoked or expired.") from None


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class, name, priority = BearerAuthentication, "token", 1

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
