"""Lets higher packages hear of edits to the registry without being imported here."""

from django.db import transaction
from django.dispatch import Signal

tools_changed = Signal()


def announce_change() -> None:
    """Send `tools_changed` once the edit is committed. Bulk writes call this themselves."""
    transaction.on_commit(lambda: tools_changed.send(sender=None), robust=True)
