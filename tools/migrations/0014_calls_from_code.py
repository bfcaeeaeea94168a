"""Log which code made a call, and keep the name `run_code` for the built-in tool."""

from typing import Any

import django.core.validators
from django.db import migrations, models

from tools.schemas.names import free_name, portable_name


def rename_tool(apps: Any, schema_editor: Any) -> None:
    """A tool that has the name gets the one that an import would now give it."""
    tools = apps.get_model("tools", "Tool").objects
    if tool := tools.filter(name="run_code").first():
        wish = portable_name(f"{tool.source.name}_run_code")
        name = free_name(wish, taken=set(tools.values_list("name", flat=True)), salt="run_code")
        tools.filter(pk=tool.pk).update(name=name)


class Migration(migrations.Migration):
    dependencies = [
        ("tools", "0013_call_channels_and_approvers"),
    ]

    operations = [
        migrations.AddField(
            model_name="call",
            name="parent",
            field=models.UUIDField(
                help_text="The run_code call that made it.", null=True, verbose_name="made by"
            ),
        ),
        migrations.AlterField(
            model_name="historicaltool",
            name="name",
            field=models.CharField(
                db_index=True,
                help_text="What the model calls it.",
                max_length=64,
                validators=[
                    django.core.validators.RegexValidator(
                        "\\A[a-zA-Z0-9_-]+\\Z", "Use only letters, digits, _ and -."
                    ),
                    django.core.validators.RegexValidator(
                        "\\A(find_tools|run_code)\\Z", "That name is built in.", inverse_match=True
                    ),
                ],
            ),
        ),
        migrations.AlterField(
            model_name="tool",
            name="name",
            field=models.CharField(
                help_text="What the model calls it.",
                max_length=64,
                unique=True,
                validators=[
                    django.core.validators.RegexValidator(
                        "\\A[a-zA-Z0-9_-]+\\Z", "Use only letters, digits, _ and -."
                    ),
                    django.core.validators.RegexValidator(
                        "\\A(find_tools|run_code)\\Z", "That name is built in.", inverse_match=True
                    ),
                ],
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("parent__isnull", False)),
                fields=["parent"],
                name="calls_from_code",
            ),
        ),
        migrations.RunPython(rename_tool, migrations.RunPython.noop),
    ]
