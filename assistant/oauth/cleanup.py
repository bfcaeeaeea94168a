from datetime import timedelta

from django.utils import timezone
from oauth2_provider.models import Application, RefreshToken, clear_expired

UNUSED_CLIENT_LIFE = timedelta(days=1)
# For this long, a refresh token that was replaced is recognised, and its use ends its grant.
REPLACED_TOKEN_LIFE = timedelta(days=30)


def delete_unused() -> None:
    """Delete expired codes and tokens, and the clients that have none.

    A revoked grant's last refresh token stays until it expires. That keeps its client registered,
    which needs its id to sign in again.
    """
    now = timezone.now()
    clear_expired()
    RefreshToken.objects.filter(revoked__lt=now - REPLACED_TOKEN_LIFE).delete()
    old = Application.objects.filter(updated__lt=now - UNUSED_CLIENT_LIFE)
    old.filter(refreshtoken=None, grant=None).delete()
