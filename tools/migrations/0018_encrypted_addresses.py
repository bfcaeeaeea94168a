"""Addresses, settings and bindings become encrypted fields. The app `assistant` encrypts them."""

from django.db import migrations

import tools.encryption
import tools.models.source


class Migration(migrations.Migration):
    dependencies = [
        ("tools", "0017_call_alive_at"),
    ]

    operations = [
        migrations.AddField(
            model_name="source",
            name="variable_names",
            field=tools.encryption.EncryptedJSONField(blank=True, default=dict, editable=False),
        ),
        migrations.AlterField(
            model_name="historicaltool",
            name="binding",
            field=tools.encryption.EncryptedJSONField(
                blank=True, default=dict, help_text="How the source runs it."
            ),
        ),
        migrations.AlterField(
            model_name="source",
            name="config",
            field=tools.encryption.EncryptedJSONField(blank=True, default=dict),
        ),
        migrations.AlterField(
            model_name="source",
            name="document_url",
            field=tools.encryption.EncryptedCharField(
                blank=True,
                help_text="The OpenAPI document or tool list that each sync reads.",
                max_length=2000,
                validators=[tools.models.source.validate_url],
                verbose_name="document URL",
            ),
        ),
        migrations.AlterField(
            model_name="source",
            name="url",
            field=tools.encryption.EncryptedCharField(
                blank=True,
                help_text="Where calls are sent. No sync changes it.",
                max_length=2000,
                validators=[tools.models.source.validate_url],
                verbose_name="URL",
            ),
        ),
        migrations.AlterField(
            model_name="tool",
            name="as_listed",
            field=tools.encryption.EncryptedJSONField(
                blank=True,
                default=dict,
                editable=False,
                help_text="What the source last said. Empty for a tool that was made by hand.",
                only="binding",
            ),
        ),
        migrations.AlterField(
            model_name="tool",
            name="binding",
            field=tools.encryption.EncryptedJSONField(
                blank=True, default=dict, help_text="How the source runs it."
            ),
        ),
        migrations.AlterField(
            model_name="tool",
            name="overrides",
            field=tools.encryption.EncryptedJSONField(
                blank=True,
                default=dict,
                editable=False,
                help_text="What admins chose for the fields in which the source has a say.",
                only="binding",
            ),
        ),
    ]
