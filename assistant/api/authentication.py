from django.db import connection
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed

from assistant.models import Token
from tools.models import User

# Every request runs this, and the ORM would take longer to compose it than Postgres to answer.
_COLUMNS = [field.attname for field in User._meta.concrete_fields]
_OWNER = f"""
    SELECT {", ".join(_COLUMNS)} FROM tools_user WHERE is_active AND id =
        (SELECT user_id FROM assistant_token WHERE digest = %s AND expires > statement_timestamp())
"""


class BearerAuthentication(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, None]:
        with connection.cursor() as cursor:
            cursor.execute(_OWNER, [Token.digest_of(key)])
            row = cursor.fetchone()
        if row is None:
            raise AuthenticationFailed("The token is unknown, revoked or expired.")
        return User.from_db(connection.alias, _COLUMNS, row), None


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class, name, priority = BearerAuthentication, "token", 1

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
