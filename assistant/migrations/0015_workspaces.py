"""Point conversations and MCP tokens at their workspaces, and keep a message's time zone as data."""

import django.db.models.deletion
from django.db import migrations, models

CASCADE = django.db.models.deletion.CASCADE
FILL = r"""
UPDATE assistant_token
SET workspace_id = (lpad(to_hex(id), 16, '0') || lpad(to_hex(user_id), 16, '0'))::uuid
WHERE scope = 'tools';
UPDATE assistant_message
SET time_zone = coalesce(substring(time_zone FROM 'time zone, (\S+)\.\]'), '')
WHERE time_zone <> '';
SET CONSTRAINTS ALL IMMEDIATE;
"""
FOREIGN_KEY = """
ALTER TABLE assistant_conversation ADD CONSTRAINT conversation_has_workspace
FOREIGN KEY (id) REFERENCES tools_workspace (id) DEFERRABLE INITIALLY DEFERRED
"""


class Migration(migrations.Migration):
    dependencies = [
        ("assistant", "0014_complete_selection_cards"),
        ("tools", "0020_budgets"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[migrations.DeleteModel("Budget"), migrations.DeleteModel("Spend")]
        ),
        migrations.RemoveField("conversation", "assistant_id"),
        migrations.RemoveField("conversation", "has_attachments"),
        migrations.RunSQL(
            FOREIGN_KEY,
            state_operations=[
                migrations.RenameField("conversation", "id", "workspace"),
                migrations.AlterField(
                    "conversation",
                    "workspace",
                    models.OneToOneField(
                        db_column="id",
                        on_delete=CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="tools.workspace",
                    ),
                ),
            ],
        ),
        migrations.RemoveField("token", "assistant_id"),
        migrations.AddField(
            "token",
            "workspace",
            models.ForeignKey(editable=False, null=True, on_delete=CASCADE, to="tools.workspace"),
        ),
        migrations.RenameField("message", "context", "time_zone"),
        migrations.AlterField(
            "message",
            "time_zone",
            models.TextField(blank=True, help_text="Its user's, when they sent it."),
        ),
        migrations.AddField(
            "turn",
            "queued",
            models.BooleanField(
                db_default=False, default=False, help_text="It waits for any worker to take it."
            ),
        ),
        migrations.AddField(
            "turn",
            "token_id",
            models.BigIntegerField(help_text="The API token that started it.", null=True),
        ),
        migrations.AddIndex(
            "turn",
            models.Index(
                condition=models.Q(("queued", True)), fields=["created"], name="queued_turns"
            ),
        ),
        migrations.RunSQL([FILL]),
    ]
