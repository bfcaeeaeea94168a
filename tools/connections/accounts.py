"""Lists the sources that take a user's own account, and disconnects an account from one."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from asgiref.sync import async_to_sync
from django.db.models import Q, QuerySet
from django.shortcuts import get_object_or_404

from tools.calls.outcomes import withdraw
from tools.credentials import origin
from tools.credentials.personal import PersonalSecrets, connected_users, pasted_token
from tools.errors import SourceError
from tools.models import Call, Credential, PersonalSecret, User
from tools.permissions import permitted_tools

logger = logging.getLogger(__name__)

REFUSED = "The service refused your credential at your last call. Connect again."
LOCAL_ACCOUNT = "This source needs single sign-on, and you are signed in with a local account."


class Connection(NamedTuple):
    """What the connections page shows of one source."""

    credential: Credential
    goes_to: str
    connected: bool
    holds_token: bool  # Even one that no longer works can be deleted.
    problem: str = ""


def connections_of(user: User) -> list[Connection]:
    return [_connection(credential, user) for credential in _open_to(user)]


def access_credential(*, user: User, source_id: int) -> Credential:
    """Fetch a credential that the user may connect to. Forbidden and missing are both 404."""
    connectable = _open_to(user).exclude(kind=Credential.Kind.USER_SSO)  # Signing in does that.
    return get_object_or_404(connectable, source_id=source_id)


@contextmanager
def changing(credential: Credential, user: User) -> Iterator[None]:
    """Withdraw the user's waiting calls to the source if the block changes their account."""
    stored = PersonalSecrets(credential, user)

    def account() -> str | None:
        return stored.get(PersonalSecret.TOKEN) or stored.get(PersonalSecret.SIGN_IN)

    before = account()
    try:
        yield
    finally:
        if before and account() != before:
            calls = user.calls.filter(tool__source=credential.source)
            withdraw(calls, why=f"The user's account at {credential.source} changed meanwhile.")


def disconnect(*, credential: Credential, user: User) -> bool:
    """Delete the user's tokens for a source. Returns whether the service revoked them too."""
    try:
        if credential.kind != Credential.Kind.USER_OAUTH:
            return False
        from tools.credentials import oauth

        return async_to_sync(oauth.revoke)(credential, user)
    except SourceError as error:
        logger.warning("A token for %s was not revoked: %s", credential.source, error)
        return False
    finally:
        PersonalSecrets(credential, user).rows.delete()


def _open_to(user: User) -> QuerySet[Credential]:
    """The per-user credentials of the sources that the user may use or edit, or has a token for."""
    personal = Credential.objects.filter(kind__in=Credential.PERSONAL)
    personal = personal.select_related("source").order_by("source__name")
    if user.has_perm("tools.change_source"):  # A source may list no tools until an admin connects.
        return personal
    usable = {tool.source_id for tool in permitted_tools(user).tools.values()}
    # Someone who has lost the tools can still take their token back.
    held = PersonalSecret.objects.filter(user=user).values("credential")
    return personal.filter(Q(source__in=usable) | Q(pk__in=held))


def _connection(credential: Credential, user: User) -> Connection:
    url = credential.source.url
    goes_to = origin(url) if url else "a program on this server"
    if credential.kind == Credential.Kind.USER_SSO:
        if not user.uses_single_sign_on:
            return Connection(credential, goes_to, False, False, problem=LOCAL_ACCOUNT)
        is_connected = connected_users(credential).filter(pk=user.pk).exists()
        return Connection(credential, goes_to, is_connected, False)
    lasting = PersonalSecrets(credential, user).rows.filter(expires=None)
    held = lasting.exists()
    given = lasting.filter(key__in=[PersonalSecret.TOKEN, PersonalSecret.SIGN_IN]).first()
    if given and _was_refused(credential, user, since=given.saved):
        return Connection(credential, goes_to, False, held, problem=REFUSED)
    try:
        return Connection(credential, goes_to, held and _works(credential, user), held)
    except SourceError as error:
        return Connection(credential, goes_to, False, held, problem=str(error))


def _was_refused(credential: Credential, user: User, *, since: datetime) -> bool:
    """Whether the user's latest call to the source, since they connected, asked them to connect."""
    answered = user.calls.filter(state__in=[Call.State.DONE, Call.State.FAILED], created__gte=since)
    latest = answered.filter(tool__source=credential.source).order_by("-created")
    url = latest.values_list("connect_url", flat=True).first() or ""
    return url.startswith("/")  # Any other link is the service's own.


def _works(credential: Credential, user: User) -> bool:
    """Whether the user has a token for the source that looks usable. The service is not asked."""
    if credential.kind == Credential.Kind.USER_TOKEN:
        return pasted_token(credential, user) is not None
    from tools.credentials import oauth

    return async_to_sync(oauth.is_signed_in)(credential, user)
