from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tools", "0016_call_collected_at"),
    ]

    operations = [
        migrations.AddField(
            model_name="call",
            name="alive_at",
            field=models.DateTimeField(
                help_text="When it was last known to be running.", null=True
            ),
        ),
    ]
