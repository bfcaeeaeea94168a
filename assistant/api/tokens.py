from typing import Any

from django.conf import settings
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from assistant.accounts.tokens import (
    TokenRefused,
    assistant_id_for,
    create_token,
    revoke_token,
    tokens_of,
)
from assistant.api.base import user_of
from assistant.api.limits import LimitedView
from assistant.models import Token


class TokenSerializer(serializers.ModelSerializer[Token]):
    assistant = serializers.CharField(
        default="", allow_blank=True, help_text="Limits a `tools` token to this assistant's tools."
    )

    class Meta:
        model = Token
        fields = ["id", "name", "scope", "assistant", "granted_to", "created", "expires"]


class NewTokenSerializer(TokenSerializer):
    days = serializers.IntegerField(
        min_value=1,
        max_value=settings.TOOLCRIB_TOKEN_DAYS,
        default=settings.TOOLCRIB_TOKEN_DAYS,
        write_only=True,
    )
    secret = serializers.CharField(read_only=True, help_text="Shown only this once.")

    class Meta(TokenSerializer.Meta):
        fields = [*TokenSerializer.Meta.fields, "days", "secret"]
        read_only_fields = ["expires"]

    def validate(self, data: dict[str, Any]) -> dict[str, Any]:
        user, name, scope = self.context["user"], data.pop("assistant"), data.get("scope", "")
        return data | {"assistant_id": assistant_id_for(user, name=name, scope=scope)}


@extend_schema(tags=["tokens"])
class TokensView(LimitedView):
    @extend_schema(summary="List your API tokens", responses=TokenSerializer(many=True))
    def get(self, request: Request) -> Response:
        return Response(TokenSerializer(tokens_of(user_of(request)), many=True).data)

    @extend_schema(
        summary="Create an API token",
        request=NewTokenSerializer,
        responses={201: NewTokenSerializer},
    )
    def post(self, request: Request) -> Response:
        wanted = NewTokenSerializer(data=request.data, context={"user": user_of(request)})
        wanted.is_valid(raise_exception=True)
        try:
            token, secret = create_token(
                user=user_of(request), made_by=_token_of(request), **wanted.validated_data
            )
        except TokenRefused as error:
            raise AuthenticationFailed(str(error)) from None
        return Response({**TokenSerializer(token).data, "secret": secret}, status=201)


@extend_schema(tags=["tokens"])
class TokenView(APIView):
    # Not limited, or a leaked token could be used to keep its owner from revoking it.
    @extend_schema(summary="Revoke an API token, and those that it made", responses={204: None})
    def delete(self, request: Request, id: int) -> Response:
        revoke_token(user=user_of(request), token_id=id, asking=_token_of(request))
        return Response(status=204)


def _token_of(request: Request) -> Token | None:
    """The token that authenticated the request, or None for a session."""
    return request.auth if isinstance(request.auth, Token) else None
