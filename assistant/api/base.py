"""Base classes and helpers for the API's views."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from django.db import transaction
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.pagination import LimitOffsetPagination
from rest_framework.request import Request

from assistant.api.formats import EventStreamRenderer, FastJSONRenderer
from assistant.api.limits import LimitedView
from assistant.api.serializers import Input, RefusalSerializer
from assistant.models import Token
from tools.models import User

Method = TypeVar("Method", bound=Callable[..., Any])


def user_of(request: Request) -> User:
    return cast(User, request.user)


@contextmanager
def holding_token(request: Request) -> Iterator[list[Token]]:
    """Open a transaction that locks the request's API token, so that it can't be revoked meanwhile.

    Yields a list with that token, or an empty list for a session.
    """
    tokens = [request.auth] if isinstance(request.auth, Token) else []
    with transaction.atomic():
        if tokens and not Token.objects.select_for_update(no_key=True).filter(pk=tokens[0].pk):
            raise AuthenticationFailed("The token is unknown, revoked or expired.")
        yield tokens


def valid(shape: type[Input], data: Any) -> dict[str, Any]:
    serializer = shape(data=data)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)


def streams(request: type[Input] | None, **more: Any) -> Callable[[Method], Method]:
    """A decorator that documents, in OpenAPI, a view's method that answers with an event stream."""
    responses = {
        (200, "text/event-stream"): OpenApiResponse(OpenApiTypes.STR, "AG-UI events."),
        ("4XX", "application/json"): OpenApiResponse(RefusalSerializer, "A refusal."),
    }
    return extend_schema(request=request, responses=responses, **more)


class StreamView(LimitedView):
    renderer_classes = [FastJSONRenderer, EventStreamRenderer]


class Pages(LimitOffsetPagination):
    default_limit, max_limit = 100, 10_000

    def get_offset(self, request: Request) -> int:
        return min(super().get_offset(request), 2**31)
