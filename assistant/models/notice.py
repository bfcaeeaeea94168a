from django.conf import settings
from django.db import models
from django.utils import timezone

from tools.encryption import EncryptedCharField


class Destination(models.Model):
    """A channel or mailbox that an admin has set up, and that users may send their notices to."""

    name = models.CharField(max_length=100, unique=True, help_text="What users see.")
    address = EncryptedCharField(max_length=2000)
    everyone = models.BooleanField(default=False, help_text="Anyone may choose it.")
    groups = models.ManyToManyField("auth.Group", blank=True, related_name="destinations")
    users = models.ManyToManyField(
        settings.AUTH_USER_MODEL, blank=True, related_name="destinations"
    )
    failing_since = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Subscription(models.Model):
    """The destination that a user has chosen for their notices."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True)
    destination = models.ForeignKey(Destination, models.CASCADE)
    told_until = models.DateTimeField(
        default=timezone.now, help_text="They know of the calls that began to wait before this."
    )

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.pk)


class Notice(models.Model):
    """A notification that is waiting to be sent to its destination."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    destination = models.ForeignKey(Destination, models.CASCADE)
    title = models.TextField()
    link = models.TextField()
    conversation = models.ForeignKey(
        "Conversation", models.CASCADE, null=True, help_text="The one that it quotes."
    )
    quote = models.TextField(blank=True)
    created = models.DateTimeField(default=timezone.now)
    due = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.pk)
