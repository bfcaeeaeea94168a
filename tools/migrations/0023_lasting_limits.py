"""Rules withhold tools that lack their arguments, and imports hold tools and keep their notes."""

import logging
from typing import Any

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import tools.models.policy
from tools.models.tool import request_key
from tools.schemas.limits import argument_names, plain_name

logger = logging.getLogger(__name__)


def exempt_present_tools(apps: Any, schema_editor: Any) -> None:
    """Exempt the tools that a rule would now withhold, so that they run as they did."""
    rules = [rule for rule in apps.get_model("tools", "Rule").objects.all() if rule.arguments]
    rows = list(apps.get_model("tools", "Tool").objects.select_related("source")) if rules else []
    for rule in rules:
        limited = set(map(plain_name, rule.arguments))
        rule.exempt = sorted(
            tool.name
            for tool in rows
            if rule.all_tools or {tool.name, f"source:{tool.source.name}"}.intersection(rule.tools)
            if limited.isdisjoint(argument_names(tool.input_schema, tool.binding))
        )
        if rule.exempt:
            rule.exempted_by_upgrade = True
            rule.save(update_fields=["exempt", "exempted_by_upgrade"])
            logger.warning(
                "The rule %s now lists as exempt the tools that have none of its arguments (%d). "
                "They run without the limit, as before. Check them on the rule's page.",
                rule.name,
                len(rule.exempt),
            )


def identify_deleted_tools(apps: Any, schema_editor: Any) -> None:
    history = apps.get_model("tools", "HistoricalTool").objects.filter(history_type="-")
    for tool in apps.get_model("tools", "DeletedTool").objects.all():
        own = history.filter(source=tool.source_id, name_at_source=tool.name_at_source)
        if last := own.order_by("history_date").last():
            tool.request = request_key(last.binding)
            tool.save(update_fields=["request"])


def keep_last_changes(apps: Any, schema_editor: Any) -> None:
    for state in apps.get_model("tools", "SyncState").objects.exclude(changed=None):
        apps.get_model("tools", "SourceChange").objects.create(
            source_id=state.source_id, created=state.changed, names=state.changes
        )


class Migration(migrations.Migration):
    dependencies = [
        ("tools", "0022_call_shown"),
    ]

    operations = [
        migrations.CreateModel(
            name="DeletedSource",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.SlugField(max_length=64)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="deletedtool",
            name="request",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="historicaltool",
            name="held_because",
            field=models.TextField(blank=True, db_default="", default="", editable=False),
        ),
        migrations.AddField(
            model_name="rule",
            name="exempt",
            field=models.JSONField(
                blank=True,
                default=list,
                help_text="Names of tools that may run although they have none of these arguments. The others are withheld from the people under this rule.",
                validators=[tools.models.policy.validate_texts],
            ),
        ),
        migrations.AddField(
            model_name="rule",
            name="exempted_by_upgrade",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.AddField(
            model_name="rule",
            name="lost_arguments",
            field=models.JSONField(blank=True, default=dict, editable=False),
        ),
        migrations.AddField(
            model_name="tool",
            name="held_because",
            field=models.TextField(blank=True, db_default="", default="", editable=False),
        ),
        migrations.AlterField(
            model_name="source",
            name="trust_hints",
            field=models.BooleanField(
                default=False,
                help_text="New tools that the source calls read-only then run without approval. Mark those that are already here in the list of tools. Unticking makes all need approval at once, except those that an admin marked.",
            ),
        ),
        migrations.CreateModel(
            name="SourceChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                ("names", models.JSONField(default=dict)),
                ("notes", models.JSONField(default=list)),
                (
                    "source",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="changes",
                        to="tools.source",
                    ),
                ),
            ],
            options={
                "ordering": ["-created"],
                "default_permissions": (),
            },
        ),
        migrations.RunPython(exempt_present_tools, migrations.RunPython.noop),
        migrations.RunPython(identify_deleted_tools, migrations.RunPython.noop),
        migrations.RunPython(keep_last_changes, migrations.RunPython.noop),
        migrations.RemoveField(
            model_name="syncstate",
            name="changed",
        ),
        migrations.RemoveField(
            model_name="syncstate",
            name="changes",
        ),
    ]
