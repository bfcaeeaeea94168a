"""Writing a source's listing to the registry, on an import or a sync."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group
from django.contrib.postgres.functions import RandomUUID
from django.db import connection, transaction
from django.db.models import CharField
from django.db.models.functions import Cast
from django.utils import timezone
from simple_history.utils import bulk_create_with_history

from tools.credentials.addresses import store_keys, take_keys
from tools.db import storable
from tools.encryption import check_keys
from tools.errors import SourceError
from tools.importing.changes import Report, compare
from tools.importing.preview import Plan
from tools.importing.safeguards import safeguard
from tools.importing.screening import ask, screen
from tools.models import Allowance, DeletedTool, Source, SourceChange, SyncState, Tool, User
from tools.registry.editing import BATCH, bulk_save_tools, lock_registry, override
from tools.signals import announce_change
from tools.sources import ListedTool, Listing, kind_of, traits_of
from tools.sources.openapi import within_filter

CHANGES_KEPT = 50  # For each source.


@transaction.atomic
def apply(plan: Plan, *, by: User | None = None, flag_unstated_reads: bool = False) -> Report:
    """Save a planned import: the source, its tools and their grants. It is safe to repeat."""
    check_keys()
    lock_registry()
    source = plan.source
    stored = Source.objects.filter(name=source.name).first()
    if (stored and stored.pk) != source.pk:
        raise SourceError(f"The source {source.name} was added or deleted meanwhile. Try again.")
    keys = take_keys(source)
    columns = [field.attname for field in Source._meta.concrete_fields]
    if stored is None or any(getattr(stored, name) != getattr(source, name) for name in columns):
        source.save()
    if plan.save_secrets:
        plan.save_secrets(source)
    store_keys(source, keys)
    notes = [note for name in plan.groups for note in _grant_source(source, name)]
    report = safeguard(source, compare(source, plan.listing, ungate=plan.ungate))
    report.notes.extend(notes)
    _write(source, report, by=by, reason="Imported")
    _record_success(source, report)
    if flag_unstated_reads:
        unstated = Tool.objects.filter(pk__in=[tool.pk for tool in report.unstated_reads])
        override(unstated, by=by, sends_outside=True)
    return report


def _grant_source(source: Source, group_name: str) -> list[str]:
    """Grant a group the source's current and future tools. Returns a note on revoked ones."""
    group = Group.objects.get_or_create(name=group_name)[0]
    revoked = group.revoked_tools.filter(source=source)
    if not source.groups.contains(group):  # Granting the whole source anew is the later choice.
        source.groups.add(group)
        group.revoked_tools.remove(*revoked)
    _grant(source.tools.exclude(groups=group).exclude(revoked_from=group).only("pk"), [group])
    names = ", ".join(revoked.values_list("name", flat=True))
    return [f"Still revoked from {group}, until granted in the admin: {names}."] if names else []


def sync_source(source: Source, *, by: User | None = None) -> Report:
    """Fetch the source's tools and save the changes. A failure is recorded, then raised."""
    if not can_sync(source):
        raise SourceError(f"{source.name} has no document URL to sync from. Import it again.")
    _record(source, started=timezone.now(), finished=None)
    release_connection()
    try:
        check_keys()  # Or its tools would seem to have changed.
        listing = screen(ask(lambda: kind_of(source).list_tools(source)), source=source)
    except Exception as error:
        # An unforeseen message could hold a credential.
        cause = str(error) if isinstance(error, SourceError) else type(error).__name__
        _record(source, finished=timezone.now(), error=storable(cause))
        raise
    with transaction.atomic():
        lock_registry()
        source.refresh_from_db()  # An admin may have withdrawn their trust while it answered.
        report = safeguard(source, compare(source, listing, ungate=False))
        _write(source, report, by=by, reason="Synced")
        _record_success(source, report)
    return report


@transaction.atomic
def apply_settings(source: Source, *, filtered: bool, by: User | None = None) -> Report:
    """Update a source's stored tools to match its trust settings, and its filter if `filtered`."""
    lock_registry()
    report = compare(source, stored_listing(source, filtered=filtered), ungate=False)
    _write(source, report, by=by, reason="The source's settings changed")
    return report


