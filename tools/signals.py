"""The signal that tells other packages when tools have been edited."""

from django.db import transaction
from django.dispatch import Signal

tools_changed = Signal()


def announce_change() -> None:
    """Send the `tools_changed` signal once the current transaction commits."""
    transaction.on_commit(lambda: tools_changed.send(sender=None), robust=True)
