import zoneinfo

from django.conf import settings
from django.contrib.auth.models import AbstractUser
from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from tools.models.sign_on import SignOn


def validate_time_zone(name: str) -> None:
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise ValidationError("Use an IANA time zone name, such as Asia/Tokyo.") from None


class User(AbstractUser):
    tools_enabled = models.BooleanField(
        null=True,
        blank=True,
        help_text="The user's own choice. Until they make one, tools are on.",
    )
    time_zone = models.CharField(
        max_length=64,
        blank=True,
        validators=[validate_time_zone],
        help_text="Told to the model. Empty means the site's time zone.",
    )
    access_until = models.DateTimeField(
        null=True,
        editable=False,
        help_text="Set by single sign-on. Past it, sessions and tokens stop until a new sign-in.",
    )
    provider_groups = models.ManyToManyField(
        "auth.Group",
        editable=False,
        related_name="+",
        help_text="The groups that single sign-on last put them in, and may take them out of.",
    )

    @classmethod
    def staff(cls) -> "models.QuerySet[User]":
        """The users with admin access: staff, and members of any group that has permissions."""
        members = cls.groups.through.objects.filter(group__permissions__isnull=False)
        return cls.objects.filter(models.Q(is_staff=True) | models.Q(pk__in=members.values("user")))

    @property
    def has_admin_access(self) -> bool:
        return self.is_staff or self.staff().filter(pk=self.pk).exists()

    @property
    def uses_single_sign_on(self) -> bool:
        """Whether the user signs in by single sign-on, and so can't use a password or a link."""
        linked = User.objects.filter(pk=self.pk, socialaccount__isnull=False)
        return bool(settings.TOOLCRIB_OIDC_ISSUER) and linked.exists()

    @property
    def access_has_lapsed(self) -> bool:
        return self.access_until is not None and self.access_until <= timezone.now()

    @property
    def why_paused(self) -> str:
        """Why single sign-on access has lapsed and how to resume it, or "" if it has not."""
        if not self.access_has_lapsed:
            return ""
        problem = SignOn.objects.filter(user=self).values_list("problem", flat=True).first()
        why = SignOn.Problem(problem).label if problem else "The last sign-in has run out."
        return (
            f"Access through single sign-on is paused. {why} To resume, sign in at "
            f"{settings.TOOLCRIB_URL}/accounts/login/ or ask an admin."
        )

    def get_session_auth_hash(self) -> str:
        """The hash that validates sessions. It changes when single sign-on access lapses."""
        return "lapsed" if self.access_has_lapsed else super().get_session_auth_hash()
