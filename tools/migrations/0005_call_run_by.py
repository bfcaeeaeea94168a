from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tools", "0004_stored_items"),
    ]

    operations = [
        migrations.AddField(
            model_name="call",
            name="run_by",
            field=models.UUIDField(
                help_text="That turn, or the one that its approval began.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="call",
            name="turn",
            field=models.UUIDField(help_text="The turn that made it.", null=True),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("price__gt", 0), ("run_by", None)),
                fields=["created"],
                name="paid_outside_turns",
            ),
        ),
        migrations.RunSQL(
            "UPDATE tools_call SET run_by = turn WHERE state = 'running' OR price > 0"
        ),
    ]
