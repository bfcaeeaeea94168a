import zoneinfo

from django.contrib.auth.models import AbstractUser
from django.core.exceptions import ValidationError
from django.db import models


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
