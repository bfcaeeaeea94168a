"""Secrets that belong to one user."""

import logging
from datetime import timedelta

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.urls import reverse
from django.utils import timezone

from tools.credentials.auth import AccessToken
from tools.credentials.shared import audience
from tools.credentials.vault import UnusableSecret, seal, unseal
from tools.models import Credential, PersonalSecret, SignOn, Source, User

logger = logging.getLogger(__name__)

ADMINS_TRIED = 10


class PersonalSecrets:
    """One user's encrypted values for one source. Those for an earlier address are ignored."""

    def __init__(self, credential: Credential, user: User) -> None:
        self._owner = {"credential_id": credential.pk, "user_id": user.pk}
        self._audience = f"{audience(credential)} {credential.kind} {user.pk}"

    @property
    def rows(self) -> QuerySet[PersonalSecret]:
        return PersonalSecret.objects.filter(**self._owner)

    def get(self, key: str) -> str | None:
        """Decrypt the user's secret under `key`. None if it is missing, expired or unreadable."""
        return self._open(self.rows.filter(key=key).first())

    def swap(self, key: str, old: str | None, new: str | None, seconds: int | None = None) -> bool:
        """Store `new` if the value is still `old`, and return whether it was. None is no value."""
        row = self.rows.filter(key=key).first()
        if self._open(row) != old:
            return False
        unchanged = self.rows.filter(key=key, sealed=row.sealed if row else "")
        if new is None:
            return bool(unchanged.delete()[0])
        expires = None if seconds is None else timezone.now() + timedelta(seconds=seconds)
        sealed = seal(new, audience=self._audience)
        fields = {"sealed": sealed, "saved": timezone.now(), "expires": expires}
        if row:
            return bool(unchanged.update(**fields))
        PersonalSecret.objects.filter(expires__lt=timezone.now()).delete()
        try:
            with transaction.atomic():
                PersonalSecret.objects.create(key=key, **self._owner, **fields)
        except IntegrityError:
            return False
        return True

    def _open(self, row: PersonalSecret | None) -> str | None:
        if row is None or (row.expires and row.expires < timezone.now()):
            return None
        try:
            return str(unseal(row.sealed, audience=self._audience))
        except UnusableSecret as error:
            logger.warning("Ignored personal secret %s: %s", row.pk, error)
            return None


def connect_url(source: Source) -> str:
    """The path of the page where a user connects their account to the source."""
    return f"{reverse('connections')}#{source.name}"


def client_document_url(source_id: int) -> str | None:
    """The address of our client-id metadata document, which OAuth requires to be on HTTPS."""
    url = f"{settings.TOOLCRIB_URL}{reverse('client_document', args=[source_id])}"
    return url if url.startswith("https://") else None


def pasted_token(credential: Credential, user: User) -> AccessToken | None:
    """The token that the user pasted for the source, if any."""
    value = PersonalSecrets(credential, user).get(PersonalSecret.TOKEN)
    return AccessToken(value, account=value) if value else None


def save_token(*, credential: Credential, user: User, token: str) -> None:
    """Store a pasted token in place of all that the user had for the source."""
    stored = PersonalSecrets(credential, user)
    with transaction.atomic():
        stored.rows.delete()
        stored.swap(PersonalSecret.TOKEN, None, token)


def connected_users(credential: Credential) -> QuerySet[User]:
    """The users for whom a token is stored that this credential can use."""
    if credential.kind == Credential.Kind.USER_SSO:
        return User.objects.filter(pk__in=SignOn.objects.exclude(sealed="").values("user"))
    holders = PersonalSecret.objects.filter(credential_id=credential.pk).values("user")
    return User.objects.filter(pk__in=holders)


def connected_admins(credential: Credential) -> list[User]:
    """The first few connected users who have access to the admin, oldest account first."""
    admins = (User.staff() & connected_users(credential)).filter(is_active=True)
    return list(admins.exclude(access_until__lte=Now()).order_by("pk")[:ADMINS_TRIED])
