from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("assistant", "0015_workspaces")]

    operations = [
        migrations.AddField(
            model_name="turn",
            name="key_digest",
            field=models.CharField(
                blank=True, db_default="", help_text="Of that key alone.", max_length=64
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(("key_digest", ""), _negated=True),
                fields=["key_digest"],
                name="turns_by_key",
            ),
        ),
    ]
