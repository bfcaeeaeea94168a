from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("assistant", "0010_turn_after"),
    ]

    operations = [
        migrations.AddField(
            model_name="token",
            name="assistant_id",
            field=models.BigIntegerField(editable=False, null=True),
        ),
    ]
