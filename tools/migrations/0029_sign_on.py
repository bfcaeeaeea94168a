import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tools", "0028_ended_exceptions"),
    ]

    operations = [
        migrations.CreateModel(
            name="SignOn",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sealed", models.TextField(blank=True, editable=False)),
                ("signed_in", models.DateTimeField()),
                ("check_at", models.DateTimeField(db_index=True, null=True)),
                (
                    "problem",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("no_token", "The provider gave no way to renew the last sign-in."),
                            (
                                "refused",
                                "The provider has ended the sign-in, or disabled the account.",
                            ),
                            (
                                "lost",
                                "The sign-in could not be renewed after a failed request to the provider.",
                            ),
                            (
                                "unreachable",
                                "The provider can't be reached, and is being tried again.",
                            ),
                            (
                                "unconfirmed",
                                "The provider has not confirmed the account and its groups.",
                            ),
                            (
                                "no_group",
                                "The account is in none of the groups that may use this site.",
                            ),
                        ],
                        max_length=12,
                    ),
                ),
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sign_on",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
