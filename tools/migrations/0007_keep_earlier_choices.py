"""Store the choices that admins made before they were kept apart from what sources say."""

import hashlib
import json
from typing import Any

from django.db import migrations

from tools.schemas.addresses import takes_address

BY_SOURCE = ("Imported", "Synced")


def keep_overrides(apps: Any, schema_editor: Any) -> None:
    history = apps.get_model("tools", "HistoricalTool").objects.order_by("history_id")
    gates: dict[int, bool] = {}
    chosen = {}
    for pk, read_only, reason in history.values_list("id", "read_only", "history_change_reason"):
        if gates.get(pk, read_only) != read_only:
            chosen[pk] = None if reason in BY_SOURCE else read_only
        gates[pk] = read_only
    for tool in apps.get_model("tools", "Tool").objects.iterator(500):
        if listed := tool.as_listed:
            tool.overrides = _overrides(tool, gate_chosen=chosen.get(tool.pk) == tool.read_only)
            listed["open_world_hint"] = listed.get("sends_outside") or None
            listed["tag"] = ""
        if takes_address(tool.input_schema) and "sends_outside" not in tool.overrides:
            tool.sends_outside = True
        if listed and takes_address(listed["input_schema"]):
            listed["sends_outside"] = True
        tool.save(update_fields=["overrides", "as_listed", "sends_outside"])


def _overrides(tool: Any, *, gate_chosen: bool) -> dict[str, Any]:
    """A field that differs from what the source last said was set by an admin."""
    listed = tool.as_listed
    fields = ["description", "input_schema", "binding", "read_only", "sends_outside"]
    fields += ["warm"] if tool.read_only else []
    overrides = {f: getattr(tool, f) for f in fields if getattr(tool, f) != listed.get(f)}
    if gate_chosen:
        overrides["read_only"] = tool.read_only
    if not tool.enabled and listed.get("gone") != "disabled":
        overrides["enabled"] = False
    return overrides


def keep_revocations(apps: Any, schema_editor: Any) -> None:
    history = apps.get_model("tools", "HistoricalTool").objects
    revocations = history.filter(history_change_reason__startswith="Revoked from group")
    for source in apps.get_model("tools", "Source").objects.all():
        ever_revoked = source.tools.filter(pk__in=revocations.values("id"))
        for group in source.groups.all():
            revoked = list(ever_revoked.exclude(groups=group))
            group.revoked_tools.add(*revoked)
            if revoked and not source.tools.filter(groups=group, enabled=True).exists():
                source.groups.remove(group)


def keep_deletions(apps: Any, schema_editor: Any) -> None:
    """A deleted tool that a sync has not yet brought back stays deleted."""
    history = apps.get_model("tools", "HistoricalTool").objects
    for source in apps.get_model("tools", "Source").objects.all():
        deleted = history.filter(source_id=source.pk, history_type="-")
        listed = history.filter(history_change_reason__in=BY_SOURCE).values("id")
        absent = deleted.filter(id__in=listed).exclude(
            name_at_source__in=source.tools.values("name_at_source")
        )
        for name in set(absent.values_list("name_at_source", flat=True)):
            source.deleted_tools.create(name_at_source=name)


def keep_approvals(apps: Any, schema_editor: Any) -> None:
    """A tool's fingerprint now covers its credential. Calls that wait stay approvable."""
    waiting = apps.get_model("tools", "Call").objects.filter(state="waiting")
    for each in apps.get_model("tools", "Credential").objects.all():
        identity = [each.pk, each.kind, each.name, each.oauth_url, each.scopes, each.revision]
        for call in waiting.filter(tool__source=each.source_id):
            text = json.dumps([call.tool_fingerprint, *identity])
            call.tool_fingerprint = hashlib.sha256(text.encode()).hexdigest()
            call.save(update_fields=["tool_fingerprint"])


class Migration(migrations.Migration):
    dependencies = [("tools", "0006_admins_choices")]
    operations = [
        migrations.RunPython(step, migrations.RunPython.noop)
        for step in (keep_overrides, keep_revocations, keep_deletions, keep_approvals)
    ]
