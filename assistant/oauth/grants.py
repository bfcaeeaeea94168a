"""Ties the toolkit's codes and tokens to grants: it starts one, refreshes it and ends it."""

from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.crypto import salted_hmac
from oauth2_provider import views
from oauth2_provider.models import Application, Grant, RefreshToken
from oauth2_provider.oauth2_validators import OAuth2Validator
from oauthlib.common import Request

from assistant.accounts.tokens import create_token, is_live, revoke
from assistant.models import Token
from assistant.oauth.addresses import destination_of, is_safe_redirect
from assistant.oauth.clients import MAX_NAME_CHARACTERS, refusal


def name_of(client: Application) -> str:
    """Return what the client calls itself, or else the host of its document."""
    name = client.name or urlsplit(client.client_id).hostname or "An unnamed client"
    return name[:MAX_NAME_CHARACTERS]


class TokenView(views.TokenView):  # type: ignore[misc]
    """Exchanges a code or a refresh token for new tokens, in one transaction."""

    @transaction.atomic
    def post(self, request: HttpRequest) -> HttpResponse:
        if request.POST.get("grant_type") not in ("authorization_code", "refresh_token"):
            why = "Post a form whose grant_type is authorization_code or refresh_token."
            return refusal("unsupported_grant_type", why)
        response: HttpResponse = super().post(request)
        response["Content-Type"] = "application/json"  # Some of the toolkit's errors lack it.
        return response


class RevocationView(views.RevokeTokenView):  # type: ignore[misc]
    """Lets a client end its own grant (RFC 7009)."""

    @transaction.atomic
    def post(self, request: HttpRequest) -> HttpResponse:
        response: HttpResponse = super().post(request)
        return response


class Validator(OAuth2Validator):  # type: ignore[misc]
    """The toolkit's checks and storage, with this site's rules added. oauthlib calls these."""

    def validate_redirect_uri(self, client_id: str, uri: str, request: Request) -> bool:
        return is_safe_redirect(uri) and super().validate_redirect_uri(client_id, uri, request)

    def validate_scopes(self, client_id: str, scopes: Any, client: Any, request: Request) -> bool:
        """Grant the `tools` scope, the only one for OAuth, whatever the client asked for."""
        request.scopes = [Token.Scope.TOOLS.value]
        return True

    def is_within_original_scope(self, scopes: Any, refresh_token: str, request: Request) -> bool:
        return self.validate_scopes(request.client_id, scopes, request.client, request)

    def validate_code(self, client_id: str, code: str, client: Any, request: Request) -> bool:
        """Whether an authorization code is valid, unused and belongs to an active user.

        The code is locked, so only one request can use it.
        """
        unused = Grant.objects.filter(code=code, user__is_active=True)
        locked = unused.select_for_update(of=["self"])
        return bool(locked) and super().validate_code(client_id, code, client, request)

    def validate_refresh_token(self, secret: str, client: Any, request: Request) -> bool:
        """Whether this is a live grant's newest refresh token, or was replaced in the grace period.

        An older one revokes the grant. A paused grant may be refreshed, though it gives no access,
        or its client would discard it.
        """
        grant = _locked_grant(client, Q(token_checksum=Token.digest_of(secret)))
        if grant is None or not is_live(grant):
            return False
        if super().validate_refresh_token(_last_replaced(secret, grant), client, request):
            return True
        revoke([grant])  # Two parties hold its tokens, and either may be a thief.
        return False

    def save_bearer_token(self, token: dict[str, Any], request: Request) -> None:
        """Store hashes of new access and refresh tokens. On a first sign-in, create the grant."""
        if request.grant_type == "refresh_token":
            for kind in ("access_token", "refresh_token"):
                token[kind] = _successor(request.refresh_token, kind)
        super().save_bearer_token(dict(token), request)  # For a repeat, it blanks its argument.
        if request.grant_type == "authorization_code":
            _start_grant(request, token["refresh_token"])

    def revoke_token(self, secret: str, token_type_hint: str, request: Request) -> None:
        """End the grant that the client's access token or refresh token stands for."""
        digest = Token.digest_of(secret)
        either = Q(token_checksum=digest) | Q(access_token__token_checksum=digest)
        if grant := _locked_grant(request.client, either):
            revoke([grant])


def _successor(refresh_token: str, kind: str = "refresh_token") -> str:
    """Derive the token that a refresh gives, so that a repeat gets the same though none is kept."""
    return salted_hmac(kind, refresh_token, algorithm="sha256").hexdigest()


def _last_replaced(refresh_token: str, grant: Token) -> str:
    """Follow a token that was replaced in the grace period to the one that was replaced last.

    Any other token is returned as it is. The toolkit accepts a repeat only of the last, but a
    client with several calls under way refreshes once for each, and those overtake one another.
    """
    grace = timedelta(seconds=settings.OAUTH2_PROVIDER["REFRESH_TOKEN_GRACE_PERIOD_SECONDS"])
    family = RefreshToken.objects.filter(token_family=grant.workspace_id)
    recent = family.filter(revoked__gt=timezone.now() - grace)
    digests = set(recent.values_list("token_checksum", flat=True))
    while digests >= {Token.digest_of(each) for each in (refresh_token, _successor(refresh_token))}:
        refresh_token = _successor(refresh_token)
    return refresh_token


def _start_grant(request: Request, refresh_token: str) -> None:
    """Create the `Token` that records the person's consent, and link the refresh token to it."""
    grant, _ = create_token(
        user=request.user,
        name=name_of(request.client),
        scope=Token.Scope.TOOLS,
        assistant_id=request.claims["assistant_id"],
        granted_to=destination_of(request.redirect_uri),
    )
    first = RefreshToken.objects.filter(token_checksum=Token.digest_of(refresh_token))
    first.update(token_family=grant.workspace_id)


def _locked_grant(client: Application, refresh_token: Q) -> Token | None:
    """Find and lock the `Token` that a client's refresh token belongs to, or return None."""
    families = RefreshToken.objects.filter(refresh_token, application=client).values("token_family")
    return Token.objects.select_for_update().filter(workspace__in=families).first()
