"""Addresses, headers, options and bindings are encrypted, and rows keep their variables' names."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Any
from urllib.parse import urlsplit

from django.db import migrations, models, transaction

import assistant.models.connected_model
import tools.encryption
from tools.encryption import UnusableSecret, decrypt

logger = logging.getLogger(__name__)

ENCRYPTED_FIELDS = {
    "tools.Source": ["url", "document_url", "config", "variable_names"],
    "tools.Tool": ["binding", "as_listed", "overrides"],
    "tools.HistoricalTool": ["binding"],
    "assistant.ConnectedModel": ["base_url", "headers", "options", "variable_names"],
}


def move_variable_names(apps: Any, schema_editor: Any) -> None:
    """Each name was stored under "LABEL for ADDRESS". Store it under its secret's hash."""
    names = dict(apps.get_model("assistant", "SecretVariable").objects.values_list("slot", "name"))
    for model, slots_of in (
        (apps.get_model("tools", "Source"), _slots_of_source),
        (apps.get_model("assistant", "ConnectedModel"), _slots_of_model),
    ):
        for row in model.objects.all() if names else ():
            own = {
                sha256(secret.encode(errors="replace")).hexdigest(): names[slot]
                for slot, secret in slots_of(row)
                if secret and slot in names
            }
            in_clear = models.Value(json.dumps(own))  # There may be no key. The next step has one.
            model.objects.filter(pk=row.pk).update(variable_names=in_clear)


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}".lower()


def _unsealed(sealed: str, audience: str) -> Any:
    """Decrypt a secret as 0.2.0 stored it. None if it has no key, or is for another address."""
    with suppress(UnusableSecret):
        sealed_for, value = json.loads(decrypt(sealed))
        return value if sealed_for == audience else None
    return None


def _slots_of_model(row: Any) -> Iterator[tuple[str, str]]:
    for name, value in row.headers.items():
        yield f"model {row.name} {name} for {row.base_url}", value
    key = _unsealed(row.sealed, f"model at {row.base_url.rstrip('/')}")
    yield f"model {row.name} key for {row.base_url}", key


def _slots_of_source(source: Any) -> Iterator[tuple[str, str]]:
    label, command = f"source {source.name}", source.config.get("command")
    urls = {f"{label} url": source.url, f"{label} document_url": source.document_url}
    for name, binding in source.tools.values_list("name", "binding"):
        urls[f"tool {name} path"] = str(binding.get("path", ""))
    for name, url in urls.items():
        _, host, path, *_ = re.split(r"((?:\w+://[^/?]*)?)([^?]*)", url, maxsplit=1)
        parts = path.split("/")
        for n, part in enumerate(parts):
            yield f"{name} part {n} for {host}{'/'.join(parts[:n])}", part
    for n, argument in enumerate(source.config.get("args") or (), 1):
        yield f"{label} argument {n} for {command}", argument
    if credential := getattr(source, "credential", None):
        audience = f"{_origin(source.url)} {credential.oauth_url}"
        if secrets := _unsealed(credential.sealed, audience):
            for name, secret in [("secret", secrets["secret"]), *secrets["extras"].items()]:
                yield f"{label} {name} for {command or audience}", secret
    host = _origin(source.document_url)
    for name, key in (_unsealed(source.sealed_document_keys, host) or {}).items():
        yield f"{label} document {name} for {host}", key


def encrypt(apps: Any, schema_editor: Any) -> None:
    """Write each value again, since its field reads plain text but writes it encrypted."""
    try:
        with transaction.atomic():
            for label, fields in ENCRYPTED_FIELDS.items():
                rows = apps.get_model(label).objects.order_by()
                for row in rows.values("pk", *fields).iterator():
                    rows.filter(pk=row.pop("pk")).update(**row)
    except UnusableSecret as error:  # They go on working.
        logger.warning("Addresses stay unencrypted until `toolcrib rotate_keys`. %s", error)


class Migration(migrations.Migration):
    dependencies = [
        ("tools", "0018_encrypted_addresses"),
        ("assistant", "0012_system_prompt_trigger"),
    ]

    operations = [
        migrations.AddField(
            model_name="connectedmodel",
            name="variable_names",
            field=tools.encryption.EncryptedJSONField(blank=True, default=dict, editable=False),
        ),
        migrations.AlterField(
            model_name="connectedmodel",
            name="base_url",
            field=tools.encryption.EncryptedCharField(
                max_length=500,
                validators=[assistant.models.connected_model.validate_base_url],
                verbose_name="address",
            ),
        ),
        migrations.AlterField(
            model_name="connectedmodel",
            name="headers",
            field=tools.encryption.EncryptedJSONField(
                blank=True,
                default=dict,
                help_text="Sent with each request. {key} in a value stands for the key.",
                validators=[assistant.models.connected_model.validate_headers],
            ),
        ),
        migrations.AlterField(
            model_name="connectedmodel",
            name="options",
            field=tools.encryption.EncryptedJSONField(
                blank=True,
                default=dict,
                help_text='Merged into each request, such as {"reasoning_effort": "low"}.',
                validators=[assistant.models.connected_model.validate_options],
            ),
        ),
        migrations.RunPython(move_variable_names),
        migrations.DeleteModel(name="SecretVariable"),
        migrations.RunPython(encrypt),
    ]
