from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tools", "0029_sign_on"),
    ]

    operations = [
        migrations.AlterField(
            model_name="credential",
            name="kind",
            field=models.CharField(
                choices=[
                    ("none", "None"),
                    ("bearer", "Bearer token"),
                    ("header", "Header"),
                    ("query", "Key in the query"),
                    ("basic", "User name and password"),
                    ("client", "OAuth client credentials"),
                    ("user_token", "Each user pastes a token"),
                    ("user_oauth", "Each user signs in (MCP OAuth)"),
                    ("user_sso", "Each user's single sign-on"),
                ],
                default="none",
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="credential",
            name="name",
            field=models.CharField(
                blank=True,
                help_text="The name of the header or query key, the user name or the OAuth client id. For pasted tokens that are not bearer tokens: a header, a variable, or ?NAME for the query. For single sign-on, the service's audience at the provider.",
                max_length=500,
            ),
        ),
    ]
