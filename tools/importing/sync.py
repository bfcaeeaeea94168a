"""Writing a source's listing to the registry, on an import or a sync."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group
from django.db import connection, transaction
from django.forms.models import model_to_dict
from django.utils import timezone
from simple_history.utils import bulk_create_with_history

from tools.db import storable
from tools.errors import SourceError
from tools.importing.changes import Report, compare
from tools.importing.preview import Plan
from tools.importing.screening import ask, screen
from tools.models import RegistryVersion, Source, SyncState, Tool, User
from tools.signals import announce_change
from tools.sources import kind_of, traits_of

BATCH = 500


@transaction.atomic
def apply(plan: Plan, *, by: User | None = None) -> Report:
    """Carry out an import. Repeating one changes nothing, and undoes no revocation."""
    _lock_registry()
    source = plan.source
    stored = Source.objects.filter(name=source.name).first()
    if (stored and stored.pk) != source.pk:
        raise SourceError(f"The source {source.name} was added or deleted meanwhile. Try again.")
    if stored is None or model_to_dict(stored) != model_to_dict(source):
        source.save()
    if plan.save_secrets:
        plan.save_secrets(source)
    new_groups = [
        Group.objects.get_or_create(name=name)[0]
        for name in set(plan.groups) - {group.name for group in source.groups.all()}
    ]
    source.groups.add(*new_groups)
    _grant(source.tools.only("pk"), new_groups)
    report = compare(source, plan.listing, ungate=plan.ungate)
    _write(source, report, by=by, reason="Imported")
    return report


def sync_source(source: Source, *, by: User | None = None) -> Report:
    """Ask the source for its tools. A failure is recorded, and changes no tool."""
    if not can_sync(source):
        raise SourceError(f"{source.name} has no document URL to sync from. Import it again.")
    _record(source, started=timezone.now(), finished=None)
    release_connection()
    try:
        listing = screen(ask(lambda: kind_of(source).list_tools(source)), source=source)
    except Exception as error:
        # An unforeseen message could hold a credential.
        cause = str(error) if isinstance(error, SourceError) else type(error).__name__
        _record(source, finished=timezone.now(), error=storable(cause))
        raise
    with transaction.atomic():
        _lock_registry()
        source.refresh_from_db()  # An admin may have withdrawn their trust while it answered.
        report = compare(source, listing, ungate=False)
        _write(source, report, by=by, reason="Synced")
    return report


def can_sync(source: Source) -> bool:
    """Whether there is anything to ask. An uploaded file or a hand-made endpoint leaves nothing."""
    return bool(source.document_url) or not traits_of(source).from_document


def sources_due() -> list[Source]:
    """The sources to sync now. Installed tools change with the code, so a start syncs them."""
    if not settings.TOOLCRIB_SYNC_MINUTES:
        return []
    recently = timezone.now() - timedelta(minutes=settings.TOOLCRIB_SYNC_MINUTES)
    waiting = Source.objects.exclude(sync_state__started__gt=recently)
    return [source for source in waiting if can_sync(source) and not traits_of(source).installed]


def release_connection() -> None:
    """Hand this thread's connection back to the pool, rather than hold it through a long wait."""
    if not connection.in_atomic_block:
        connection.close()


def _lock_registry() -> None:
    """Every writer of tools takes this row first, so no edit slips in between read and write."""
    RegistryVersion.objects.select_for_update().first()


def _write(source: Source, report: Report, *, by: User | None, reason: str) -> None:
    added = [change.tool for change in report.changes if change.action == "added"]
    updated = [change for change in report.changes if change.action not in ("added", "unchanged")]
    history = {"batch_size": BATCH, "default_user": by, "default_change_reason": reason}
    if added:
        _grant(bulk_create_with_history(added, Tool, **history), source.groups.all())
    # An upsert, as bulk_update builds a CASE for every row and field.
    Tool.objects.bulk_create(
        [change.tool for change in updated],
        batch_size=BATCH,
        update_conflicts=True,
        unique_fields=["id"],
        update_fields={"as_listed", *(field for change in updated for field in change.fields)},
    )
    Tool.history.bulk_history_create([c.tool for c in updated if c.fields], update=True, **history)
    if added or updated:
        announce_change()
    outcome = {"summary": report.summary, "skipped": report.skipped, "notes": report.notes}
    _record(source, finished=timezone.now(), error="", **outcome)


def _grant(tools: Iterable[Tool], groups: Iterable[Group]) -> None:
    grant = Tool.groups.through
    grants = [grant(tool_id=tool.pk, group_id=group.pk) for group in groups for tool in tools]
    grant.objects.bulk_create(grants, batch_size=10 * BATCH, ignore_conflicts=True)


def _record(source: Source, **fields: Any) -> None:
    SyncState.objects.update_or_create(source=source, defaults=fields)
