from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tools", "0012_call_previews"),
    ]

    operations = [
        migrations.AddField(
            model_name="call",
            name="approver",
            field=models.TextField(blank=True, help_text="Who decided it, if not its user."),
        ),
        migrations.AddField(
            model_name="call",
            name="approvers",
            field=models.JSONField(default=list, help_text="The groups that a rule asks, by name."),
        ),
        migrations.AddField(
            model_name="call",
            name="assistant_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="channel",
            field=models.CharField(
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
        migrations.AddField(
            model_name="call",
            name="confirmed_at",
            field=models.DateTimeField(help_text="When its user passed it to them.", null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="token_id",
            field=models.BigIntegerField(help_text="The token of an MCP client.", null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="token_name",
            field=models.TextField(blank=True, verbose_name="token"),
        ),
        migrations.AlterField(
            model_name="call",
            name="decided_at",
            field=models.DateTimeField(help_text="When it was approved or declined.", null=True),
        ),
        migrations.RunSQL("UPDATE tools_call SET channel = 'admin' WHERE conversation_id IS NULL"),
    ]
