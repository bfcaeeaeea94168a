"""Give each conversation, MCP token and admin's "Try it" a workspace for its calls and items."""

import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

# Format 2 made the owner of a client's or an admin's items from the token's and the user's ids.
OWNER = "(lpad(to_hex(coalesce({}, 0)), 16, '0') || lpad(to_hex(user_id), 16, '0'))::uuid"
SOURCE = """
    coalesce((SELECT CASE WHEN s.kind = 'python' THEN 'tool ' || t.id ELSE 'source ' || s.id END
              FROM tools_tool t JOIN tools_source s ON s.id = t.source_id WHERE t.id = tool_id),
             'deleted tool')
"""
INSERT = (
    "INSERT INTO tools_workspace (id, user_id, channel, name, assistant_id, expires, sources_read)"
)
FILL = f"""
{INSERT}
SELECT id, user_id, 'chat', '', assistant_id, NULL,
       CASE WHEN has_attachments THEN '{{"attachments": 1}}' ELSE '{{}}' END::jsonb
FROM assistant_conversation;

{INSERT}
SELECT {OWNER.format("id")}, user_id, 'mcp', name, assistant_id, expires, '{{}}'
FROM assistant_token WHERE scope = 'tools';

-- Those of deleted conversations and revoked tokens, which have ended, and those of "Try it".
{INSERT}
SELECT DISTINCT ON (1) coalesce(workspace, {OWNER.format("token_id")}), user_id,
       CASE WHEN workspace IS NOT NULL THEN 'chat' WHEN token_id IS NULL THEN 'admin' ELSE 'mcp' END,
       token_name, NULL, CASE WHEN workspace IS NOT NULL OR token_id IS NOT NULL THEN now() END, '{{}}'
FROM tools_call ON CONFLICT DO NOTHING;

-- What code read was not recorded, so its results and a client's items count as from elsewhere.
UPDATE tools_call SET workspace = {OWNER.format("token_id")}, sources = CASE
    WHEN source_name <> '' AND state IN ('done', 'failed') THEN jsonb_build_array({SOURCE})
    WHEN name = 'run_code' THEN '["attachments"]' ELSE '[]' END
WHERE workspace IS NULL;
UPDATE tools_storeditem SET sources = '["attachments"]' WHERE expires IS NOT NULL;
UPDATE tools_storeditem SET workspace = NULL, expires = now()
WHERE NOT EXISTS (SELECT FROM tools_workspace WHERE id = workspace);

UPDATE tools_workspace SET sources_read = sources_read || latest.sources
FROM (SELECT workspace, jsonb_object_agg(source, at) AS sources
      FROM (SELECT workspace, {SOURCE} AS source,
                   max(extract(epoch FROM greatest(created, decided_at, collected_at))) AS at
            FROM tools_call WHERE source_name <> '' AND state IN ('done', 'failed')
            GROUP BY 1, 2) each_source
      GROUP BY workspace) latest
WHERE id = latest.workspace;

UPDATE tools_call SET sent_at = coalesce(decided_at, created) WHERE state = 'running';
SET CONSTRAINTS ALL IMMEDIATE;
"""


class Migration(migrations.Migration):
    dependencies = [
        ("assistant", "0013_encrypted_addresses"),
        ("tools", "0018_encrypted_addresses"),
    ]

    operations = [
        migrations.CreateModel(
            name="Workspace",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "channel",
                    models.CharField(
                        choices=[
                            ("chat", "Chat"),
                            ("code", "Code"),
                            ("mcp", "MCP client"),
                            ("admin", "Try it"),
                        ],
                        default="chat",
                        max_length=10,
                    ),
                ),
                (
                    "name",
                    models.TextField(blank=True, help_text="What its user calls an MCP client."),
                ),
                ("assistant_id", models.BigIntegerField(null=True)),
                (
                    "expires",
                    models.DateTimeField(
                        help_text="From then on, none of its calls is sent.", null=True
                    ),
                ),
                (
                    "sources_read",
                    models.JSONField(
                        default=dict,
                        help_text="When data from each source was last read in it, as a Unix time.",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="workspaces",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("channel", "admin")),
                        fields=("user",),
                        name="one_for_trying",
                    )
                ],
            },
        ),
        migrations.RemoveConstraint("storeditem", "one_per_handle"),
        migrations.RenameField("call", "conversation_id", "workspace"),
        migrations.RenameField("storeditem", "owner_id", "workspace"),
        migrations.AddField(
            "call",
            "sources",
            models.JSONField(
                db_default=[], default=list, help_text="Those whose data its result may hold."
            ),
        ),
        migrations.AddField(
            "call",
            "paused",
            models.CharField(
                blank=True,
                choices=[
                    ("earlier", "An earlier write has not succeeded"),
                    ("changed", "Its record changed after it was shown"),
                ],
                db_default="",
                default="",
                max_length=10,
            ),
        ),
        migrations.AddField(
            "call",
            "sent_at",
            models.DateTimeField(help_text="Null until the moment that it is sent.", null=True),
        ),
        migrations.AddField(
            "storeditem",
            "sources",
            models.JSONField(default=list, help_text="Those whose data it may hold."),
        ),
        migrations.RunSQL([FILL]),
        migrations.RemoveField("call", "token_id"),
        migrations.RemoveField("call", "token_name"),
        migrations.AlterField(
            "call",
            "workspace",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="calls",
                to="tools.workspace",
            ),
        ),
        migrations.AlterField(
            "call",
            "milliseconds",
            models.FloatField(help_text="From sending to result.", null=True),
        ),
        migrations.AlterField(
            "storeditem",
            "workspace",
            models.ForeignKey(
                db_index=False,
                help_text="Null while the item is being stored.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="items",
                to="tools.workspace",
            ),
        ),
        migrations.AlterField(
            "storeditem",
            "number",
            models.PositiveIntegerField(default=0, help_text="Among its workspace's of this kind."),
        ),
        migrations.AlterField(
            "storeditem",
            "expires",
            models.DateTimeField(help_text="Null if it goes with its conversation.", null=True),
        ),
        migrations.AddConstraint(
            "storeditem",
            models.UniqueConstraint(fields=("workspace", "kind", "number"), name="one_per_handle"),
        ),
    ]
