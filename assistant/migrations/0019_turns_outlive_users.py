from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("assistant", "0018_added_tools")]

    operations = [
        migrations.AlterField(
            model_name="turn",
            name="user",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=models.DO_NOTHING,
                to=settings.AUTH_USER_MODEL,
            ),
        ),
    ]
