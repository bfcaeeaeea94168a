from django.db import models
from django.utils import timezone

from assistant.models.conversation import Message, Turn


class SelectionFeedback(models.Model):
    """A user's report that a turn was offered the wrong tools. It lets admins read that message."""

    turn = models.OneToOneField(Turn, models.CASCADE, primary_key=True, related_name="feedback")
    message = models.ForeignKey(Message, models.CASCADE, related_name="+")
    created = models.DateTimeField(default=timezone.now)
    handled = models.BooleanField(default=False, help_text="An admin has dealt with it.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Wrong tools in {self.turn_id}"
