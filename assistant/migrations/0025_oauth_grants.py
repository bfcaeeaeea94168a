"""A token can be an OAuth client's grant."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("assistant", "0024_client_histories"),
    ]

    operations = [
        migrations.AddField(
            model_name="token",
            name="granted_to",
            field=models.TextField(
                db_default="",
                default="",
                editable=False,
                help_text="For a client that signed in with OAuth: where its access was sent.",
            ),
        ),
    ]
