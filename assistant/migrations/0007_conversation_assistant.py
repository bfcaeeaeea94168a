from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("assistant", "0006_stored_attachments"),
    ]

    operations = [
        migrations.AddField(
            model_name="conversation",
            name="assistant_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="conversation",
            name="assistant_name",
            field=models.TextField(blank=True),
        ),
    ]
