import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tools", "0023_lasting_limits"),
    ]

    operations = [
        migrations.AddField(
            model_name="source",
            name="notes",
            field=models.TextField(
                blank=True,
                default="",
                help_text="Facts that the model needs to use these tools, such as the team's repository. It reads them in every request of everyone who has one of the tools.",
                validators=[django.core.validators.MaxLengthValidator(2000)],
            ),
        ),
    ]
