"""Exporting and applying a source's `credential` and `document_keys_env`."""

from collections.abc import Mapping
from typing import Any

from assistant.configuration.mistakes import Mistake, at
from assistant.configuration.rows import assign
from assistant.configuration.schema import CredentialEntry, export_entry
from assistant.configuration.variables import RowVariables, map_url
from tools.admin.credentials import credential_problems
from tools.credentials.addresses import document_keys
from tools.credentials.shared import Secrets, origin, set_secrets, usable_secrets
from tools.credentials.vault import seal
from tools.models import Credential, Source

_KEYS = {"secret": "secret_env", "extras": "extras_env"}  # The form's fields, as the file has them.


def export_credential(source: Source, variables: RowVariables) -> dict[str, Any] | None:
    if (credential := getattr(source, "credential", None)) is None:
        return None
    secrets = usable_secrets(credential)
    secret = variables.part("secret").name_for(secrets.secret) if secrets.secret else None
    extras = _names_for(secrets.extras, variables)
    url = variables.part("oauth url").hide(credential.oauth_url, map_url)
    entry = export_entry(
        CredentialEntry, credential, secret_env=secret, extras_env=extras, oauth_url=url
    )
    return entry or None


def export_document_keys(source: Source, variables: RowVariables) -> dict[str, str] | None:
    return _names_for(document_keys(source, source.document_url), variables.part("document"))


def _names_for(secrets: Mapping[str, str], variables: RowVariables) -> dict[str, str] | None:
    return {key: variables.part(key).name_for(secret) for key, secret in secrets.items()} or None


def change_credential(
    source: Source,
    entry: CredentialEntry | None,
    variables: RowVariables,
    *,
    is_other_command: bool,
) -> Credential | None:
    """Update a source's credential from its entry, unsaved. Return it, or None if unchanged."""
    stored = Credential.objects.filter(source__name=source.name).select_related("source").first()
    if stored is None and entry in (None, CredentialEntry()):
        return None
    before = usable_secrets(stored) if stored else Secrets()
    credential = stored or Credential()
    credential.source, earlier_kind = source, credential.kind
    if entry is not None:
        with at("oauth_url"):
            url = variables.part("oauth url").fill_url(entry.oauth_url, stored=credential.oauth_url)
        entry = entry.model_copy(update={"oauth_url": url})
    changed = entry is not None and assign(credential, entry.values(without={*_KEYS.values()}))
    kept = Secrets() if is_other_command else usable_secrets(credential)
    if credential.kind != earlier_kind:  # A password must not turn into a bearer token.
        kept = Secrets(extras=kept.extras)

    entry, extras = entry or CredentialEntry(), kept.extras
    with at("secret_env"):
        secret = variables.part("secret").read(entry.secret_env, stored=kept.secret)
    with at("extras_env"):
        if entry.extras_env is not None:
            extras = variables.read_each(entry.extras_env, stored=kept.extras)
        elif lost := ", ".join(before.extras.keys() - kept.extras.keys()):
            raise Mistake(f"The address has changed. Name variables for {lost}, or give {{}}.")
    secrets = Secrets(secret, extras, credential.token_audience)
    if not changed and secrets == before == kept:
        return None
    credential.clean_fields(exclude=["source"])
    for field, problem in credential_problems(credential, secrets):
        raise Mistake(problem, _KEYS.get(field, field))
    set_secrets(credential, secrets)
    return credential


def sealed_document_keys(
    source: Source, names: dict[str, str] | None, variables: RowVariables
) -> str:
    """Read the keys for a source's `document_url` from variables, and encrypt them."""
    stored = document_keys(source, source.document_url)
    if names is None:
        return source.sealed_document_keys
    if not source.document_url or not all(key.startswith("?") for key in names):
        raise Mistake('These go in the query of document_url. Write each as "?NAME": VARIABLE.')
    keys = variables.part("document").read_each(names, stored=stored)
    if keys == stored:
        return source.sealed_document_keys
    return seal(keys, audience=origin(source.document_url)) if keys else ""
