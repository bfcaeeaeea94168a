"""A source's `credential` and `document_keys_env`. A stored secret never follows an address."""

from typing import Any

from assistant.configuration.mistakes import Mistake, at
from assistant.configuration.rows import assign
from assistant.configuration.schema import CredentialEntry, written
from assistant.configuration.variables import Slot, Variables
from tools.admin.credentials import credential_problems
from tools.credentials.addresses import document_keys
from tools.credentials.shared import Secrets, audience, origin, set_secrets, usable_secrets
from tools.credentials.vault import seal
from tools.models import Credential, Source

_KEYS = {"secret": "secret_env", "extras": "extras_env"}  # The form's fields, as the file has them.


def export_credential(source: Source, variables: Variables) -> dict[str, Any] | None:
    if (credential := getattr(source, "credential", None)) is None:
        return None
    secrets, slot = usable_secrets(credential), _slot(credential)
    secret = variables.name_for(slot.part("secret")) if secrets.secret else None
    extras = {key: variables.name_for(slot.part(key)) for key in secrets.extras}
    return (
        written(CredentialEntry, credential, secret_env=secret, extras_env=extras or None) or None
    )


def export_document_keys(source: Source, variables: Variables) -> dict[str, str] | None:
    keys, slot = document_keys(source, source.document_url), _document_slot(source)
    return {key: variables.name_for(slot.part(key)) for key in keys} or None


def change_credential(
    source: Source, entry: CredentialEntry | None, variables: Variables, *, is_other_command: bool
) -> Credential | None:
    """Attach the credential as it will be to the source as it will be. Returns it if it changed."""
    stored = Credential.objects.filter(source__name=source.name).select_related("source").first()
    if stored is None and entry in (None, CredentialEntry()):
        return None
    before = usable_secrets(stored) if stored else Secrets()
    credential = stored or Credential()
    credential.source, earlier_kind = source, credential.kind
    changed = entry is not None and assign(credential, entry.values(without={*_KEYS.values()}))
    kept = Secrets() if is_other_command else usable_secrets(credential)
    if credential.kind != earlier_kind:  # A password must not turn into a bearer token.
        kept = Secrets(extras=kept.extras)

    entry, slot, extras = entry or CredentialEntry(), _slot(credential), kept.extras
    with at("secret_env"):
        secret = variables.read(entry.secret_env, slot.part("secret"), stored=kept.secret)
    with at("extras_env"):
        if entry.extras_env is not None:
            extras = variables.read_each(entry.extras_env, slot, stored=kept.extras)
        elif lost := ", ".join(before.extras.keys() - kept.extras.keys()):
            raise Mistake(f"The address has changed. Name variables for {lost}, or give {{}}.")
    secrets = Secrets(secret, extras)
    if not changed and secrets == before == kept:
        return None
    credential.clean_fields(exclude=["source"])
    for field, problem in credential_problems(credential, secrets):
        raise Mistake(problem, _KEYS.get(field, field))
    set_secrets(credential, secrets)
    return credential


def sealed_document_keys(source: Source, names: dict[str, str] | None, variables: Variables) -> str:
    stored = document_keys(source, source.document_url)
    if names is None:
        return source.sealed_document_keys
    if not source.document_url or not all(key.startswith("?") for key in names):
        raise Mistake('These go in the query of document_url. Write each as "?NAME": VARIABLE.')
    keys = variables.read_each(names, _document_slot(source), stored=stored)
    if keys == stored:
        return source.sealed_document_keys
    return seal(keys, audience=origin(source.document_url)) if keys else ""


def _slot(credential: Credential) -> Slot:
    source = credential.source
    return Slot(f"source {source.name}", source.config.get("command") or audience(credential))


def _document_slot(source: Source) -> Slot:
    return Slot(f"source {source.name} document", origin(source.document_url))