def stored_listing(source: Source, *, filtered: bool = False) -> Listing:
    """Rebuild a source's last listing from its stored tools, optionally applying its filter."""
    rows = source.tools.values_list("name_at_source", "as_listed") if source.pk else []
    tools = [
        ListedTool(name, **{field: said[field] for field in ListedTool._fields if field in said})
        for name, said in sorted(rows, key=lambda row: row[0])
        if said and "gone" not in said
    ]
    return Listing(within_filter(tools, source.config) if filtered else tools, {})


def can_sync(source: Source) -> bool:
    """Whether the source's tools can be fetched again. Uploaded and hand-made ones can't."""
    return bool(source.document_url) or not traits_of(source).from_document


def sources_due() -> list[Source]:
    """The sources whose periodic sync is due. Python tools are synced at each start instead."""
    if not settings.TOOLCRIB_SYNC_MINUTES:
        return []
    recently = timezone.now() - timedelta(minutes=settings.TOOLCRIB_SYNC_MINUTES)
    waiting = Source.objects.exclude(sync_state__started__gt=recently)
    return [source for source in waiting if can_sync(source) and not traits_of(source).installed]


def release_connection() -> None:
    """Return this thread's database connection to the pool, unless it is in a transaction."""
    if not connection.in_atomic_block:
        connection.close()


def _write(source: Source, report: Report, *, by: User | None, reason: str) -> None:
    added = [change.tool for change in report.changes if change.action == "added"]
    updated = [change for change in report.changes if change.action not in ("added", "unchanged")]
    now = timezone.now()
    history = {"default_user": by, "default_change_reason": reason, "default_date": now}
    # Two tools may swap their source's names, which must be unique after every row.
    if renamed := [change.tool.pk for change in updated if "name_at_source" in change.fields]:
        Tool.objects.filter(pk__in=renamed).update(name_at_source=Cast(RandomUUID(), CharField()))
    fields = {"as_listed", "overrides", *(field for change in updated for field in change.fields)}
    bulk_save_tools([change.tool for change in updated], fields)
    edited = [change.tool for change in updated if change.fields]
    Tool.history.bulk_history_create(edited, BATCH, update=True, **history)
    if added:
        _grant(bulk_create_with_history(added, Tool, BATCH, **history), source.groups.all())
    for rule in report.rules:
        rule.save(update_fields=rule.NAMING)
    for allowance in Allowance.objects.filter(tools__in=report.rerouted).distinct():
        rerouted = list(allowance.tools.filter(pk__in=report.rerouted))
        allowance.tools.remove(*rerouted)
        allowance.end(tool.name for tool in rerouted)
    _remember_deletions(source, report.deletions)
    if added or updated:
        announce_change()
        source.changes.create(created=now, names=report.names, notes=report.lasting_notes)
        SourceChange.objects.filter(pk__in=source.changes.values("pk")[CHANGES_KEPT:]).delete()


def _remember_deletions(source: Source, requests: dict[str, str]) -> None:
    """Record admin-deleted tools under their current names, so that syncs go on skipping them."""
    known = dict(source.deleted_tools.values_list("name_at_source", "request"))
    for name, request in requests.items():
        if name not in known or (request and not known[name]):
            values = {"request": request}
            DeletedTool.objects.update_or_create(
                source=source, name_at_source=name, defaults=values
            )


def _record_success(source: Source, report: Report) -> None:
    outcome = {"summary": report.summary, "skipped": report.skipped, "notes": report.lasting_notes}
    _record(source, finished=timezone.now(), error="", **outcome)


def _grant(tools: Iterable[Tool], groups: Iterable[Group]) -> None:
    grant = Tool.groups.through
    grants = [grant(tool_id=tool.pk, group_id=group.pk) for group in groups for tool in tools]
    grant.objects.bulk_create(grants, batch_size=10 * BATCH, ignore_conflicts=True)


def _record(source: Source, **fields: Any) -> None:
    SyncState.objects.update_or_create(source=source, defaults=fields)
