"""Keys in the query of an address are stored encrypted."""

import logging
from typing import Any

from django.db import migrations, models

from tools.credentials.recognition import split_keys
from tools.credentials.shared import Secrets, origin, read_secrets, set_secrets
from tools.credentials.vault import UnusableSecret, seal

logger = logging.getLogger(__name__)


def encrypt_keys(apps: Any, schema_editor: Any) -> None:
    for source in apps.get_model("tools", "Source").objects.all():
        try:
            _encrypt(apps, source)
        except UnusableSecret as error:  # It goes on working, and its next edit encrypts it.
            logger.warning("A key in an address of %s stays unencrypted. %s", source.name, error)


def _encrypt(apps: Any, source: Any) -> None:
    source.document_url, document_keys = split_keys(source.document_url)
    source.url, keys = split_keys(source.url)
    endpoints, their_keys = _endpoints_with_keys(source, keys)
    if not (keys or their_keys or document_keys):
        return
    Credential = apps.get_model("tools", "Credential")
    credential = Credential.objects.filter(source=source).first() or Credential()
    credential.source = source
    stored = read_secrets(credential)
    if document_keys:
        source.sealed_document_keys = seal(document_keys, audience=origin(source.document_url))
    if keys or their_keys:
        set_secrets(credential, Secrets(stored.secret, {**stored.extras, **keys, **their_keys}))
        credential.save()
    source.save()
    history = apps.get_model("tools", "HistoricalTool").objects
    for row in [*endpoints, *history.filter(id__in=[tool.pk for tool in endpoints])]:
        row.binding["path"] = split_keys(row.binding["path"])[0]
        row.save(update_fields=["binding"])


def _endpoints_with_keys(source: Any, known: dict[str, str]) -> tuple[list[Any], dict[str, str]]:
    """Hand-made tools and their keys, unless sharing those would change another tool's call."""
    tools = list(source.tools.all()) if source.kind == "http" else []
    own = {tool: split_keys(tool.binding.get("path", ""))[1] for tool in tools}
    keys = {name: key for each in own.values() for name, key in each.items()}
    arguments = {f"?{name}" for tool in tools for name in tool.input_schema.get("properties", {})}
    differ = any(
        keys.get(n, key) != key for each in (known, *own.values()) for n, key in each.items()
    )
    if differ or arguments & keys.keys():
        logger.warning("The endpoints of %s can't share keys. Add them again.", source.name)
        return [], {}
    return [tool for tool in tools if own[tool]], keys


class Migration(migrations.Migration):
    dependencies = [
        ("tools", "0008_rules_and_assistants"),
    ]

    operations = [
        migrations.AddField(
            model_name="source",
            name="sealed_document_keys",
            field=models.TextField(blank=True, editable=False),
        ),
        migrations.AddField(
            model_name="source",
            name="suggested_credential",
            field=models.JSONField(blank=True, default=dict, editable=False),
        ),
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
                help_text="The name of the header or query key, the user name or the OAuth client id. For pasted tokens that are not bearer tokens: a header, a variable, or ?NAME for the query.",
                max_length=500,
            ),
        ),
        migrations.RunPython(encrypt_keys, migrations.RunPython.noop),
    ]
