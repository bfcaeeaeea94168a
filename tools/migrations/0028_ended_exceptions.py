from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("tools", "0027_routines")]

    operations = [
        migrations.AddField(
            model_name="allowance",
            name="ended",
            field=models.JSONField(blank=True, default=list, editable=False),
        ),
        migrations.AddField(
            model_name="rule",
            name="ended",
            field=models.JSONField(blank=True, default=list, editable=False),
        ),
        migrations.AddField(
            model_name="rule",
            name="successors",
            field=models.JSONField(blank=True, default=dict, editable=False),
        ),
    ]
